import random
from contextlib import suppress

import pytest

from nbdebug.profiler.options import (
    COLUMNS,
    COMMANDS,
    DEFAULTS,
    FLAGS,
    NOTEBOOK_DEFAULTS,
    ORDERS,
    format_command,
    list_options,
    parse_command,
)
from nbdebug.run.errors import InputError
from tests.profiler.reference import load

CASES = [case for case in load("parse")["cases"] if not case.get("warts")]


def enter(lines):
    defaults = DEFAULTS
    for line in lines[:-1]:
        with suppress(InputError):
            options = parse_command(line, defaults)
            defaults = options if options.command == "set" else defaults
    return parse_command(lines[-1], defaults)


@pytest.mark.parametrize("case", CASES, ids=lambda case: "; ".join(case["lines"])[:50])
def test_matches_tensorflow(case):
    if "error_kind" in case:
        with pytest.raises(InputError):
            enter(case["lines"])
    else:
        options = enter(case["lines"])
        assert (options.command, list_options(options)) == (case["cmd"], case["listing"])


@pytest.mark.parametrize(
    ("value", "patterns"),
    [
        ("a{1,2}", ("a{1,2}",)),
        ("'a b'", ("a b",)),
        (r"x\d+,[,;],(a,b),c\,d", (r"x\d+", "[,;]", "(a,b)", r"c\,d")),
        (r"\(,\)", (r"\(", r"\)")),
    ],
)
def test_regex_may_hold_spaces_and_commas(value, patterns):
    assert parse_command(f"scope -show_name_regexes {value}").show_name_regexes == patterns


def test_outfile_does_not_leak_from_set():
    with pytest.raises(InputError, match="timeline needs an outfile"):
        enter(["set -output file:outfile=a.txt", "scope -output timeline"])


def test_windows_path_keeps_its_backslashes():
    options = parse_command(r'scope -output file:outfile="C:\my runs\new.txt"')
    assert options.output.outfile == r"C:\my runs\new.txt"


@pytest.mark.parametrize(
    ("line", "parts"),
    [
        ("tree", ["'tree'", *COMMANDS]),
        ("scope -depth 3", ["'-depth'", "Did you mean -max_depth?", *FLAGS]),
        ("scope --max_depth=3", ["'--max_depth=3'", "Did you mean -max_depth?"]),
        ("scope -order_by Name", ["'Name'", "Did you mean name?", *ORDERS]),
        ("scope -select micros,flops", ["'flops'", "Did you mean float_ops?", *COLUMNS]),
        ("scope -max_depth", ["-max_depth needs a value"]),
        ("scope -select -max_depth 2", ["-select needs a value"]),
        ("scope -min_bytes 1k", ["-min_bytes", "'1k'", "integer"]),
        ("scope -step last", ["'last'", "all"]),
        ("scope -hide_name_regexes a,*b", ["-hide_name_regexes", "'*b'", ".*b"]),
        ("scope -hide_name_regexes a{99999999999999999999}", ["not a valid regex"]),
        ("scope -hide_name_regexes 'a", ["quote"]),
        ("scope -output svg", ["'svg'", "stdout, none, file, timeline, pprof"]),
        ("scope -output file:a.txt", ["'a.txt'", "file:outfile=PATH"]),
        ("scope -output file:path=a", ["'path'", "outfile"]),
    ],
)
def test_error_names_the_word_and_the_choices(line, parts):
    with pytest.raises(InputError) as caught:
        parse_command(line)
    assert [part for part in parts if part not in str(caught.value)] == []


def test_shortest_line_leaves_out_the_defaults():
    options = parse_command("op -step all -max_depth 3 -select micros,bytes", NOTEBOOK_DEFAULTS)
    assert format_command(options) == "%tfprof op -max_depth 3"


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_random_lines_are_refused_or_survive_a_round_trip():
    rng = random.Random(0)
    pieces = [*"1-,'\" ()[]{}\\*:=é", "all", "no", "bytes", "name", "file:outfile=", "none", ".*"]
    accepted = 0
    for _ in range(4000):
        values = ("".join(rng.choices(pieces, k=rng.randint(1, 3))) for _ in range(2))
        line = " ".join([rng.choice(COMMANDS), *(f"{rng.choice(FLAGS)} {v}" for v in values)])
        try:
            options = parse_command(line)
        except InputError:
            continue
        accepted += 1
        again = format_command(options).removeprefix("%tfprof")
        assert parse_command(again, NOTEBOOK_DEFAULTS) == options, line
    assert accepted > 50
