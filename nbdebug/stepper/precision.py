"""`check_precision`: what a program would do in float16 or bfloat16, node by node."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np

from nbdebug.analysis.compare.judge import row_for
from nbdebug.analysis.compare.measure import default_tolerance
from nbdebug.analysis.compare.result import Comparison, Difference
from nbdebug.graph import nests
from nbdebug.graph.call_start import CallStart
from nbdebug.graph.graph import Graph, Operation
from nbdebug.graph.session import Session
from nbdebug.run.errors import InputError, unknown
from nbdebug.run.model import Layout, Node, Tensor
from nbdebug.run.run import Run
from nbdebug.stepper.lifting import GuardError
from nbdebug.stepper.lifting.tables import summary_of
from nbdebug.stepper.precision_passes import MOST_EXECUTIONS, Key, Originals, Rounded, Survey
from nbdebug.stepper.precision_problems import Problem
from nbdebug.stepper.program import Program
from nbdebug.stepper.recorded import program_of
from nbdebug.stepper.rounding import find_format

_MOST_BYTES_IN_MEMORY = 128_000_000  # of the original values; the rest go to a temporary file
_KINDS = ("overflow", "invalid", "flush", "loss")


@dataclass(eq=False, repr=False)
class PrecisionReport(Comparison):
    """A comparison of the original (a) with the rounded run (b), and the nodes to blame."""

    dtype: str = ""
    problems: list[Problem] = field(default_factory=list)  # the serious ones first
    keep: tuple[str, ...] = ()  # the nodes that should stay at full precision
    # The largest error among the fetches: as run, and with `keep`. None if none is a tensor.
    output_error: float | None = None
    output_error_with_keep: float | None = None

    def __repr__(self) -> str:
        serious = {f"{one.node} ({one.kind})": None for one in self.problems if one.is_serious}
        found = ", ".join([*serious][:3] + ["..."] * (len(serious) > 3))
        clear = "no serious problem" + " in what was checked" * bool(self.unchecked)
        return f"<PrecisionReport for {self.dtype}: {found or clear}>"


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
    """Run a graph, or one step of a Run, as it is and with every result rounded to `dtype`.

    The nodes named in `keep` stay at full precision. A session's variables are left as they were.
    """
    form, program = find_format(dtype), _program(subject, fetches, feed_dict, step, loop)
    graph = program.start.graph
    nodes = {node.name: node for node in graph.describe_nodes()}
    kept = {_node_name(name, graph, nodes) for name in ([keep] if isinstance(keep, str) else keep)}
    with SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY) as file:
        (survey := Survey(program, form, Originals(file))).run()
        (rounded := Rounded(survey, kept)).run()
        problems = _ordered(one for one in survey.problems.values() if one.node not in kept)
        advised = {problem.node for problem in problems if problem.is_serious}
        advised |= {second for first, second in survey.partners if first in advised}
        mended = rounded
        if advised:
            (mended := Rounded(survey, kept | advised)).run()
    files = {node.span.file for node in nodes.values() if node.span}
    sources = {file: source for file in files if (source := program.source(file))}
    return PrecisionReport(
        list(_rows(rounded, nodes)),
        labels=("original", form.name),
        sources=(sources, sources),
        notes=list(_notes(survey, rounded)),
        unchecked=[summary_of(program.table_ops)] if program.table_ops else [],
        dtype=form.name,
        problems=[replace(problem, origin=nodes[problem.node]) for problem in problems],
        keep=tuple(name for name in nodes if name in kept or name in advised),
        output_error=_output_error(rounded),
        output_error_with_keep=_output_error(mended),
    )


def _program(
    subject: Any, fetches: Any, feed_dict: Any, step: int | None, loop: int | None
) -> Program:
    if isinstance(subject, Run):
        if fetches is not None or feed_dict is not None:
            raise InputError("A Run has its own fetches and feeds. Choose among them with step=.")
        return program_of(subject, step, loop)
    if not isinstance(subject, Graph | Session):
        raise InputError(
            f"check_precision takes a Graph, a Session or a Run, not a {type(subject).__name__}. "
            "nbdebug.load_graph(path) reads a model from a file."
        )
    if step is not None or loop is not None:
        raise InputError("step and loop choose a part of a Run. A graph takes fetches and feeds.")
    session = subject if isinstance(subject, Session) else Session(subject)
    fetches = session._declared_outputs() if fetches is None else fetches
    targets = [session.graph.as_graph_element(leaf) for leaf in nests.flatten(fetches)]
    feeds = session._convert_feeds(feed_dict)
    return Program(session, fetches, CallStart(session.graph, session._state, targets, feeds))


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
