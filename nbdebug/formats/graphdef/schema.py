"""The messages of a GraphDef, by their field numbers."""

from __future__ import annotations

from nbdebug.formats.protos import declare

# In order of their numbers, from 1. A reference type's number is 100 more.
_TYPES = (
    "FLOAT DOUBLE INT32 UINT8 INT16 INT8 STRING COMPLEX64 INT64 BOOL QINT8 QUINT8 QINT32 BFLOAT16 "
    "QINT16 QUINT16 UINT16 COMPLEX128 HALF RESOURCE VARIANT UINT32 UINT64 FLOAT8_E5M2 "
    "FLOAT8_E4M3FN FLOAT8_E4M3FNUZ FLOAT8_E4M3B11FNUZ FLOAT8_E5M2FNUZ INT4 UINT4 INT2 UINT2"
)
_NUMBERED = list(enumerate(_TYPES.split(), 1))
_OUR_NAMES = {"FLOAT": "float32", "DOUBLE": "float64", "HALF": "float16"}
DATA_TYPES = {
    "DT_INVALID": 0,
    **{f"DT_{name}": number for number, name in _NUMBERED},
    **{f"DT_{name}_REF": number + 100 for number, name in _NUMBERED},
}
DTYPE_NAMES = {
    number + offset: _OUR_NAMES.get(name, name.lower()) + suffix
    for number, name in _NUMBERED
    for offset, suffix in ((0, ""), (100, "_ref"))
}
DTYPE_NUMBERS = {name: number for number, name in DTYPE_NAMES.items()}

TENSOR_MESSAGES = {
    "Dim": "int64 size 1; string name 2",
    "TensorShapeProto": "repeated Dim dim 2; bool unknown_rank 3",
    "TensorProto": """
        DataType dtype 1; TensorShapeProto tensor_shape 2; int32 version_number 3;
        bytes tensor_content 4; repeated float float_val 5; repeated double double_val 6;
        repeated int32 int_val 7; repeated bytes string_val 8; repeated float scomplex_val 9;
        repeated int64 int64_val 10; repeated bool bool_val 11; repeated double dcomplex_val 12;
        repeated int32 half_val 13; repeated uint32 uint32_val 16; repeated uint64 uint64_val 17
    """,
}
_GRAPH_MESSAGES = {
    "ListValue": """
        repeated bytes s 2; repeated int64 i 3; repeated float f 4; repeated bool b 5;
        repeated DataType type 6; repeated TensorShapeProto shape 7;
        repeated TensorProto tensor 8; repeated NameAttrList func 9
    """,
    "AttrValue": """
        oneof value ListValue list 1; oneof value bytes s 2; oneof value int64 i 3;
        oneof value float f 4; oneof value bool b 5; oneof value DataType type 6;
        oneof value TensorShapeProto shape 7; oneof value TensorProto tensor 8;
        oneof value string placeholder 9; oneof value NameAttrList func 10
    """,
    "NameAttrList": "string name 1; map string AttrValue attr 2",
    "NodeDef": """
        string name 1; string op 2; repeated string input 3; string device 4;
        map string AttrValue attr 5
    """,
    "ArgDef": """
        string name 1; string description 2; DataType type 3; string type_attr 4;
        string number_attr 5; string type_list_attr 6; bool is_ref 16
    """,
    "AttrDef": "string name 1; string type 2; AttrValue default_value 3",
    "OpDef": """
        string name 1; repeated ArgDef input_arg 2; repeated ArgDef output_arg 3;
        repeated AttrDef attr 4; bool is_stateful 17; repeated string control_output 20
    """,
    "ArgAttrs": "map string AttrValue attr 1",
    "FunctionDef": """
        OpDef signature 1; repeated NodeDef node_def 3; map string string ret 4;
        map string AttrValue attr 5; map string string control_ret 6;
        map uint32 ArgAttrs arg_attr 7
    """,
    "GradientDef": "string function_name 1; string gradient_func 2",
    "FunctionDefLibrary": "repeated FunctionDef function 1; repeated GradientDef gradient 2",
    "VersionDef": "int32 producer 1; int32 min_consumer 2; repeated int32 bad_consumers 3",
    "GraphDef": """
        repeated NodeDef node 1; FunctionDefLibrary library 2; int32 version 3;
        VersionDef versions 4
    """,
}
# Fields that only annotate a graph. Text files may have them; any other unknown field is a fault.
ANNOTATIONS = frozenset(
    {
        "debug_info",
        "experimental_debug_info",
        "experimental_type",
        "experimental_full_type",
        "handle_data",
        "resource_arg_unique_id",
        "registered_gradients",
        "is_distributed_communication",
        "allowed_values",
        "has_minimum",
        "minimum",
        "summary",
        "description",
        "variant_val",
        "resource_handle_val",
        "float8_val",
    }
)

# Attributes of our own. TensorFlow passes over names that begin with an underscore.
TRAINABLE = "_trainable"
VIEW_ONLY = "_view_only"  # the op type is NumPy's or ONNX's, whatever TensorFlow means by it

_CLASSES = declare("tensorflow", TENSOR_MESSAGES | _GRAPH_MESSAGES, {"DataType": DATA_TYPES})
AttrValue = _CLASSES["AttrValue"]
FunctionDef = _CLASSES["FunctionDef"]
FunctionDefLibrary = _CLASSES["FunctionDefLibrary"]
GraphDef = _CLASSES["GraphDef"]
TensorProto = _CLASSES["TensorProto"]
