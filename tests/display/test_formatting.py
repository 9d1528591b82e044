import numpy as np
import pytest

from nbdebug.analysis.faults import words
from nbdebug.display import formatting


@pytest.mark.parametrize(
    ("function", "value", "text"),
    [
        (formatting.number, None, ""),
        (formatting.number, -0.0, "0"),
        (formatting.number, 0.094321, "0.0943"),
        (formatting.number, 999.7, "1000"),
        (formatting.number, 4096, "4096"),
        (formatting.number, 1.9e33, "1.9e33"),
        (formatting.number, -3e-7, "-3e-7"),
        (formatting.number, -np.inf, "-inf"),
        (formatting.number, np.nan, "NaN"),
        (formatting.duration, None, ""),
        (formatting.duration, 0, "0 ns"),
        (formatting.duration, 999_900, "1 ms"),
        (formatting.duration, 148e6, "148 ms"),
        (formatting.byte_size, 3_100_000, "3.1 MB"),
        (formatting.large_count, 12, "12"),
        (formatting.percent, 0.001, "<1%"),
        (formatting.shape, (), "scalar"),
        (formatting.index, (), "[()]"),
        (formatting.element, np.float32(0.1), "0.1"),
        (formatting.element, np.nextafter(1.0, 2), "1.0000000000000002"),
        (formatting.element, np.str_("a b"), "'a b'"),
        (formatting.element, {"user": "object"}, "<dict>"),
        (formatting.sparkline, [0, 1, 1000], "▁▂█"),
    ],
)
def test_formats(function, value, text):
    assert function(value) == text


def test_numbers_read_back_within_their_precision():
    rng = np.random.default_rng(0)
    for value in (rng.normal(size=2000) * 10.0 ** rng.integers(-300, 300, 2000)).tolist():
        assert float(formatting.number(value)) == pytest.approx(value, rel=5e-3, abs=0)


def test_close_axis_labels_get_more_digits():
    assert formatting.distinct_numbers([1.0001, 1.0002]) == ["1.0001", "1.0002"]


def test_text_table_aligns_and_drops_empty_columns():
    rows = [["name", "unused", "n"], ["a", "", "100"]]
    assert formatting.text_table(rows, right=[2]) == ["name    n", "a     100"]


def test_a_chain_of_methods_keeps_its_last_call():
    chain = "sales\n    .assign(total=1)\n    .sort_values('day')\n    .merge(b)"
    assert formatting.one_line(chain, 60) == "sales.assign(total=1).sort_values('day').merge(b)"
    assert formatting.one_line(chain, 22) == "sales.assign….merge(b)"
    assert formatting.one_line("f(a,\n  .5)", 22) == "f(a, .5)"


def test_a_finding_keeps_the_last_call_of_a_chain_too():
    chain = "sales" + "\n    .assign(total=1)" * 5 + "\n    .merge(b)"
    assert words.one_line(chain).endswith("….merge(b)")
