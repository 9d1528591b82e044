"""What `show` prints in a terminal and sends from a kernel, and how long it keeps Runs."""

import gc
import io
import signal
import sys
import weakref
from dataclasses import replace
from types import SimpleNamespace

import IPython.display
import numpy as np
import pytest

import nbdebug
from nbdebug.analysis.findings import Finding
from nbdebug.display import output, static
from nbdebug.display.live import holding, tensors
from nbdebug.display.live.panel import Panel
from nbdebug.display.views import verdict
from nbdebug.run.errors import InputError
from tests.display.browser_end import act, change
from tests.display.runs import long_run
from tests.support import example, record_source, run_source

WIDGET = "application/vnd.jupyter.widget-view+json"
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture
def kernel(monkeypatch):
    """Stands for a kernel: `.outputs` has what was displayed, in answer to `.request`."""
    fake = SimpleNamespace(outputs=[], request={})
    fake.kernel = SimpleNamespace(get_parent=lambda: fake.request)
    monkeypatch.setattr(IPython, "get_ipython", lambda: fake)
    monkeypatch.setattr(IPython.display, "display", lambda data, raw: fake.outputs.append(data))
    monkeypatch.setattr(holding, "_shown", [])
    return fake


def latest_widget():
    return holding._shown[-1].widget


def fail(*arguments):
    raise ZeroDivisionError("planted")


def test_text_has_the_stop_its_expression_and_the_rows(capsys):
    run, _ = record_source(example("softmax_classifier"), till_filter_pass="has_inf_or_nan")
    nbdebug.show(run)
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "Stopped by `has_inf_or_nan` at `np.exp(z)`, step 10"
    at = lines.index("    e = np.exp(z)")
    assert lines[at + 1] == "        ^^^^^^^^^"
    row = next(line for line in lines if line.startswith("gradients/softmax/e "))
    assert row.split()[1:5] == ["10", "Exp", "120×4", "float64"]
    assert row.endswith("2 inf")


def test_the_top_rows_have_an_operand_from_the_step_before(capsys):
    loop = "for i in range(5):\n    r = np.sqrt(d)\n    d = d - 0.4"
    run, _ = record_source(
        f"import numpy as np\nd = np.ones(2)\n{loop}", till_filter_pass="has_inf_or_nan"
    )
    nbdebug.show(run)
    rows = [line.split()[1:3] for line in capsys.readouterr().out.splitlines()]
    assert rows.index(["2", "Sub"]) + 1 == rows.index(["3", "Sqrt"])


def test_text_suits_an_ascii_terminal_and_holds_no_control_codes(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii", write_through=True)
    monkeypatch.setattr(sys, "stdout", stream)
    nbdebug.show({"\x1b[2Jé": np.ones((2, 3))})
    printed = stream.buffer.getvalue()
    assert b"2x3" in printed
    assert b"\x1b" not in printed


def test_a_kernel_gets_static_output_and_then_the_widget(kernel):
    markup = "<script>alert(1)</script>"
    run, _ = record_source(f"import numpy as np\nx = np.zeros(len('{markup}')) / 0\ny = x.sum()")
    nbdebug.show(run)
    first, second = kernel.outputs
    change(latest_widget())
    assert "&lt;script&gt;" in first["text/html"]
    assert "<script" not in first["text/html"] + str(latest_widget().get_state())
    assert markup in first["text/plain"]
    assert second[WIDGET]["model_id"] == latest_widget().model_id


@pytest.mark.parametrize(("module", "name"), [(static, "table"), (holding, "hold")])
def test_a_display_failure_falls_back_to_text(kernel, monkeypatch, module, name):
    monkeypatch.delenv("NBDEBUG_STRICT")
    monkeypatch.setattr(module, name, fail)
    nbdebug.show(long_run(3, 1))
    (bundle,) = kernel.outputs
    assert list(bundle) == ["text/plain"]
    assert "block_0/layer_0/h2" in bundle["text/plain"]
    assert "planted" in bundle["text/plain"]


def test_a_failing_view_or_verdict_leaves_the_rest_of_the_panel(kernel, monkeypatch):
    monkeypatch.delenv("NBDEBUG_STRICT")
    monkeypatch.setattr(verdict, "diagnose", fail)
    monkeypatch.setattr(tensors, "heat_map_of", fail)
    nbdebug.show(long_run(3, 1))
    panel = latest_widget()
    assert "planted" in panel.view_data("heat_map")["error"]
    assert panel.view_data("heading")["verdict"]["cards"] == []
    assert "No verdict" in kernel.outputs[0]["text/plain"]
    assert panel.view_data("table")["count"] == 3


def test_old_panels_release_their_runs_and_say_so(kernel):
    references, held = [], long_run(2, 1)
    nbdebug.show(held)
    for _ in range(holding.MOST_RUNS + 2):
        nbdebug.show(run := long_run(2, 1))
        references.append(weakref.ref(run))
    gc.collect()
    assert [reference() is None for reference in references[:3]] == [True, True, False]
    still_open, released = (shown.widget for shown in holding._shown[:2])
    change(released, filter="h1")
    assert "released" in released._notice
    change(still_open, filter="h1")
    assert still_open.view_data("table")["count"] == 1


def test_running_a_cell_again_closes_its_panel_and_frees_its_run(kernel):
    kernel.request = {"msg_id": 1, "metadata": {"cellId": "a"}}
    nbdebug.show(long_run(2, 1))
    first, reference = latest_widget(), weakref.ref(latest_widget().run)
    nbdebug.show(long_run(2, 1))
    assert first.comm is not None
    kernel.request = {"msg_id": 2, "metadata": {"cellId": "a"}}
    nbdebug.show(long_run(2, 1))
    gc.collect()
    assert first.comm is None
    assert reference() is None


def test_copied_code_reaches_this_run_and_no_other(kernel, monkeypatch):
    run, variables = record_source("import numpy as np\nx = np.arange(24.0).reshape(2, 3, 4)")
    nbdebug.show(run)
    panel = latest_widget()
    act(panel, "write_code", slicing="1")
    exec(panel._code.replace("nbdebug.last", "found = nbdebug.last"), variables)
    assert variables["found"].tolist() == variables["x"][1].tolist()
    record_source("import numpy as np\nx = np.zeros(3)")
    act(panel, "write_code")
    assert panel._code == ""
    assert "-o run" in panel._notice
    monkeypatch.setattr(sys.modules["__main__"], "earlier", run, raising=False)
    act(panel, "write_code", slicing="")
    assert panel._code == "earlier['x:0[0]']"


@pytest.mark.parametrize(
    ("result", "keywords", "message"),
    [
        (None, {}, "nothing to show"),
        ("x", {}, "Cannot show a str"),
        ([[1], [1, 2]], {}, "Cannot show"),
        (np.ones(2), {"tab": "sorce"}, "Did you mean source"),
    ],
)
def test_what_cannot_be_shown_says_why(result, keywords, message):
    assert output.kernel_shell() is None
    with pytest.raises(InputError, match=message):
        nbdebug.show(result, **keywords)


@pytest.mark.parametrize(
    ("value", "facts"),
    [("np.float64(2) * 2", "float64 scalar, equal to 4"), ("np.arange(5.0)", "of shape 5, from 0")],
)
def test_a_stop_says_what_the_tensor_holds(value, facts, capsys):
    nbdebug.show(record_source(f"import numpy as np\nh = {value}", till_filter_pass="max>3")[0])
    assert facts in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore")
def test_static_lines_from_two_cells_are_labelled():
    namespace = run_source("import numpy as np\ndef f(a):\n    return np.log(a)")
    run, _ = record_source("x = np.arange(3.0) - 1.5\ny = f(x * 2)", namespace)
    html = static.verdict_html(verdict.run_verdict(run))
    assert html.count("<i>&lt;program") == 2


def test_a_notebook_that_runs_unattended_gets_no_widget(kernel, monkeypatch):
    kernel.request = {"content": {"allow_stdin": False}}
    nbdebug.show(long_run(3, 1))
    assert [list(bundle) for bundle in kernel.outputs] == [["text/plain", "text/html"]]
    monkeypatch.setenv("VOILA_REQUEST_URL", "/")
    nbdebug.show(long_run(3, 1))
    assert WIDGET in kernel.outputs[-1]


def test_an_interrupt_waits_until_the_panel_is_shown(kernel, monkeypatch):
    table = static.table
    monkeypatch.setattr(static, "table", lambda *a: signal.raise_signal(signal.SIGINT) or table(*a))
    with pytest.raises(KeyboardInterrupt):
        nbdebug.show(long_run(3, 1))
    assert WIDGET in kernel.outputs[-1]


def test_an_interrupted_run_opens_on_its_last_step_even_from_between_two_lines(kernel):
    loop = (
        "for i in range(9):\n    a = np.ones(2)\n    if i == 6: raise KeyboardInterrupt\n    a + 1"
    )
    with pytest.raises(KeyboardInterrupt):
        record_source(f"import numpy as np\n{loop}")
    run = nbdebug.last_run()
    stack = tuple(frame._replace(line=None) for frame in run.failure.stack)
    run.failure = replace(run.failure, stack=stack)
    nbdebug.show(run)
    assert kernel.outputs[0]["text/plain"].startswith("Warning: Interrupted")
    assert latest_widget().step == 6


def test_a_clean_run_prints_few_rows_and_builds_no_view_until_one_is_asked_for(kernel):
    nbdebug.show(record_source(example("mlp"))[0])
    assert "\n5 of " in kernel.outputs[0]["text/plain"]
    panel = latest_widget()
    assert panel._table == panel._heading == "null"
    change(panel)
    assert "lines" in panel._table and "No faults found" in panel._heading


@pytest.mark.parametrize("kind", ["untrained_parameters", "stale_gradients"])
def test_parameters_are_not_counted_as_elements(kind, capsys):
    nbdebug.show(Finding(severity="warning", kind=kind, message="Planted.", count=2))
    assert "  2 parameters" in capsys.readouterr().out.splitlines()


def test_a_finding_is_labelled_whatever_its_title_begins_with(capsys):
    nbdebug.show(Finding(severity="fault", kind="not_converged", message="Stopped too soon"))
    assert capsys.readouterr().out.startswith("Fault: Stopped too soon")


@pytest.mark.parametrize(("links", "last"), [(5, ".copy()"), (12, ".copy() …")])
def test_a_chain_of_methods_is_quoted_with_the_guilty_call_marked(links, last, capsys):
    chain = "\n    .copy()" * links + "\n    .sum(axis=0)\n    .round()"
    run, _ = record_source(f"import numpy as np\nx = np.full(3, 1e308)\ny = (x{chain})\nprint(y)")
    nbdebug.show(run)
    lines = [line.strip() for line in capsys.readouterr().out.splitlines()]
    [at] = [at for at, line in enumerate(lines) if line.startswith("^")]
    assert lines[at - 2 : at + 1] == [last, ".sum(axis=0)", "^" * 12]
    assert "y = (x" in lines[:at]
    assert ">.sum(axis=0)</b></u>" in static.verdict_html(verdict.run_verdict(run))


def test_a_cells_panel_looks_for_curves_only_when_its_timeline_opens(kernel):
    run, _ = record_source(example("softmax_classifier"), till_filter_pass="has_inf_or_nan")
    nbdebug.show(run)
    panel = latest_widget()
    change(panel, tab="source")
    assert panel.plotted == []
    change(panel, tab="timeline")
    assert panel.view_data("timeline")["plotted"] == Panel(run).plotted != []
    change(panel, plotted=[], tab="source")
    change(panel, tab="timeline")
    assert panel.plotted == []
    nbdebug.show(run, tab="timeline")
    assert latest_widget().plotted == Panel(run).plotted
