"""Generated programs do the same things in the same order, plain or recorded."""

import ast
import functools
import gc
import warnings

import numpy as np
import pytest

from nbdebug.instrument import expressions
from nbdebug.sources import timing
from tests.instrument import spies
from tests.instrument.generated import program
from tests.support import record_source, register, run_source
from tests.transparency import observing


def quiet_program(seed):
    with warnings.catch_warnings(action="ignore"):
        return program(seed)


@functools.cache
def kinds_in(seed):
    return {type(node) for text in quiet_program(seed) for node in ast.walk(ast.parse(text))}


def missing_kinds(seeds):
    kinds = {*ast.stmt.__subclasses__(), *ast.expr.__subclasses__()}
    return kinds.difference(*map(kinds_in, seeds))


def choose_seeds():
    """The first few, and the next that bring in syntax which those lack on this Python."""
    seeds = list(range(25))
    for seed in range(25, 400):
        if not (missing := missing_kinds(seeds)):
            break
        seeds += [seed] * bool(missing & kinds_in(seed))
    return seeds


SEEDS = choose_seeds()


def behaviour(runner, earlier, cell, files):
    log = spies.Log()
    namespace = {"__name__": "__main__", "np": np, "log": log, "Spy": spies.Spy}
    namespace["drive"] = spies.drive
    gc.disable()  # so that spies in cycles are freed at no time, rather than at any
    try:
        with observing() as seen:
            run_source(earlier, namespace, files[0])
            runner(cell, namespace, files[1])
        seen.pop("last lines", None)  # a plain frame ends in its own `finally`, if it has one
        return seen | {"log": list(log.lines), "names": list(namespace)}
    finally:
        gc.enable()


def both_ways(seed, **options):
    earlier, cell = quiet_program(seed)
    files = register(earlier), register(cell)
    runners = run_source, functools.partial(record_source, **options)
    return [behaviour(runner, earlier, cell, files) for runner in runners]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_generated_program_behaves_the_same(seed):
    plain, recorded = both_ways(seed)
    assert recorded == plain


@pytest.mark.parametrize("seed", SEEDS)
def test_so_does_its_timed_form(seed, monkeypatch):
    if seed % 2:  # every statement rests from its first run
        monkeypatch.setattr(timing, "PROBATION", 0)
    plain, recorded = both_ways(seed, profile=True)
    assert recorded == plain


def test_the_programs_use_every_kind_of_statement_and_expression():
    assert missing_kinds(SEEDS) == set()


def test_a_rewriter_that_evaluates_an_operand_twice_is_caught(monkeypatch):
    honest = expressions.Expressions.operand

    def twice(self, site, number, node, use):
        tapped, tap = honest(self, site, number, node, use)
        if isinstance(node, ast.BinOp):
            tapped = self.emit.joined(node, ast.And(), [node, tapped])
        return tapped, tap

    monkeypatch.setattr(expressions.Expressions, "operand", twice)
    assert any(plain != recorded for plain, recorded in map(both_ways, SEEDS))
