"""`check_precision`: what a program would do in another float format, node by node."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np

from nbdebug import ops
from nbdebug.analysis.compare.judge import row_for
from nbdebug.analysis.compare.measure import default_tolerance
from nbdebug.analysis.compare.result import Difference
from nbdebug.graph import nests
from nbdebug.graph.graph import Graph, Operation
from nbdebug.graph.session import Session
from nbdebug.run.errors import InputError, unknown
from nbdebug.run.model import Layout, Node, Tensor
from nbdebug.run.run import Run
from nbdebug.stepper.lifting import GuardError
from nbdebug.stepper.lifting.tables import described, require_arrays, summary_of
from nbdebug.stepper.precision_passes import MOST_EXECUTIONS, Key, Originals, Rounded, Survey
from nbdebug.stepper.precision_problems import Problem
from nbdebug.stepper.precision_report import PrecisionReport
from nbdebug.stepper.precision_single import check_graph, check_step
from nbdebug.stepper.program import Program
from nbdebug.stepper.recorded import program_of, session_program
from nbdebug.stepper.rounding import FORMATS, Format, format_name

_MOST_BYTES_IN_MEMORY = 128_000_000  # of the original values; the rest go to a temporary file
_BY_HAND = "Record the code once in each dtype and give both Runs to `nbdebug.compare`"
_KINDS = ("overflow", "invalid", "flush", "loss")


def check_precision(
    subject: Graph | Session | Run,
    fetches: Any = None,
    feed_dict: Mapping[Any, Any] | None = None,
    *,
    dtype: Any = "float16",
    keep: Iterable[str] = (),
    step: int | None = None,
    loop: int | None = None,
) -> PrecisionReport:
    """Run a graph, or a Run's ops, as they are and in `dtype`, and name the ops that lose most.

    float16, bfloat16 and float32 ask whether the program would survive them, and float64 whether
    its float32 results were right. The nodes named in `keep` have full precision in both runs.
    A session's variables are left as they were.

    The answer holds for the inputs that were given, so use realistic ones, with padding and
    extremes. Both runs draw the same random numbers. In 16 bits, Python numbers that are written in
    an expression are not rounded, and original values past 128 MB wait in a temporary file.
    """
    name, keep = format_name(dtype), [keep] if isinstance(keep, str) else list(keep)
    program = _graph_program(subject, fetches, feed_dict, step, loop)
    with SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY) as file:
        if program is None:
            assert isinstance(subject, Run)
            require_arrays(subject.executions, _BY_HAND)
            if name not in FORMATS:
                return check_step(subject, step, loop, name, keep, Originals(file))
            program = program_of(subject, step, loop)
        graph = program.start.graph
        nodes = {node.name: node for node in graph.describe_nodes()}
        kept = {_node_name(one, graph, nodes) for one in keep}
        if name in FORMATS:
            report = _check_rounded(program, FORMATS[name], nodes, kept, Originals(file))
        else:
            report = check_graph(program, name, kept, Originals(file))
    files = {node.span.file for node in nodes.values() if node.span}
    sources = {file: source for file in files if (source := program.source(file))}
    report.sources = sources, sources
    return report


def _check_rounded(
    program: Program, form: Format, nodes: dict[str, Node], kept: set[str], originals: Originals
) -> PrecisionReport:
    (survey := Survey(program, form, originals)).run()
    (rounded := Rounded(survey, kept)).run()
    problems = _ordered(one for one in survey.problems.values() if one.node not in kept)
    advised = {problem.node for problem in problems if problem.is_serious}
    advised |= {second for first, second in survey.partners if first in advised}
    mended = rounded
    if advised:
        (mended := Rounded(survey, kept | advised)).run()
    return PrecisionReport(
        list(_rows(rounded, nodes)),
        labels=("original", form.name),
        notes=list(_notes(survey, rounded)),
        unchecked=list(_unchecked(program)),
        dtype=form.name,
        problems=[replace(problem, origin=nodes[problem.node]) for problem in problems],
        keep=tuple(name for name in nodes if name in kept or name in advised),
        output_error=_output_error(rounded),
        output_error_with_keep=_output_error(mended),
    )


def _unchecked(program: Program) -> Iterator[str]:
    if program.table_ops:
        yield summary_of(program.table_ops)
    foreign = (one for one in program.executions.values() if ops.framework_of(one.node))
    if first := next((one for one in foreign if one.node.kind == "op"), None):
        yield f"{described(first)}. PyTorch's and JAX's ops are not replayed."


def _graph_program(
    subject: Any, fetches: Any, feed_dict: Any, step: int | None, loop: int | None
) -> Program | None:
    """None for a Run of NumPy code."""
    if isinstance(subject, Run):
        if fetches is not None or feed_dict is not None:
            raise InputError("A Run has its own fetches and feeds. Choose among them with step=.")
        return session_program(subject, step, loop)
    if not isinstance(subject, Graph | Session):
        raise InputError(
            f"check_precision takes a Graph, a Session or a Run, not a {type(subject).__name__}. "
            "nbdebug.load_graph(path) reads a model from a file."
        )
    if step is not None or loop is not None:
        raise InputError("step and loop choose a part of a Run. A graph takes fetches and feeds.")
    session = subject if isinstance(subject, Session) else Session(subject)
    return Program.of_call(session, fetches, feed_dict)


def _node_name(name: str, graph: Graph, nodes: Collection[str]) -> str:
    if name in graph.aliases and name not in nodes:
        return graph.aliases[name].op.name
    if (node := str(name).removesuffix(":0")) not in nodes:
        raise unknown("node", node, nodes)
    return node


def _ordered(problems: Iterable[Problem]) -> list[Problem]:
    """Range problems are in order of execution, so that a cause comes before what inherits it."""

    def rank(problem: Problem) -> tuple[bool, int, float]:
        loss = -problem.error if problem.kind == "loss" else 0
        return not problem.is_serious, _KINDS.index(problem.kind), loss

    return sorted(problems, key=rank)


def _rows(rounded: Rounded, nodes: Mapping[str, Node]) -> Iterator[Difference]:
    def tensor(key: Key, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Tensor:
        layout = Layout(shape, dtype.name, math.prod(shape) * dtype.itemsize)
        return Tensor(nodes[key[0]], key[1], key[2], 0, layout)

    for key, (shape, dtype) in rounded.originals.layouts.items():
        original = tensor(key, shape, dtype)
        if key not in rounded.found:
            yield Difference(original, None, "only_a", reason="the rounded run did not get here")
            continue
        new_shape, gap = rounded.found[key]
        tolerance = default_tolerance(rounded.form.name) if dtype.kind in "fc" else 0.0
        yield row_for(original, tensor(key, new_shape, dtype), gap, tolerance)


def _output_error(rounded: Rounded) -> float | None:
    if rounded.failure:
        return None if isinstance(rounded.failure, GuardError) else math.inf
    program = rounded.program
    targets = map(program.start.graph.as_graph_element, nests.flatten(program.fetches))
    # What a NumPy step writes in place is among its outputs.
    tensors = [
        one if not isinstance(one, Operation) else one.inputs[0]
        for one in targets
        if not isinstance(one, Operation) or (one.outputs and not program.is_shown(one))
    ]
    keys = [(tensor.op.name, tensor.value_index, 0) for tensor in tensors]
    gaps = [rounded.found[key][1] for key in keys if key in rounded.found]
    return max((gap.error if gap else math.inf for gap in gaps), default=None)


def _notes(survey: Survey, rounded: Rounded) -> Iterator[str]:
    if rounded.failure:
        yield f"The rounded run did not finish. {str(rounded.failure).splitlines()[0]}"
    if rounded.diversion:
        place = str(rounded.diversion).splitlines()[0].removeprefix("The replay stops")
        yield f"The rounded run keeps to the recorded path, though Python reads a change{place}"
    if max(survey.counts.values(), default=0) > MOST_EXECUTIONS:
        yield f"Every execution was checked; each node's first {MOST_EXECUTIONS} have rows."
    if not any(d.kind == "f" and d.itemsize > 2 for _, d in survey.originals.layouts.values()):
        yield "There is no float32 or float64 tensor, so nothing was rounded."
