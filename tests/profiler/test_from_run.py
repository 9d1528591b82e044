import numpy as np
import pytest

import nbdebug
import nbdebug.graph as ng
from nbdebug.graph.registry import OPS
from nbdebug.profiler.model import PYTHON
from nbdebug.run.errors import InputError
from tests.profiler.reference import report_of, rows_of
from tests.support import record_source

NUMPY = "import numpy as np\n"


class Clock:
    """Stands still, but for when the program says that time has passed."""

    def __init__(self):
        self.now = 0
        # A lambda has no line times of its own, as a library's function has none.
        self.spend = lambda nanos: setattr(self, "now", self.now + nanos)

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


def record_timed(clock, program, nanos_per_op, **options):
    """Record a program in which each division by zero, and no other op, takes some time."""
    with np.errstate(divide="call", call=lambda *_: clock.spend(nanos_per_op)):
        return nbdebug.record(program, clock=clock, **options)


def self_micros(run, command):
    rows = rows_of(report_of(run, command)).values()
    return {row.name: row.self.micros for row in rows if row.self.micros}


@pytest.mark.parametrize("profile", [False, True])
def test_exact_times_through_capture(clock, profile):
    def invert(x):
        return 1 / x

    def program():
        zeros = np.zeros(3)
        first = np.log(zeros)
        for step in range(3):
            clock.spend(7_000)
            for _ in range(step + 1):
                invert(zeros)
        return first

    run = record_timed(clock, program, 50_000, profile=profile)
    python = {PYTHON: 21} if profile else {}
    assert self_micros(run, "op -step all") == {"Log": 50, "RealDiv": 300, **python}
    assert self_micros(run, "op -step 2") == {"RealDiv": 150}
    assert self_micros(run, "op -step -1")["RealDiv"] == 100
    for view in ("lines", "scope", "graph", "code", "op"):
        report = report_of(run, f"{view} -step all")
        assert report.root.total.micros == 350 + sum(python.values())
        assert ("Only array ops were timed" in report.text) != profile


def test_short_ops_are_summed_before_rounding(clock):
    def program():
        zeros = np.zeros(1)
        for _ in range(5_000):
            np.log(zeros)

    run = record_timed(clock, program, 300, profile=True)
    assert self_micros(run, "op -step all") == {"Log": 1_500}


def test_short_nodes_add_up_to_the_true_total(clock):
    def program():
        z = np.zeros(1)
        return 1 / z, 2 / z, 3 / z, 4 / z, 5 / z

    root = report_of(record_timed(clock, program, 400), "scope -step all").root
    assert root.total.micros == sum(row.self.micros for row, _ in root.walk()) == 2


@pytest.fixture
def graph_run(clock):
    """Three steps of a layer with an op that takes 10, 20 and then 31 microseconds."""
    delays = iter([10_000, 20_000, 31_000])

    def wait(x):
        clock.spend(next(delays))
        return x

    ng.register_kernel("Wait", wait)
    with ng.Graph().as_default() as graph:
        x = ng.placeholder("float32", (None, 2), name="x")
        with ng.name_scope("layer"):
            w = ng.Variable(np.arange(6, dtype="f4").reshape(2, 3), name="w")
            y = ng.apply_op("Wait", [ng.matmul(x, w)], name="slow")
        ng.Variable(np.zeros(5), trainable=False, name="unused")
        ng.square(y, name="never_run")
    session = ng.Session(graph)
    session.run(w.initializer)

    def program():
        for rows in (4, 4, 1):
            session.run(y, {x: np.ones((rows, 2), "f4")})

    yield nbdebug.record(program, clock=clock)
    del OPS["Wait"]


@pytest.mark.parametrize(("step", "micros"), [("all", 61), (0, 10), (2, 31), (-1, 20)])
def test_exact_times_through_the_executor(graph_run, step, micros):
    assert self_micros(graph_run, f"scope -step {step}") == {"layer/slow": micros}


def test_graph_flops_use_the_shapes_that_were_fed(graph_run):
    for step, rows in (("all", 9), (0, 4), (2, 1)):
        report = report_of(graph_run, f"scope -step {step}")
        assert report.root.total.float_ops == 2 * rows * 2 * 3
        assert report.uncounted == {"Wait": 1}
    text = report_of(graph_run, "op -step all -select input_shapes -show_name_regexes MatMul").text
    assert "0:4x2,\t1:2x3\t(run*2|defined*1)" in text


def test_variables_have_params_storage_and_values(graph_run):
    assert report_of(graph_run, "scope").root.total.params == 6 + 5
    flags = "-step all -account_type_regexes _trainable_variables -select params,tensor_value"
    report = report_of(graph_run, f"scope {flags}")
    assert (report.root.total.params, report.root.total.bytes) == (6, 24)
    assert "layer/w (2x3, 6/6 params)\n      layer/w:0[2] = [[0. 1. 2.]\n" in report.text


def test_rate_stands_beside_flops_and_time(clock):
    def program():
        return 1 / np.zeros(5_000)

    run = record_timed(clock, program, 2_000)
    assert "2.50 GFLOP/s" in report_of(run, "op -select float_ops,micros").text
    assert "GFLOP/s" not in report_of(run, "op -select float_ops").text


def test_views_and_in_place_ops_allocate_nothing():
    run, _ = record_source(NUMPY + "a = np.ones(1000)\nv = a[::2]\na += 1\nb = a * 2\n")
    report = report_of(run, "code -select bytes")
    sizes = [(row.site.source, row.self.bytes, row.self.output_bytes) for row in lines_of(report)]
    assert sizes == [
        ("a = np.ones(1000)", 8000, 8000),
        ("v = a[::2]", 0, 4000),
        ("a += 1", 0, 8000),
        ("b = a * 2", 8000, 8000),
    ]
    assert "requested bytes: estimates from outputs" in report.text
    assert ")  v = a[::2]\n" in report.text


def lines_of(report):
    return [row for row in report.root.children if row.site]


def test_tracing_sees_temporaries_inside_an_op():
    run, _ = record_source(NUMPY + "a = np.ones(100_000)\ns = a.std()\n", trace_memory=True)
    report = report_of(run, "scope -select peak_bytes")
    figures = rows_of(report)["s"].self
    assert figures.peak_bytes == pytest.approx(800_000, rel=0.1)
    assert figures.residual_bytes < 8_000
    assert "tracemalloc" in report.text
    assert "estimates" not in report.text


def test_true_peak_is_not_the_sum_of_allocations():
    text = NUMPY + "a = np.ones(1000)\nfor _ in range(9):\n    b = a * 2\n    del b\n"
    report = report_of(record_source(text)[0], "scope -step all -select bytes")
    assert report.root.total.bytes == 80_000
    heading, *alive = report.notes[-3:]
    assert "16 KB" in heading
    assert sorted(line.split()[2] for line in alive) == ["a:0[0]", "b:0[0]"]


def test_loop_is_whole_in_the_graph_view():
    text = NUMPY + "w = np.ones(3)\nfor _ in range(3):\n    g = w * 2\n    w = w - g\n"
    run, _ = record_source(text)
    assert rows_of(report_of(run, "graph")).keys() - {"_TFProfRoot"} == run.nodes.keys()


def test_users_own_gradients_function_keeps_its_lines():
    text = NUMPY + "def gradients(x):\n    w_grad = x * 2 + 1\nw = np.ones(3)\ngradients(w)\n"
    assert "(gradient)" not in report_of(record_source(text)[0], "code").text


def test_step_counts_the_busiest_loop_unless_another_is_named():
    text = NUMPY + "for n in (1, 2):\n    a = np.ones(n)\nfor n in (3, 4, 5):\n    b = np.ones(n)\n"
    run, _ = record_source(text)
    assert report_of(run, "scope -step 1").root.total.bytes == 4 * 8
    assert report_of(run, "scope -step 1 -loop 2").root.total.bytes == 2 * 8
    assert "b:0[1] = [1. 1. 1. 1.]" in report_of(run, "scope -step 1 -select tensor_value").text
    with pytest.raises(InputError, match=r"Step 3 of `for n in \(3, 4, 5\)`.* 0-2"):
        report_of(run, "scope -step 3")


def test_long_run_has_exact_totals_and_refuses_a_thinned_step():
    text = NUMPY + "x = np.ones(500)\nfor _ in range(4000):\n    y = x * 2\n"
    run, _ = record_source(text, budget="1MB")
    figures = rows_of(report_of(run, "scope -step all"))["y"].self
    assert (figures.runs, figures.float_ops, figures.bytes) == (4000, 2_000_000, 16_000_000)
    missing = min(set(range(4000)) - set(run.main_loop.recorded_steps))
    with pytest.raises(InputError, match="thinned"):
        report_of(run, f"scope -step {missing}")


@pytest.mark.parametrize(
    ("options", "command", "message"),
    [({}, "scope -step 0", "no array op ran in a loop"), ({"no_debug": True}, "op", "-n")],
)
def test_what_was_not_measured_is_an_error(options, command, message):
    run, _ = record_source(NUMPY + "a = np.ones(3)\n", **options)
    with pytest.raises(InputError, match=message):
        report_of(run, command)


@pytest.mark.parametrize("command", ["lines", "scope", "graph", "code", "op", "advise"])
def test_run_without_ops_has_a_report(command):
    assert report_of(record_source("x = 1\n")[0], command).text.strip()


def test_a_dump_directory_is_given_no_times(tmp_path):
    with ng.Graph().as_default() as graph:
        y = ng.constant([1.0]) * 2
    options = nbdebug.RunOptions()
    nbdebug.watch_graph(options, graph, debug_urls=f"file://{tmp_path}")
    ng.Session(graph).run(y, options=options)
    run = nbdebug.load_run(tmp_path)
    text = report_of(run, "op -select micros -order_by micros").text
    assert "execution time" not in text and "does not say how long" in text
    with pytest.raises(InputError, match="how long ops took"):
        report_of(run, "advise")


def test_code_view_orders_lines_by_number():
    run, _ = record_source(NUMPY + "a = np.ones(3)\n" * 11)
    rows = report_of(run, "code -step all -order_by name -select bytes").root.children
    assert [row.site.line for row in rows] == list(range(2, 13))
