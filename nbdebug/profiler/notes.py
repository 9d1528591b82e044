"""The lines under a Run's table: what the figures cover, and what they leave out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from nbdebug import ops
from nbdebug.analysis.networks import layer_of
from nbdebug.analysis.speed.flow import describe
from nbdebug.analysis.speed.units import spoken_bytes, spoken_nanos
from nbdebug.profiler.filters import account_test
from nbdebug.profiler.from_run import chosen_pass, steps_in
from nbdebug.profiler.lines import line_name
from nbdebug.profiler.model import Profile
from nbdebug.profiler.options import PASSES, SIZES, TIMES, Options
from nbdebug.profiler.table import COLUMN_INFO
from nbdebug.profiler.workers import ANY_WORKER, overlap_note
from nbdebug.run.lines import SEEN, Holding
from nbdebug.run.model import Node
from nbdebug.run.run import Run
from nbdebug.run.task_queries import task_loop

_OPS_ONLY = "Only array ops were timed. Record with -p to time every line."
_LEAST_PEAK_BYTES = 2_000_000
_MOST_NAMED = 3
_MOST_LISTED = 5
_MOST_UNCOUNTED = 12


def uncounted_ops(profile: Profile, options: Options) -> dict[str, int]:
    is_accounted = account_test(options)
    lacking = (node for node in profile.nodes if node.figures.uncounted)
    return dict(Counter(node.op for node in lacking if is_accounted(node.types)).most_common())


def uncounted_note(uncounted: dict[str, int]) -> str:
    names = [op if count == 1 else f"{op} ({count:,} nodes)" for op, count in uncounted.items()]
    if len(names) > _MOST_UNCOUNTED:
        names[_MOST_UNCOUNTED:] = [f"and {len(names) - _MOST_UNCOUNTED} more"]
    return f"Uncounted in float_ops, for want of a formula or of shapes: {', '.join(names)}."


def run_notes(run: Run, profile: Profile, options: Options) -> Iterator[str]:
    selected = set(options.columns)
    yield from _step_note(run, options)
    if options.command == "lines" or not selected.isdisjoint(TIMES):
        yield from _coverage_notes(run, options)
    if options.command == "lines":
        yield from memory_lines(run) if run.line_costs else ()
        return
    if sampled := sum(SEEN in node.attributes for node in run.nodes.values()):
        yield (
            f"{sampled:,} of the ops are tiny and ran very often, so most of their runs went "
            "unrecorded. Their sums are estimates, and a single step may lack them. "
            "--tap_all records every run."
        )
    if not selected.isdisjoint(TIMES) and (overlap := overlap_note(run)):
        yield overlap
    if run.workers and any("task:" in regex for regex in options.account_type_regexes):
        yield (
            f"An op's figures are summed over the workers, so its device is {ANY_WORKER}. "
            "The worker view can select one of them."
        )
    is_traced = any(node.totals.traced_bytes is not None for node in run.nodes.values())
    if is_traced and not selected.isdisjoint(TIMES):
        yield "Memory tracing slows small ops down. For times, record without --trace_memory."
    if not selected.isdisjoint(SIZES):
        yield from _memory_note(run, options, is_traced)
        yield from process_lines(run)
        yield from peak_lines(run)
    if "params" in selected and not any(node.figures.params for node in profile.nodes):
        yield (
            "Only a graph's variables and PyTorch's parameters count as parameters, "
            "and this run has none."
        )
    if options.command == "layer" and not any(map(layer_of, run.nodes.values())):
        yield "No PyTorch module was called in this run, so it has no layers."
    if not selected.isdisjoint((*TIMES, *PASSES)) and any(map(_is_queued, run.nodes.values())):
        yield "JAX and accelerators work in the background: a time may be only that of queueing."
    if "tensor_value" in selected:
        yield from _value_note(run, profile, options)


def _is_queued(node: Node) -> bool:
    framework = ops.framework_of(node)
    is_elsewhere = "cpu" not in node.device.lower() or "checked" in node.attributes
    return framework == "jax" or (framework == "torch" and is_elsewhere)


def _coverage_notes(run: Run, options: Options) -> Iterator[str]:
    if (costs := run.line_costs) is None:
        if run.outside_nanos and any(map(ops.is_captured, run.nodes.values())):
            yield _OPS_ONLY
    elif any(line.in_thread for line in costs.lines):
        yield (
            f"The cell takes {spoken_nanos(costs.nanos)}. "
            "Lines in other threads ran beside its own, so the rows add up to more."
        )
    elif options.command == "lines":
        yield f"The cell takes {spoken_nanos(costs.nanos)} when it is not being recorded."


def time_split_note(run: Run, is_mean: bool) -> str:
    whole = f"The cell takes {spoken_nanos(run.line_costs.nanos)}." if run.line_costs else _OPS_ONLY
    what = "are means per step" if is_mean else "cover the whole run"
    return f"The times above {what}. {whole} {overlap_note(run)}".rstrip()


def memory_lines(run: Run) -> Iterator[str]:
    """The process's figures where there are any, and else those of the recorded arrays."""
    if run.line_costs is None or not run.line_costs.memory:
        yield from peak_lines(run)
    yield from process_lines(run)


def process_lines(run: Run) -> Iterator[str]:
    if (costs := run.line_costs) is None:
        return
    if costs.peak_bytes >= _LEAST_PEAK_BYTES:
        where = f", in {line_name(costs.peak_stack[-1], run.sources)}" if costs.peak_stack else ""
        largest = [
            f"{tensor.node.name} ({spoken_bytes(nbytes)})"
            for tensor, nbytes in run.peak.tensors[:_MOST_NAMED]
            if nbytes >= costs.peak_bytes / 20
        ]
        alive = f" The largest arrays alive at once: {', '.join(largest)}." if largest else ""
        yield f"Peak memory: {spoken_bytes(costs.peak_bytes)} above the start{where}.{alive}"
    if held := [each for each in costs.holdings if each.nbytes >= _LEAST_PEAK_BYTES]:
        more = f", and {len(held) - _MOST_LISTED} more" if held[_MOST_LISTED:] else ""
        yield f"Left alive: {', '.join(map(_held, held[:_MOST_LISTED]))}{more}."


def _held(holding: Holding) -> str:
    name, nbytes, visible = holding
    view = f", through a view of {spoken_bytes(visible)}" if 2 * visible < nbytes else ""
    return f"{name} ({spoken_bytes(nbytes)}{view})"


def peak_lines(run: Run) -> Iterator[str]:
    peak = run.peak
    if not peak.nbytes:
        return
    scope = ", without the workers'" if run.workers else ""
    yield f"Peak of the recorded arrays{scope}: {spoken_bytes(peak.nbytes)} alive at once."
    for tensor, nbytes in peak.tensors[:_MOST_LISTED]:
        name = f"{tensor.name}[{tensor.index}]"
        yield f"  {spoken_bytes(nbytes):>10}  {name}  {describe(tensor.layout)}"
    rest = peak.nbytes - sum(nbytes for _, nbytes in peak.tensors[:_MOST_LISTED])
    if peak.tensors and rest > 0:
        yield f"  {spoken_bytes(rest):>10}  the rest"


def _step_note(run: Run, options: Options) -> Iterator[str]:
    if chosen := chosen_pass(run, options):
        yield f"Step {chosen.number} of `{chosen.loop.header}`. Only array ops are timed by step."
    elif options.step != "all" and steps_in(run) > 1:
        unit = "steps or tasks" if task_loop(run) else "steps"
        yield (
            f"Each figure is a mean over the {unit} in which its node ran. -step all sums the run."
        )


def _memory_note(run: Run, options: Options, is_traced: bool) -> Iterator[str]:
    columns = [name for name in SIZES if name in options.select and name != "output_bytes"]
    headings = ", ".join(COLUMN_INFO[name].heading for name in columns)
    if columns and is_traced:
        yield f"{headings}: traced inside each op by tracemalloc."
    elif columns and run.line_costs:
        yield f"{headings}: ops' outputs, and whatever more a line added to the process."
    elif columns:
        yield f"{headings}: estimates from outputs. --trace_memory measures inside each op."


def _value_note(run: Run, profile: Profile, options: Options) -> Iterator[str]:
    if options.command in ("op", "code", "layer"):
        yield "Values are shown in the scope and graph views only."
    elif not any(node.kept_tensors for node in profile.nodes):
        why = ": -p records times, not values" if run.mode == "profile" else ""
        yield f"No values were kept{why}."
