import gzip
import subprocess
import sys

import numpy as np
import pytest

import nbdebug
import nbdebug.graph as ng
from nbdebug.graph.kernels import OPS
from tests.graph.support import GRAPHS

MLP = GRAPHS / "tf1_mlp_train"
X = 'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }\n'


def node(name, op, *inputs, **attrs):
    fields = [f'input: "{one}"' for one in inputs]
    fields += [f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attrs.items()]
    return f'node {{ name: "{name}" op: "{op}" {" ".join(fields)} }}\n'


def const(name, dims, values, dtype="DT_FLOAT"):
    shape = " ".join(f"dim {{ size: {size} }}" for size in dims)
    tensor = f"tensor {{ dtype: {dtype} tensor_shape {{ {shape} }} {values} }}"
    return node(name, "Const", dtype=f"type: {dtype}", value=tensor)


@pytest.fixture
def load(tmp_path):
    def load(content, name="graph.pbtxt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return nbdebug.load_graph(tmp_path / name)

    return load


def outline(graph):
    return [(op.name, op.type, [x.name for x in op.inputs]) for op in graph.get_operations()]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: ("# modèle {\n" + text.replace("}\n", '} # "end\n')).encode("cp1252"),
        lambda text: text.replace("\n", " ").encode(),
        lambda text: text.replace("  op:", '  experimental_debug_info { a: "}" }\n  op:').encode(),
        lambda text: (MLP / "graph.pb").read_bytes(),
    ],
    ids=["crlf", "bom", "comments", "one line", "annotations", "binary"],
)
@pytest.mark.parametrize("name", ["graph.pb", "graph.pbtxt", "graph.onnx"])
def test_the_format_is_told_by_content(load, saved, name):
    graph = load(saved((MLP / "graph.pbtxt").read_text(encoding="utf-8")), name)
    assert outline(graph) == outline(nbdebug.load_graph(MLP / "graph.pb"))


def test_a_byte_that_is_not_utf_8_is_kept_or_refused(load):
    graph = load(const("c", [], 'string_val: "modèle"', "DT_STRING").encode("latin-1"))
    assert ng.Session(graph).run("c:0") == b"mod\xe8le"
    with pytest.raises(ValueError, match="line 1"):
        load(node("modèle", "NoOp").encode("latin-1"))


def test_a_small_binary_graph_is_not_taken_for_text(load):
    name = b"a_name_of_thirty_two_characters_"
    definition = b"\n " + name + b"\x12\x04NoOp"
    assert list(load(b"\n" + bytes([len(definition)]) + definition).operations) == [name.decode()]


def test_a_file_written_by_hand_may_be_unordered_and_terse(load):
    graph = load(node("y", "Mul", "x", "c:0", "^x") + X + const("c", [3], "float_val: [1, 2]"))
    assert ng.Session(graph).run("y:0", {"x": 2}).tolist() == [2, 4, 4]
    assert graph.get_tensor_by_name("y").dtype == "float32"


def test_ops_can_be_added_to_a_loaded_graph(load):
    graph = load(X + node("y", "Square", "x"))
    (slope,) = ng.gradients(graph.get_tensor_by_name("y") * 2, "x:0")
    assert ng.Session(graph).run(slope, {"x": 3}) == 12


def test_all_that_is_unsupported_is_listed_and_the_rest_still_runs(load):
    graph = load(
        X
        + node("a", "Frobnicate", "x")
        + node("b", "LeakyRelu", "a:1", alfa="f: 0.5")
        + node("c", "BiasAdd", "b", "b", data_format='s: "HWCN"')
        + node("d", "Cast", "c", DstT="type: DT_BFLOAT16")
        + node("e", "Neg", "d", "d")
        + node(
            "f", "PartitionedCall", "e", f='func { name: "lost" }', Tout="list { type: DT_INT8 }"
        )
        + node("g", "Neg", "f", T="type: DT_FLOAT")
        + node("fine", "Neg", "x")
    )
    session = ng.Session(graph)
    with pytest.raises(ng.UnsupportedError) as caught:
        session.run("g:0", {"x": 1})
    assert str(caught.value).splitlines()[1:-1] == [
        "  BiasAdd: attribute data_format='HWCN' (it takes 'NHWC' or 'NCHW'), at c",
        "  Cast: dtype bfloat16, at d",
        "  Frobnicate: no kernel, at a",
        "  LeakyRelu: unknown attribute alfa (did you mean alpha?), at b",
        "  Neg: 2 inputs (it takes 1), at e",
        "  Neg: attribute T=float32 (it is given int8), at g",
        "  PartitionedCall: attribute f: the file has no function 'lost', at f",
    ]
    assert session.run("fine:0", {"x": 1}) == -1
    assert len(graph.describe_nodes()) == 9


def test_a_kernel_can_be_registered_after_loading(load, monkeypatch):
    graph = load(X + node("a", "Halves", "x", shift="f: 1") + node("y", "Sub", "a:0", "a:1"))
    monkeypatch.setitem(OPS, "Halves", None)
    ng.register_kernel("Halves", lambda x, *, shift: (x / 2 + shift, x / 2), outputs="a:T b:T")
    assert ng.Session(graph).run("y:0", {"x": 8}) == 1


def test_a_failure_in_a_loaded_graph_names_the_file(load):
    with pytest.raises(ng.OpError, match=r"(?s)'y'.*float32 \(2, 3\).*loaded from graph.pbtxt"):
        ng.Session(load(X + node("y", "MatMul", "x", "x"))).run("y:0", {"x": np.ones((2, 3))})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no nodes"),
        ((MLP / "graph.pb").read_bytes()[:5000], "truncated"),
        ((MLP / "graph.pbtxt").read_bytes()[:5000], r"line \d+: .*truncated"),
        (X + 'node { nmae: "y" }\n' + X, 'line 2: .*no field named "nmae"'),
        ("a,b\n1,2\n", "not a valid text GraphDef"),
        (gzip.compress(X.encode()), "Unpack it first"),
        (b"\x89HDF\r\n", "HDF5"),
        (X.encode("utf-16"), "Save it as UTF-8"),
        (b"\x08\x01\x12\x00", "SavedModel"),
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (X + X, "Two nodes are named 'x'"),
        (X + node("y", "Neg", "xx"), "'y' needs the node 'xx'.*Did you mean x"),
        (X + node("y", "Neg", "x:1"), "has 1 outputs"),
        (node("a", "Neg", "b") + node("b", "Neg", "a"), "cycle: a -> b -> a"),
        (node("a", "NoOp", "^a"), "cycle: a -> a"),
        (const("c", [10**6] * 2, "float_val: 1"), r"'c'.*3,725.3 GiB.*limit.* 2 GiB"),
        (const("c", [10**15] * 2, "", "DT_STRING"), "limit"),
        (const("c", [10**12], 'tensor_content: "1234"'), "4 bytes for 1,000,000,000,000"),
        (const("c", [0, 2**62, 2**62], ""), "'c'.*shape"),
        (const("c", [1] * 70, "float_val: 1"), "'c'.*shape"),
        (const("c", [1], "float_val: [1, 2]"), "2 values for the shape"),
        (const("c", [2], "float_val: [1, 2]", "DT_DOUBLE"), "float64.*float_val"),
        (X + node("y", "Unpack", "x", num=f"i: {10**12}"), "from 0 to 100,000"),
        ("node { " + 'attr { key: "a" value { func { ' * 2000, "nested too deeply"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_refused_with_its_cause(load, content, message):
    with pytest.raises(ng.GraphError, match=rf"Cannot load .*graph.pbtxt: .*{message}"):
        load(content)


def test_a_bad_path_is_refused():
    with pytest.raises(ValueError, match=r"Did you mean .*graph\.pb"):
        nbdebug.load_graph(MLP / "grahp.pb")
    with pytest.raises(ValueError, match="it is a folder"):
        nbdebug.load_graph(MLP)


def test_protobuf_loads_only_when_a_file_is_used():
    code = "import sys, nbdebug.graph; nbdebug.load_graph; print('google.protobuf' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
