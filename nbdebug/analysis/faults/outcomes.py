"""One place where a NaN or an Inf ends up, with all that an exemption may ask about it."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np

from nbdebug import ops
from nbdebug.analysis.faults.facts import Fact
from nbdebug.analysis.faults.fates import HARMLESS, End, Fate, Paths, Spread
from nbdebug.analysis.faults.origins import COMPUTED, Origin, Way
from nbdebug.analysis.faults.trials import has_good_trial, is_test_of_trials
from nbdebug.run.health import count_of
from nbdebug.run.model import Node

_MOST_HALVINGS = 20
_HUGE = 1e30
_MANY_TIMES = 8
_ROUNDING = 1e-5
_PARTIAL = ops.family("Log Log1p Sqrt Pow Acos Asin")  # undefined for some ordinary numbers


class Role(Enum):
    """What a bad value is to the program."""

    COMPUTED = auto()  # a recorded op made it
    MARKER = auto()  # an inf that was written or arrived: a mask, a bound or a start value
    GAP = auto()  # a NaN that was written, or that arrived and that the program knows of
    STRAY = auto()  # a NaN that arrived, and that nothing deals with
    BLANK = auto()  # whatever `np.empty` held


@dataclass(eq=False)
class Journey:
    """A bad value's origin and all of its ends."""

    paths: Paths
    origin: Origin
    spread: Spread

    @cached_property
    def uses(self) -> list[End]:
        """The ends that show what the program means. Looking at a value excuses nothing."""
        used = [end for end in self.spread.ends if not end.is_glance]
        return used or ([] if self.origin.way in COMPUTED else self.spread.ends)

    @cached_property
    def fates(self) -> set[Fate]:
        return {end.fate for end in self.uses}

    @cached_property
    def dropping(self) -> set[Node]:
        return {e.execution.node for e in self.spread.having(*HARMLESS, Fate.SLICED)}

    @cached_property
    def role(self) -> Role:
        way = self.origin.way
        if way in COMPUTED or way is Way.UNINITIALIZED:
            return Role.COMPUTED if way in COMPUTED else Role.BLANK
        if self.origin.kind == "inf":
            return Role.MARKER
        if any(node.op_type == "ApplyGradient" for node in self.spread.carriers):
            return Role.STRAY  # whatever it marked, it is in the weights now
        is_known = not self.fates.isdisjoint(
            {Fate.HANDLED, Fate.TESTED, Fate.DISCARDED, Fate.SKIPPED}
        )
        earlier = self.origin.lineage.inherited.get(self.origin.execution.id, {}).get("accounts")
        was_harmless = earlier and all(each["finding"]["severity"] == "note" for each in earlier)
        # Iterating over a table gives Python numbers, which have no edge to it.
        is_known = is_known or (way is Way.PYTHON and bool(self.origin.lineage.table_events))
        return Role.GAP if way in (Way.WRITTEN, Way.GAP) or is_known or was_harmless else Role.STRAY

    @cached_property
    def is_scaled_overflow(self) -> bool:
        """Whether it is in gradients that were scaled up, soon ceases, and spoils no update."""
        origin, nodes = self.origin, self.origin.lineage.run.nodes.values()
        is_gradients = ops.is_backward(origin.node) or origin.node.op_type == "Changed"
        if not (is_gradients or ops.is_a(origin.node, "reads_gradients", "scales_loss")):
            return False
        scalings = [node for node in nodes if ops.is_a(node, "scales_loss")]
        if not scalings or any(
            node.totals.bad for node in nodes if node.op_type == "ApplyGradient"
        ):
            return False
        is_singular = origin.slope and origin.slope.singularity()
        if origin.way is Way.POLE or origin.is_from_pole or is_singular:
            return False
        # The scale is halved after each overflow, so one that outlasts that has another cause.
        return origin.node.totals.bad <= _MOST_HALVINGS + origin.node.totals.count // 10

    @cached_property
    def is_rejected(self) -> bool:
        """Whether the program tests for the value, and the op gives good results afterwards."""
        lineage = self.origin.lineage
        handlers = [end.execution.node for end in self.uses if end.fate is Fate.HANDLED]
        if Fate.BECAME_NAN in self.fates:  # the test may meet only that NaN
            handlers += [
                node
                for node in lineage.downstream(self.origin.node)
                if ops.operation(node) in ("IsNan", "IsFinite")
                and not lineage.is_glance(node)
                and self.paths.recovers(node, "nan")
            ]
        if not any(ops.is_a(node, "finite_test") for node in handlers):
            return False
        if any(is_test_of_trials(lineage, node) for node in handlers):
            return True
        last = lineage.last(self.origin.node)
        return last is not None and not any(tensor.layout.is_bad for tensor in last.outputs)


@dataclass(eq=False)
class Outcome(Fact):
    journey: Journey
    end: End

    @property
    def origin(self) -> Origin:
        return self.journey.origin

    @property
    def is_handled(self) -> bool:
        return Fate.HANDLED in self.journey.fates

    @property
    def is_used_well(self) -> bool:
        return not self.journey.fates.isdisjoint(HARMLESS)

    @property
    def is_mixed(self) -> bool:
        return self.end.mixer is not None

    @property
    def is_pole(self) -> bool:
        return self.origin.way is Way.POLE

    @property
    def is_overflow(self) -> bool:
        """Whether it is one, or is made of an inf."""
        has_inf = any(tensor.layout.has_inf for tensor in self.origin.execution.inputs)
        return self.origin.way is Way.OVERFLOW or (has_inf and not self.is_pole)

    @property
    def is_total(self) -> bool:
        """Whether other elements' results went with it. A maximum of -inf is one path's score."""
        mixer = self.end.mixer
        health = mixer.outputs[0].health if mixer and mixer.outputs else None
        if mixer is None or health is None:
            return mixer is not None
        beaten = {"Max": health.pos_inf, "Min": health.neg_inf}.get(ops.operation(mixer.node), 1)
        return bool(beaten or health.nan)

    @property
    def is_all_nan(self) -> bool:
        outputs = (self.end.mixer or self.execution).outputs
        return any(count_of(tensor.health, "nan") == tensor.size for tensor in outputs)

    @property
    def is_decisive(self) -> bool:
        """Whether the value decides the op's answer, as NaN wins an `argmax`."""
        op = ops.operation(self.node)
        is_sure = op == "Cast" or (op in ("ArgMax", "ArgMin") and self.origin.kind == "nan")
        return self.end.fate is Fate.HIDDEN and is_sure

    @property
    def has_spoiled_all(self) -> bool:
        """Whether a few bad elements have filled an operand whose op never gave a clean one."""
        origin, carriers = self.origin, self.journey.spread.carriers
        is_few = origin.count < origin.tensor.size or ops.is_store(origin.node)
        return (is_few and self.is_mixed) and any(
            count_of(tensor.health, origin.kind) == tensor.size
            and tensor.node in carriers
            and tensor.node.totals.bad == tensor.node.totals.count
            for tensor in self.execution.inputs
        )

    @property
    def has_spoiled_most(self) -> bool:
        """Whether a few computed NaNs, unforeseen, ran on through an array, as in a `cumsum`."""
        origin, carriers = self.origin, self.journey.spread.carriers
        if origin.way not in COMPUTED or origin.is_expected:
            return False
        return (
            any(
                tensor.size == origin.tensor.size
                and tensor.node in carriers
                and 2 * count_of(tensor.health, "nan") >= tensor.size
                and count_of(tensor.health, "nan") >= 2 * count_of(origin.tensor.health, "nan")
                and tensor.node.totals.bad == tensor.node.totals.count
                for tensor in self.execution.inputs
            )
            and not self._has_other_nans
        )

    @property
    def has_spoiled_a_column(self) -> bool:
        """Whether a few NaNs have filled an operand all along its longest axis."""
        if not self.is_mixed or self.origin.kind != "nan":
            return False
        return not self._has_other_nans and any(
            count_of(tensor.health, "nan") >= _MANY_TIMES * self.origin.count
            and tensor.value is not None
            and np.isnan(tensor.value).all(int(np.argmax(tensor.shape))).any()
            for tensor in self.execution.inputs
        )

    @property
    def _has_other_nans(self) -> bool:
        """Whether NaNs of another origin may have joined these on the way."""
        carriers = self.journey.spread.carriers
        sources = (each for node in (*carriers, self.node) for each in self.lineage.producers(node))
        return any(each.totals.bad and each not in carriers for each in sources)

    def is_handled_too_late(self) -> bool:
        """A test of one total is how a program asks whether there is any NaN."""
        has_list = any(type(each) in (list, tuple) for each in self.execution.arguments[:1])
        if has_list or not all(tensor.layout.has_nan for tensor in self.execution.inputs):
            return False  # it is one operand among others
        is_test = ops.is_a(self.node, "finite_test")
        if is_test and not any(tensor.shape for tensor in self.execution.inputs):
            return False
        is_using = not is_test or any(
            ops.is_a(node, "selection", "choice", "store")
            for node in self.journey.paths.choosers(self.node)
        )
        is_late = self.has_spoiled_all or self.has_spoiled_most
        return self.origin.kind == "nan" and is_using and is_late

    def is_lost_among_gaps(self) -> bool:
        """Whether it is out of a function's domain, and what handles it has real gaps to handle."""
        origin = self.origin
        if origin.kind != "nan" or origin.is_expected or origin.op not in _PARTIAL:
            return False
        later = self.journey.spread.carriers.keys() - {origin.node}
        if any(ops.is_a(n, "choice") or (len(n.inputs) > 1 and ops.is_store(n)) for n in later):
            return False  # it may have been replaced, where the gaps were not
        return any(tensor.layout.has_nan for tensor in origin.execution.inputs)

    def is_skipped_for_rounding(self) -> bool:
        """`arccos(1.0000001)` stands for an angle of zero, which nobody means to leave out."""
        values = [element.value for element in self.origin.elements]
        is_angle = self.origin.op in ("Acos", "Asin") and values and values[0] is not None
        is_skipped = ops.is_a(self.node, "skips_nan") and not self.origin.is_expected
        return bool(is_angle and is_skipped and abs(values[0]) - 1 < _ROUNDING)

    def is_finite_in_truth(self) -> bool:
        """Whether it is a ratio of overflows that becomes 0, or a sum with `0 * log(0)` in it."""
        origin = self.origin
        if not origin.infs or origin.kind != "nan":
            return False
        if all(inf.way is Way.OVERFLOW and not inf.is_expected for inf in origin.infs):
            is_zeroed = ops.operation(self.node) == "nan_to_num" and "nan" not in self.node.keywords
            return origin.op == "RealDiv" and is_zeroed
        is_term = origin.op == "Mul" and all(inf.op == "Log" for inf in origin.infs)
        return is_term and self.is_mixed

    def is_only_a_probe(self) -> bool:
        """As the sum in `np.isnan(x.sum())` is, if the program goes on to deal with `x`."""
        tests = (end.execution.node for end in self.journey.spread.having(Fate.TESTED))
        is_probe = any(self.journey.paths.is_made_to_be_tested(self.node, test) for test in tests)
        return is_probe and self.is_used_well

    def is_put_in_record(self) -> bool:
        return any(tensor.dtype == "structured" for tensor in self.execution.outputs)

    def is_made_huge(self) -> bool:
        """Whether `nan_to_num` has put the largest float for a quotient, and that has an effect."""
        is_default = len(self.execution.arguments) - len(self.node.keywords) < 4 and (
            {"posinf", "neginf", "**"}.isdisjoint(self.node.keywords)
        )
        if not (ops.operation(self.node) == "nan_to_num" and is_default):
            return False
        if not (self.is_pole and ops.is_a(self.origin.node, "division")):
            return False
        readers = self.lineage.consumers.get(self.node, [])
        lasts = filter(None, map(self.lineage.last, readers))
        return any(
            (tensor.norm or 0) > _HUGE and not ops.is_a(tensor.node, "move")
            for last in lasts
            for tensor in last.outputs
        )

    def is_left_in_table(self) -> bool:
        return self.end.is_in_table and not self.is_mixed and self.end.fate is not Fate.RAISED

    def is_beside_mended_infs(self) -> bool:
        origin = self.origin
        if not (origin.kind == "nan" and origin.cause and origin.tensor.layout.has_inf):
            return False
        ends = self.journey.paths.spread(replace(origin, kind="inf")).having(Fate.HANDLED)
        return self.is_left_in_table() and any(not end.is_glance for end in ends)

    def has_decided_a_total(self) -> bool:
        """As one zero does a geometric mean. Where only some totals are inf, that may be meant."""
        origin, mixer = self.origin, self.end.mixer
        is_exact = origin.way in (Way.POLE, Way.LOADED) and not origin.is_expected
        is_summed = mixer is not None and ops.operation(mixer.node) in ("Sum", "Mean")
        return is_exact and is_summed and self.has_spoiled_all

    def is_compared_as_array(self) -> bool:
        """Whether gaps that a table's op made have left the table, to count as False."""
        is_made = self.origin.way is Way.GAP and self.origin.cause["why"] != "data"
        is_array = any(tensor.shape for tensor in self.execution.outputs)
        return is_made and is_array and self.end.fate is Fate.COMPARED and not self.is_handled

    def is_only_looked_at(self) -> bool:
        """Its uses are judged for themselves. A look that shows a wrong total needs more."""
        uses = [end for end in self.journey.spread.ends if not end.is_glance]
        if not self.end.is_glance or not uses:
            return False
        mixer = self.end.mixer
        is_own_total = mixer is not None and mixer.node in self.journey.spread.glances
        if not (is_own_total or self.end.fate is Fate.HIDDEN):
            return True
        if self.origin.kind == "inf":
            return self.is_used_well
        return any(
            end.fate in (Fate.HANDLED, Fate.DISCARDED)
            and end.execution.id > self.execution.id
            and not ops.is_a(end.execution.node, "skips_nan")
            for end in uses
        )

    def is_guard(self) -> bool:
        """Whether a comparison makes the mask that then drops the value, and not everything."""
        is_everywhere = any(
            count_of(tensor.health, "nan") == tensor.size > self.origin.count
            for tensor in self.execution.inputs
        )
        # `x < x.max()` may be meant to drop an inf, but no threshold is meant to be NaN.
        is_extreme = self.end.mixer is not None and ops.is_a(self.end.mixer.node, "extreme")
        is_meant = is_extreme and self.origin.kind == "inf"
        is_everywhere = is_everywhere or (self.has_spoiled_all and not is_meant)
        is_everywhere = is_everywhere or self.has_spoiled_a_column
        choosers = self.journey.paths.choosers(self.node)
        return not (is_everywhere or self.journey.dropping.isdisjoint(choosers))

    def is_sliced_at_once(self) -> bool:
        origin = self.origin
        is_meant = self.is_pole or origin.is_expected or self.is_used_well
        return is_meant or self.lineage.is_same_statement(origin.node, self.node)

    def is_ordered(self) -> bool:
        return self.origin.kind == "inf" and self.origin.op in ops.EXPONENTIALS | {"Log"}

    def is_start(self) -> bool:
        origin = self.origin
        is_of_markers = bool(origin.infs) and all(inf.way is Way.WRITTEN for inf in origin.infs)
        return is_of_markers and not origin.execution.index and not origin.tensor.shape

    def is_foreseen(self) -> bool:
        return not self.is_mixed and (self.origin.is_expected or self.is_handled)

    def is_left_to_escape(self) -> bool:
        is_sorted = self.is_used_well or Fate.COMPARED in self.journey.fates
        last = self.lineage.last(self.origin.node)
        is_partial = last and any(t.health and 0 < t.health.bad < t.size for t in last.outputs)
        is_apart = (self.is_overflow or bool(is_partial)) and not self.is_mixed
        return is_sorted and self.origin.is_expected and is_apart

    def is_rejected(self) -> bool:
        """Not if it is tested for and then goes into a total of all the trials even so."""
        mixers = (
            execution
            for node, execution in self.journey.spread.carriers.items()
            if ops.is_a(node, "reduction") and node.totals.count == 1
        )
        last = self.lineage.last(self.origin.node)
        is_pooled = last and any(last.id < each.id <= self.execution.id for each in mixers)
        return self.journey.is_rejected and not (is_pooled and self.end.fate is not Fate.FED_BACK)

    def is_failed_trial(self) -> bool:
        """Whether one run of several diverged, and the program leaves its result out."""
        origin, lineage = self.origin, self.lineage
        is_runaway = self.is_overflow or origin.has_huge_operand
        is_dealt_with = self.is_handled or Fate.BECAME_NAN in self.journey.fates
        if not (is_runaway and is_dealt_with) or origin.is_from_pole:
            return False
        return has_good_trial(lineage, origin.node)

    def is_refused_step(self) -> bool:
        """As in a line search, where a NaN fails the test and a shorter step is tried."""
        statement, last = self.lineage.statement(self.node), self.lineage.last(self.node)
        is_over = last is not None and not any(tensor.layout.is_bad for tensor in last.inputs)
        return bool(self.origin.is_expected and statement and statement.retries and is_over)

    def is_branched_on(self) -> bool:
        """Whether an `if` or a `while` tests this very value. A diverged array is a fault."""
        lineage = self.lineage
        if not self.is_overflow or self.origin.is_from_pole or lineage.run.failure:
            return False
        if self.origin.tensor.shape and lineage.on_cycles([*lineage.upstream(self.origin.node)]):
            return False
        tests = (end.execution.node for end in self.journey.uses)
        tested = {
            source
            for test in tests
            if ops.is_a(test, "finite_test")
            and (found := lineage.statement(test))
            and found.branches
            for source in lineage.producers(test)
        }
        return (self.node if self.end.fate is Fate.KEPT else self.origin.node) in tested

    def is_asked_if_escaped(self) -> bool:
        """Whether elements overflow each by itself, and only their size is then asked about."""
        ends = [end for end in self.journey.uses if end.fate not in HARMLESS]
        asked = [end.execution for end in ends if end.fate is Fate.COMPARED]
        is_by_size = all(any(ops.operation(t.node) == "Abs" for t in e.inputs) for e in asked)
        is_local = all(end.fate in (Fate.COMPARED, Fate.FED_BACK) and not end.mixer for end in ends)
        is_partial = all(t.health and t.health.bad < t.size for e in asked for t in e.inputs)
        return bool(asked) and is_by_size and self.is_overflow and is_local and is_partial

    def is_kept_knowingly(self) -> bool:
        is_meant = self.is_pole or ops.is_a(self.node, "plot")
        is_known = self.is_handled or (self.is_pole and self.is_used_well)
        return (is_known or (is_meant and self.origin.is_expected)) and not self.is_total

    def is_written_marker(self) -> bool:
        origin = self.origin
        is_added_up = self.end.mixer is origin.execution and self.is_total
        return origin.way is Way.WRITTEN and not (self.is_decisive or is_added_up)

    def is_idle_marker(self) -> bool:
        """One that came with the data, or out of Python's arithmetic, must be seen in use."""
        origin = self.origin
        is_first = not origin.execution.index  # or else the number has grown into it
        is_put = is_first and ops.is_a(origin.node, "blank", "choice", "store", "extreme")
        needs_use = origin.way is Way.LOADED or (origin.way is Way.PYTHON and not is_put)
        is_accounted_for = self.is_used_well or ops.is_a(origin.node, "bounds") or not needs_use
        return is_accounted_for and not (self.is_total or self.is_decisive)

    def is_only_loaded(self) -> bool:
        """Whether it came from a file, and the program has at most moved it about or shown it."""
        spread = self.journey.spread
        later = spread.carriers.keys() - spread.glances - {self.origin.node}
        is_untouched = all(ops.is_a(node, "move") for node in later) and not self.is_mixed
        return is_untouched and ops.is_a(self.origin.node, "reads_file")

    def is_from_gaps_in_dask(self) -> bool:
        """Whether one of Dask's own steps made it, as the mean of a column of gaps does."""
        node = self.origin.node
        is_dasks = "lazy" in node.attributes and node.callee.startswith("dask.")
        return is_dasks and any(each.totals.bad for each in self.lineage.upstream(node))

    def gives_finite_values(self) -> bool:
        """Or none, as `fit` gives."""
        is_bad = any(tensor.layout.is_bad for tensor in self.execution.outputs)
        return not (is_bad or self.lineage.has_raised(self.execution))

    def is_accepted_by_estimator(self) -> bool:
        is_estimator = ops.is_a(self.node, "checks_gaps") and self.gives_finite_values()
        return is_estimator and self.origin.kind == "nan"

    def is_taken_for_gap(self) -> bool:
        """A ratio of 0 / 0 in some rows is a feature that is missing there."""
        origin = self.origin
        is_meant = ops.is_a(origin.node, "division") and origin.count < origin.tensor.size
        return is_meant and self.is_accepted_by_estimator() and not self.is_mixed

    def is_in_library(self) -> bool:
        return bool(ops.library_of(self.node)) and not ops.is_a(self.node, "sink", "plot")


def when(
    roles: Collection[Role] = tuple(Role),
    fates: Collection[Fate] = tuple(Fate),
    test: Callable[[Outcome], object] = bool,
) -> Callable[[Outcome], object]:
    """The test of an exemption that is for some roles and fates only."""
    return lambda it: it.journey.role in roles and it.end.fate in fates and test(it)
