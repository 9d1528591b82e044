"""What the Run holds: names, scopes, steps and edges."""

import textwrap

import numpy as np
import pytest

import nbdebug
from tests.support import record_source, run_source


def recorded(text, **options):
    namespace = run_source("import numpy as np\nx = np.arange(6.0)")
    return record_source(textwrap.dedent(text), namespace, **options)[0]


def ops(run):
    return [name for name, node in run.nodes.items() if node.kind == "op"]


def execution(run, name):
    return run.execution(run.tensor(name).execution_id)


def inputs(run, name):
    return [tensor.node.name for tensor in execution(run, name).inputs]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("y = np.exp(x - 1)", ["y/Sub", "y"]),
        ("y = x + 1\ny = y * 2\ny += 1", ["y", "y_1", "y_2"]),
        ("y: float = -x", ["y"]),
        ("a, b = -x, x * 2", ["a", "b"]),
        ("y = (w := x + 1) * 2", ["w", "y"]),
        ("y = x + 1 if x.size else x", ["y"]),
        ("x + 1\n_ = x + 2", ["Add", "Add_1"]),
        ("p = {'W1': x * 2 + 1, 'in': {'b': -x}}", ["p.W1/Mul", "p.W1", "p.in.b"]),
        ("p = {'a b': x * 2, 3: -x}", ["p/Mul", "p/Neg"]),
        ("p = dict(W=x * 2)\np['b'] = -x", ["p.W", "p.b"]),
        ("def f(): return {'loss': x.sum()}\nf()", ["f/loss"]),
        ("y = len({'a': x * 2})", ["y/Mul"]),
        ("def f(v):\n    h = -v\n    return h\nf(f(x))", ["f/h", "f_1/h"]),
        ("def f(v): return -v\ndef g(v): return f(v) + 1\ng(x)", ["g/f/Neg", "g/Add"]),
        ("def f(v): return -v\nfor _ in range(3): f(x)", ["f/Neg"]),
        ("def f(n): return f(n - 1) + x if n else 0\nf(30)", ["f/Add"]),
        ("y = [-v for v in (x, x)]\nz = sum(v * 2 for v in y)", ["y/Neg", "z/Mul", "z"]),
        ("flip = lambda v: -v\nflip(x)", ["flip/Neg"]),
        ("y = np.piecewise(x, [np.ones(6, bool)], [lambda v: -v])", ["y/ones", "lambda/Neg", "y"]),
        ("next(map(lambda v: -v, [x]))", ["lambda/Neg"]),
        ("max([x], key=lambda v: v.sum())", ["lambda/Sum"]),
    ],
)
def test_names(text, names):
    assert ops(recorded(text)) == names


def test_an_object_is_named_as_its_caller_knows_it_or_by_its_class():
    run = recorded("""
        class Base:
            def __init__(self): self.w = x * 2
            def __call__(self, v): return -v
        class Dense(Base):
            def __init__(self): super().__init__()
        layer = Dense()
        layer(x)
        list(map(layer, [x]))
    """)
    assert ops(run) == ["Dense/Base/w", "layer/Neg", "Base/Neg"]


def test_a_result_also_goes_by_the_name_that_the_caller_gives_it():
    run = recorded("""
        def halves(v): return v / 2, v * 0.5
        def flip(v): return -v
        a, b = halves(x)
        y = flip(x)
    """)
    assert [run.tensor(name).node.name for name in "aby"] == [
        "halves/RealDiv",
        "halves/Mul",
        "flip/Neg",
    ]


def test_record_treats_the_functions_body_as_a_cell():
    def main():
        doubled = np.ones(2) * 2
        return doubled + 1

    assert nbdebug.record(main)["doubled"].tolist() == [2, 2]


@pytest.mark.parametrize(
    ("expression", "op_type"),
    [
        *[("x @ x", "MatMul"), ("x.dot(x)", "MatMul"), ("x.T", "Transpose"), ("x > 1", "Greater")],
        *[("x[1:]", "GetItem"), ("x[2]", "GetItem"), ("x.max()", "Max"), ("np.max(x)", "Max")],
        *[("np.hypot(x, 1)", "hypot"), ("np.add.outer(x, x)", "add.outer"), ("abs(x)", "abs")],
        *[("np.float32(2) * 3", "Mul"), ("float(x[1])", "float"), ("np.stack([x, x])", "Pack")],
    ],
)
def test_an_op_has_its_type_its_text_and_numpys_value(expression, op_type):
    run = recorded(f"y = {expression}")
    assert (run.nodes["y"].op_type, run.nodes["y"].expression) == (op_type, expression)
    np.testing.assert_array_equal(run["y"], eval(expression, {"np": np, "x": np.arange(6.0)}))


def test_plain_python_makes_no_nodes():
    run = recorded("""
        words = {k: str(k) * 2 for k in range(3)}
        total = sum(len(words[k]) / 2 for k in words)
        kept = [x]
        kept.append(kept[0])
        size = len(x)
    """)
    assert ops(run) == []


def test_steps_count_the_outermost_loop_even_in_a_function():
    run = recorded("""
        def inner(v):
            for j in range(2):
                w = v + j
        before = -x
        for i in range(3):
            inner(x * i)
        k = 0
        while k < 2:
            k += 1
            again = x + k
        def late():
            for v in (x, x):
                u = -v
        late()
    """)

    def passes(name):
        return [[p.number for p in tensor.passes] for tensor in run.tensors_by_node[name]]

    assert passes("before") == [[]]
    assert passes("inner/w") == [[i, j] for i in range(3) for j in range(2)]
    assert passes("again") == passes("late/u") == [[0], [1]]
    assert run.main_loop.header == "for i in range(3)"
    assert run["inner/w:0[5]"].tolist() == (np.arange(6) * 2 + 1).tolist()


def test_a_generator_works_in_the_step_that_resumes_it():
    run = recorded("""
        def batches():
            while True:
                yield x + 1
        stream = batches()
        for i in range(3):
            y = next(stream) * 2
    """)
    assert [tensor.step for tensor in run.tensors_by_node["batches/Add"]] == [0, 1, 2]
    assert execution(run, "y:0[2]").inputs[0].index == 2


def test_an_op_after_a_thousand_idle_passes_has_the_right_step():
    run = recorded("for i in range(1500):\n    if i == 1234:\n        y = x + i")
    assert run.tensor("y").step == 1234


def test_edges_follow_arrays_through_containers_and_scalars():
    run = recorded("""
        import types
        a = x + 1
        box = types.SimpleNamespace(parts={"k": [a]})
        mean = box.parts["k"][0].mean()
        b = np.concatenate([a, x]) - mean
        c = np.where(*[x > 1, a], x)
    """)
    assert inputs(run, "mean") == ["a"]
    assert inputs(run, "b/ConcatV2") == ["a", "x"]
    assert inputs(run, "b") == ["b/ConcatV2", "mean"]
    assert inputs(run, "c") == ["c/Greater", "a", "x"]


def test_an_array_at_a_dead_ones_address_is_not_mistaken_for_it():
    run = recorded("""
        for k in range(50):
            (x + k).size
            y = next(map(np.ones, [6])) * 2
    """)
    read = [execution(run, f"y:0[{k}]").inputs[0] for k in range(50)]
    assert all(tensor.node.op_type != "Add" and (tensor.value == 1).all() for tensor in read)


def test_an_array_from_outside_is_one_feed_under_its_name():
    run = recorded("a = x + 1\nb = x * x")
    assert (run.nodes["x"].kind, run.nodes["x"].totals.count) == ("feed", 1)
    assert inputs(run, "b") == ["x", "x"]


def test_rows_got_by_iterating_are_views_of_their_array():
    run = recorded("m = np.ones((2, 3))\nfor row in m:\n    y = row * 2")
    assert (inputs(run, "y:0[1]"), inputs(run, "row:0[1]")) == (["row"], ["m"])
    assert run.nodes["row"].totals.allocated_bytes == 0


def test_a_call_with_several_results_has_a_slot_for_each():
    run = recorded("m = x.reshape(3, 2)\nq, r = np.linalg.qr(m)\nback = q @ r")
    assert [tensor.name for tensor in execution(run, "back").inputs] == ["Qr:0", "Qr:1"]
    np.testing.assert_array_equal(run["r"], np.linalg.qr(run["m"]).R)


WRITES = [
    *["a += 1", "a[1:3] = 9", "a[a > 2] *= 2", "a[0], a[1] = a[1], a[0]", "a[::2][1] = 9"],
    *["view = a[2:]; view -= 1", "a.flat[3] = 9", "a.flat = 9", "a.real = 9", "a.shape = 2, 3"],
    *["np.exp(x, out=a)", "np.add(x, x, a)", "np.modf(x, out=(a, x.copy()))", "x.cumsum(out=a)"],
    *["np.cumprod(x, 0, None, a)", "np.add.accumulate(x, 0, None, a)", "np.add.at(a, [0, 0], 1)"],
    *["a.sort()", "a.fill(2)", "np.ndarray.fill(a, 2)", "a.byteswap(True)", "a.__imul__(2)"],
    *["a.__setitem__(0, 9)", "np.copyto(a, x)", "np.copyto(src=x, dst=a)", "np.put(a, 0, 9)"],
    *[
        "np.nan_to_num(a, False)",
        "np.nan_to_num(a, copy=False)",
        "a.resize(len(a) * 2, refcheck=False)",
    ],
    *["np.random.default_rng(1).shuffle(a)", "np.random.default_rng(1).random(out=a)"],
    *["np.median(a, overwrite_input=True)", "import operator; operator.iadd(a, 1)"],
    *["box = {'k': a}; box['k'] += 1", "def f(v): v[0] = 9\nf(a)", "a[0]: float = 9"],
    *["for a[0] in [9]: pass", "import random; random.Random(1).shuffle(a)"],
]


@pytest.mark.parametrize("write", WRITES)
def test_a_reader_is_never_said_to_have_read_what_a_write_had_replaced(write):
    run = recorded(f"a = np.array([5, 3, np.inf, 4, 1, 2])\n{write}\nread = a.copy()")
    reader = execution(run, "read")
    assert run["a"].tolist() == [5, 3, np.inf, 4, 1, 2]
    assert reader.writes_read or np.array_equal(reader.inputs[0].value, run["read"])


def test_a_write_reaches_readers_of_an_older_view():
    run = recorded("a = x + 1\nview = a[:3]\na[1] = np.nan\ny = view * 2")
    (write,) = execution(run, "y").writes_read
    assert (write.node.expression, inputs(run, "y")) == ("a[1] = np.nan", ["view"])
    assert run["view"].tolist() == [1, 2, 3]


def test_an_array_filled_in_parts_is_kept_whole_at_the_end():
    run = recorded("out = np.empty(3)\nfor k in range(3):\n    out[k] = k * k")
    assert (run.nodes["out/final"].kind, run["out/final"].tolist()) == ("final", [0, 1, 4])
    assert (run.tensor("out").value, run.tensor("out").health) == (None, None)


def test_a_function_that_only_had_numbers_is_recorded_once_it_gets_an_array():
    run = recorded("def sq(v): return v * v\nfor k in [*range(200), x]:\n    y = sq(k)")
    assert (run.tensor("sq/Mul").step, run["sq/Mul"][5]) == (200, 25)


def test_an_idle_line_is_recorded_again_and_its_one_missed_run_is_owned_up_to():
    text = "kept = []\nfor box in [[1]] * 200 + [[x]] * 3:\n    kept.append(box[0] * 2)"
    run = recorded(text)
    assert [tensor.step for tensor in run.tensors(op_type_filter="Mul")] == [201, 202]
    assert run["value"].tolist() == [0, 2, 4, 6, 8, 10]
    assert [(entry.line, entry.count) for entry in run.unchecked] == [(3, 1)]
    run = recorded(text, tap_all=True)
    assert (run.nodes["Mul"].totals.count, run.unseen, run.unchecked) == (3, [], [])


@pytest.mark.parametrize("call", ["exec('x[0] = 9')", "eval('x * 2')"])
def test_text_that_is_run_is_listed_as_unseen(call):
    assert [(u.kind, u.name) for u in recorded(call).unseen] == [("no_source", call[:4] + "()")]


@pytest.mark.parametrize(
    "swallowing",
    [
        "try:\n        {}\n    except BaseException:\n        pass",
        "with contextlib.suppress(BaseException):\n        {}",
        "try:\n        {}\n    finally:\n        continue",
    ],
)
def test_a_program_cannot_swallow_a_stop(swallowing):
    text = "import contextlib\nfor k in range(9):\n    done = k\n    "
    text += swallowing.format("y = np.full(2, k)") + "\nafter = 1"
    run, namespace = record_source("import numpy as np\n" + text, till_filter_pass="max>2")
    assert (run.stop.step, namespace["done"], "after" in namespace) == (3, 3, False)
