import inspect
import operator

import numpy as np
import pytest

from nbdebug import ops
from nbdebug.ops import frameworks, onnx, tensorflow
from nbdebug.ops import numpy as numpy_rows
from nbdebug.ops.table import FAMILIES_OF_CALLS, FAMILIES_OF_NAMES, joined, rows
from nbdebug.profiler.flops import formula_of
from nbdebug.run.model import Node
from tests.support import record_source


def call(callee, keywords=()):
    return Node("", ops.describe_call(callee)[0], callee=callee, keywords=keywords)


@pytest.mark.parametrize(
    ("callee", "op_type", "name", "writes"),
    [
        ("numpy.exp", "Exp", "Exp", ""),
        ("numpy.log2", "log2", "Log", ""),
        ("numpy.ndarray.sum", "Sum", "Sum", ""),
        ("numpy.ma.MaskedArray.sum", "Sum", "Sum", ""),
        ("numpy.add.reduce", "add.reduce", "Sum", ""),
        ("numpy.add.at", "add.at", "add.at", "first"),
        ("numpy.sort", "sort", "sort", ""),
        ("numpy.ndarray.sort", "sort", "sort", "first"),
        ("numpy.nan_to_num", "nan_to_num", "nan_to_num", "optional"),
        ("numpy.random.Generator.shuffle", "shuffle", "shuffle", "first"),
        ("numpy.random.Generator.power", "power", "power", ""),
        ("numpy.linalg.solve", "MatrixSolve", "MatrixSolve", ""),
        ("scipy.linalg.solve", "solve", "solve", "optional"),
        ("operator.itruediv", "AssignDiv", "RealDiv", "first"),
        ("math.sqrt", "sqrt", "Sqrt", ""),
        ("pandas.Series.abs", "abs", "Abs", ""),
        ("other.Grid.abs", "abs", "Abs", "optional"),
        ("other.<lambda>", "lambda", "lambda", "optional"),
    ],
)
def test_calls(callee, op_type, name, writes):
    found_type, op = ops.describe_call(callee)
    assert (found_type, op.name, op.writes) == (op_type, name, writes)


def test_every_spelling_of_an_op_has_its_families():
    spellings = [call("operator.iadd"), call("numpy.add"), Node("", "AddV2")]
    spellings += [Node("", "AssignAddVariableOp"), Node("", "Sum", callee="onnx.Sum")]
    assert {ops.operation(node) for node in spellings} == {"Add"}
    assert all(ops.is_a(node, "move", "arithmetic") for node in spellings)
    assert [ops.is_update(node) for node in spellings] == [True, False, False, False, False]
    assert ops.operation(Node("", "Sum")) == "Sum"
    assert ops.operation(Node("", "Where")) == "Where"


def test_a_namesake_of_a_builtin_is_no_plumbing():
    assert ops.is_a(call("builtins.map"), "plumbing")
    assert not ops.is_a(call("pandas.Series.map"), "plumbing")
    assert not ops.of(call("other.Grid.sum")).pure


def test_a_misspelt_family_is_refused():
    for ask in (ops.members, lambda name: ops.is_a(Node("", "Add"), name), lambda f: rows("a", f)):
        with pytest.raises(ValueError, match="Did you mean 'elementwise'"):
            ask("elementwize")


def test_an_op_has_one_row():
    with pytest.raises(ValueError, match="two rows for b"):
        joined(rows("a b"), rows("B=b"))


@pytest.mark.parametrize("family", FAMILIES_OF_NAMES | FAMILIES_OF_CALLS)
def test_no_family_is_empty(family):
    assert ops.members(family) or numpy_rows._FAMILIES_BY_PREFIX[family]


@pytest.mark.parametrize(
    ("statement", "target", "key", "value", "is_part"),
    [
        ("a[i] = v", "a", "i", "v", True),
        ("a[i] += v", "a", "i", "v", True),
        ("a += v", "a", None, "v", False),
        ("np.add.at(a, i, v)", "a", "i", "v", False),
        ("np.copyto(a, v)", "a", None, "v", False),
        ("a.put(i, v)", "a", "i", "v", False),
        ("np.exp(v, out=a)", "a", None, None, False),
        ("np.clip(a, v, v)", None, None, None, False),
    ],
)
def test_roles_name_the_recorded_arguments(statement, target, key, value, is_part):
    start = "import numpy as np\na = np.zeros(2)\ni = np.array([1, 0])\nv = np.ones(2)\n"
    run, _ = record_source(start + statement)
    execution = [each for each in run.executions if each.node.kind == "op"][-1]
    roles = ops.roles(execution.node, execution.arguments)
    names = [None if at is None else execution.arguments[at].node.name for at in roles[:3]]
    assert (*names, roles.is_part) == (target, key, value, is_part)


def test_the_rows_of_numpy_agree_with_its_signatures():
    checked = 0
    for name in numpy_rows.MODULES["numpy"]:
        function = vars(np).get(name)
        if not inspect.isfunction(getattr(function, "__wrapped__", None)):
            continue
        if ops.describe_call(f"numpy.{name}")[1].takes_out:
            assert "out" in inspect.signature(function).parameters, name
            checked += 1
    assert checked > 20


def test_every_operator_row_names_an_operator():
    assert [name for name in numpy_rows.MODULES["operator"] if not hasattr(operator, name)] == [
        "getattr"
    ]


def test_every_row_names_a_formula_that_the_profiler_has():
    tables = (frameworks.ROWS, tensorflow.ROWS, onnx.ROWS, *numpy_rows.MODULES.values())
    named = {op.flops for table in tables for _, op in table.values()} - {""}
    assert all(callable(formula_of(flops)) for flops in named)
    with pytest.raises(LookupError, match="cubik"):
        formula_of("cubik 2")
