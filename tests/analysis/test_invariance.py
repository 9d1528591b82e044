"""Edits that leave a program's results alone leave its findings alone."""

import ast
import contextlib
import random
import warnings

import numpy as np
import pytest

from tests.analysis.test_verdict import alarms, cases, verdict_on
from tests.support import run_source

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

PROGRAMS = [*cases("faulty.txt"), *cases("healthy.txt")]
LOOKS = ["{}", "{}.shape", "np.sort({}, None)", "np.isnan({}).sum()", "{}.ravel()[:2]", "{} > 0"]
# Printing one of these for an array with gaps shows a wrong number, which is a finding of its own.
TOTALS = ["{}.min()", "{}.max()", "np.abs({}).mean()", "{}.argmin()", "{}.min(axis=0)"]
# These do nothing with their NaNs but leave them out of a print, so printing them is a new result.
ONLY_PRINTED = ("ratio_filtered", "empty_groups_skipped", "scaled_by_an_infinite_maximum")


def findings_of(tree, restore=str, namespace=None):
    def identity(finding):
        return finding.kind, restore(finding.expression), finding.step, finding.first_index

    return [
        (each.severity, each.count, *map(identity, (each, *each.causes)))
        for each in alarms(verdict_on(ast.unparse(tree) + "\npass", namespace))
    ]


def assignments(tree):
    """Each statement that binds a name, with its block."""
    for parent in ast.walk(tree):
        for block in (getattr(parent, field, None) for field in ("body", "orelse")):
            for statement in block if isinstance(block, list) else ():
                target = getattr(statement, "targets", [getattr(statement, "target", None)])[0]
                if (
                    isinstance(target, ast.Name)
                    and isinstance(statement, ast.Assign | ast.AugAssign)
                    and "np.empty" not in ast.unparse(statement)
                ):  # to read it is a fault
                    yield block, statement, target.id


def insert_after(block, statement, text):
    block.insert(block.index(statement) + 1, ast.parse(text).body[0])


def arrays_in(text):
    """For the assignments that always give an array of real numbers: whether it is finite."""
    tree, seen = ast.parse(text), {}

    def probe(number, value):
        is_real = type(value) is np.ndarray and value.dtype.kind in "iuf"
        is_fit = is_real and value.ndim and value.size
        seen.setdefault(number, set()).add(bool(np.isfinite(value).all()) if is_fit else None)

    for number, (block, statement, name) in enumerate(list(assignments(tree))):
        insert_after(block, statement, f"probe({number}, {name})")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with contextlib.suppress(*[Exception] * ("<- exception" in text)):
            run_source(ast.unparse(tree), {"probe": probe})
    return {number: all(states) for number, states in seen.items() if None not in states}


def with_looks(text, chance, may_print_gaps):
    tree = ast.parse(text)
    places, arrays = list(assignments(tree)), arrays_in(text)
    for number in chance.sample(sorted(arrays), min(len(arrays), 4)):
        block, statement, name = places[number]
        for look in chance.sample(LOOKS + TOTALS, 2):
            is_printed = (
                arrays[number] or (may_print_gaps and look in LOOKS)
            ) and chance.random() < 0.8
            form = "print({})" if is_printed else "{}"
            insert_after(block, statement, form.format(look.format(name)))
    return tree


def renamed(text, chance):
    tree = ast.parse(text)
    names = [n for n in ast.walk(tree) if isinstance(n, ast.Name | ast.arg)]
    bound = sorted({n.id for n in names if isinstance(getattr(n, "ctx", None), ast.Store)})
    new = {
        old: f"é{number}é" for old, number in zip(bound, chance.sample(range(99), 99), strict=False)
    }
    for node in names:
        field = "id" if isinstance(node, ast.Name) else "arg"
        setattr(node, field, new.get(getattr(node, field), getattr(node, field)))

    def restore(expression):
        for old, name in new.items():
            expression = expression.replace(name, old)
        return expression

    return tree, restore


@pytest.mark.parametrize("text", PROGRAMS)
def test_looking_renaming_and_moving_change_no_finding(text, request):
    chance = random.Random(request.node.name)
    expected = findings_of(ast.parse(text))
    looking = with_looks(text, chance, request.node.callspec.id not in ONLY_PRINTED)
    assert findings_of(looking) == expected, ast.unparse(looking)
    assert findings_of(*renamed(text, chance)) == expected
    function = ast.parse("def main(): pass")
    function.body[0].body = ast.parse(text).body
    earlier_cell = run_source(ast.unparse(function))
    assert findings_of(ast.parse("main()"), str, earlier_cell) == expected
