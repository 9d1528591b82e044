"""A comparison as text, as HTML and as a widget."""

import gc
import weakref

import numpy as np
import pytest

import nbdebug
from nbdebug.display.comparison import render_comparison
from nbdebug.run.errors import InputError
from tests.display.browser_end import act, change
from tests.support import record_source

CELL = "import numpy as np\nx = np.arange(4.0)\nfor i in range(30):\n    x = x + 1\ny = x * 2\n"


def rendered(text):
    comparison = nbdebug.compare(record_source(CELL)[0], record_source(text)[0])
    return render_comparison(comparison, None)


def labels(widget):
    return [row["label"] for row in widget.view_data("table")["rows"]]


def test_the_text_leads_with_the_first_divergence():
    text = rendered(CELL.replace("x * 2", "x * 3") + "z = -y").text()
    assert text.startswith("Warning: First divergence at `x * 3`\n")
    for part in (
        "line 5",
        "It was `x * 2`.",
        "4 of 4 elements differ, most at [3]: 66.0 → 99.0.",
        "Only in b: `z:0`.",
        "1 differ · 31 same · 1 unpaired",
        "Peak memory",
    ):
        assert part in text


def test_agreement_is_claimed_only_for_what_was_compared():
    assert rendered(CELL).text().startswith("No difference in 32 compared tensors")
    timed = record_source(CELL, profile=True)[0]
    text = render_comparison(nbdebug.compare(timed, timed), None).text()
    assert text.startswith("Warning: Nothing could be compared")
    assert "-p records times" in text


def test_names_stay_text():
    comparison = nbdebug.compare({"<img src=x>": [1.0]}, {"<img src=x>": [2.0]})
    assert "<img" not in render_comparison(comparison, None).html()


def test_the_widget_opens_on_the_divergence_and_pages():
    widget = rendered(CELL.replace("x + 1", "x + (1 if i < 24 else np.inf)")).widget()
    assert widget.selected == "x_1:0[24]"
    assert widget.selected in labels(widget)
    chart = widget.view_data("chart")
    assert [tone for _, _, tone, _ in chart["bars"]] == ["clean"] * 25 + ["nan"] * 7
    act(widget, "move", -10)
    assert widget.selected == "x_1:0[14]"
    change(widget, group="differs", filter="Y:")
    assert labels(widget) == ["y:0"]
    act(widget, "reveal", 0)
    assert (widget.filter, widget.group, labels(widget)[0]) == ("", "all", "x:0")
    widget.selected = "y"
    assert "y:0" in labels(widget)
    with pytest.raises(InputError, match="Unknown tensor 'x_2'"):
        widget.selected = "x_2"


def test_the_chart_is_bounded_on_a_log_scale_and_holds_no_values():
    a = {f"t{at}": np.ones(1) for at in range(1000)}
    b = a | {"t100": np.ones(1) + 2**-20, "t900": np.full(1, 2.0)}
    value = weakref.ref(b["t900"])
    widget = render_comparison(nbdebug.compare(a, b), None).widget()
    del b
    gc.collect()
    chart = widget.view_data("chart")
    heights = {at: height for at, height, _, _ in chart["bars"] if height}
    assert len(chart["bars"]) <= 240
    assert [label for _, label in chart["ticks"]] == ["1e-8", "1e-6", "0.0001", "0.01", "1"]
    assert heights == {100: pytest.approx(0.247), 900: 1}
    assert value() is None


def test_a_precision_report_names_the_expression_and_the_remedy():
    run = record_source("import numpy as np\nz = np.array([1.0, 12])\np = 1 / np.exp(z)")[0]
    text = render_comparison(nbdebug.check_precision(run), None).text()
    assert text.startswith("Fault: `np.exp(z)` overflows in float16")
    assert "Keep 2 nodes at full precision (`.keep` has them): `p/Exp`, `p`." in text


def test_a_longer_loop_is_no_divergence_at_a_step_that_one_run_lacks(capsys):
    text = "import numpy as np\nw = np.ones(2)\nfor step in range({}):\n    w = w * 0.9"
    nbdebug.show(nbdebug.compare(*(record_source(text.format(n))[0] for n in (20, 25))))
    printed = capsys.readouterr().out
    assert "First divergence" not in printed
    assert "20 times" in printed and "25 times" in printed
