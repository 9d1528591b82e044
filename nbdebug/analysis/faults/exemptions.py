"""Every exemption. One lowers a fact's severity and says why; none deletes a fact.

Of those that hold, the mildest wins, and of equally mild ones the first. In the reasons for a NaN
or an Inf, `{op}` is the op at which it ends up, with its line.
"""

from __future__ import annotations

from nbdebug import ops
from nbdebug.analysis.faults.broadcasting import AllPairs, MisplacedTotals
from nbdebug.analysis.faults.facts import Exemption, Fact, Test
from nbdebug.analysis.faults.fates import Fate
from nbdebug.analysis.faults.finite.cancellation import Cancellation
from nbdebug.analysis.faults.finite.digits import Accumulation, IllConditioned
from nbdebug.analysis.faults.finite.lost_data import Imaginary, Repeated, UnwrittenRead
from nbdebug.analysis.faults.finite.not_found import NotFound
from nbdebug.analysis.faults.finite.solvers import Unconverged
from nbdebug.analysis.faults.gaps import Gap
from nbdebug.analysis.faults.indexing import OutOfBounds
from nbdebug.analysis.faults.integers import Truncation, Wrap
from nbdebug.analysis.faults.magnitudes import Growth
from nbdebug.analysis.faults.origins import Way
from nbdebug.analysis.faults.outcomes import Outcome, Role, when
from nbdebug.analysis.faults.promotion import Promotion
from nbdebug.analysis.faults.rows import Duplication, Loss
from nbdebug.analysis.faults.second_names import Alias
from nbdebug.analysis.faults.training import DoubleSoftmax, StaleGradients, Untrained
from nbdebug.analysis.findings import SEVERITIES, Severity

_ANY = tuple(Role)
_COMPUTED, _MARKER, _GAP, _BLANK = [Role.COMPUTED], [Role.MARKER], [Role.GAP], [Role.BLANK]
_GIVEN = Role.MARKER, Role.GAP, Role.STRAY
_COMPARED, _SLICED, _HIDDEN = [Fate.COMPARED], [Fate.SLICED], [Fate.HIDDEN]
_HANDLED, _FED_BACK, _IN_SIGHT = [Fate.HANDLED], [Fate.FED_BACK], [Fate.KEPT, Fate.SHOWN]
_IF_ENOUGH = "That is right only if so few digits are enough."
_IF_ALL_PAIRS = "That is right only if a table of all pairs was meant."

# fmt: off
# When the handling of a NaN or an Inf only lowers it to a warning.
_DOUBTS: list[tuple[str, Test, str]] = [
    ("handled_late", Outcome.is_handled_too_late,
     "It reaches {op} only after it has spread, so good values are lost with it."),
    ("made_huge", Outcome.is_made_huge,
     "{op} makes it the largest float, not zero, unless it is given `posinf` and `neginf`."),
    ("among_gaps", Outcome.is_lost_among_gaps,
     "{op} takes it for one of the gaps that the data already had."),
    ("skipped_for_rounding", Outcome.is_skipped_for_rounding,
     "{op} leaves it out, though only rounding put it out of range."),
    ("finite_in_truth", Outcome.is_finite_in_truth,
     "{op} takes it for missing, though its true value is an ordinary number."),
]


def _is_beyond_doubt(outcome: Outcome) -> bool:
    return not any(test(outcome) for _, test, _ in _DOUBTS)


# The name, the severity that it lowers to, when it holds, and why.
_TABLE: dict[type[Fact], list[tuple[str, Severity, Test, str]]] = {
    Outcome: [
        ("loss_scaling", "note", lambda it: it.journey.is_scaled_overflow,
         "The loss is scaled up on purpose, and the scaler skips a step that overflows."),
        ("handled", "note", when(_ANY, _HANDLED, _is_beyond_doubt),
         "{op} deals with it."),
        *((name, "warning", when(_ANY, _HANDLED, test), why) for name, test, why in _DOUBTS),
        ("in_record", "note", when(_ANY, [Fate.HIDDEN, Fate.DISCARDED], Outcome.is_put_in_record),
         "After {op} it is in a structured array, where it is not followed."),
        ("discarded", "note", when(_ANY, [Fate.DISCARDED]),
         "{op} discards it."),
        ("decides_a_total", "warning", when(_ANY, [Fate.ABSORBED], Outcome.has_decided_a_total),
         "It decides a whole total, so the result of {op} says nothing of the other elements."),
        ("absorbed", "note", when(_ANY, [Fate.ABSORBED], lambda it: not it.has_decided_a_total()),
         "{op} turns it into the right limit."),
        ("judged_as_nan", "note", when(_ANY, [Fate.BECAME_NAN]),
         "{op} turns it into NaN."),
        ("tested", "note", when(_ANY, [Fate.TESTED]),
         "{op} finds it."),
        ("probe", "note", when(_ANY, [Fate.KEPT], Outcome.is_only_a_probe),
         "{op} only serves to find it."),
        ("guard", "note", when(_ANY, _COMPARED, Outcome.is_guard),
         "{op} makes the mask that drops it."),
        ("only_gaps_in_chunk", "note", when(_COMPUTED, test=Outcome.is_from_gaps_in_dask),
         "It comes of gaps in the data, inside one of Dask's own steps."),
        ("only_looked_at", "note", Outcome.is_only_looked_at,
         "{op} only looks at it."),
        ("stays_in_table", "note", when(_GIVEN, test=Outcome.is_left_in_table),
         "It stays in tables, which allow for it."),
        ("mended_in_table", "note",
         when(_COMPUTED,
              test=lambda it: it.is_left_in_table() and it.is_handled and _is_beyond_doubt(it)),
         "The program fills, drops or tests for it."),
        ("beside_mended_infs", "note", when(_COMPUTED, test=Outcome.is_beside_mended_infs),
         "The program deals with the infs of the same division, and tables allow for gaps."),
        ("only_loaded", "note", when([Role.STRAY], _IN_SIGHT, Outcome.is_only_loaded),
         "It marks missing data in a file, and nothing has computed with it yet."),
        ("unread_blank", "note",
         when(_BLANK, [*_IN_SIGHT, *_SLICED, *_FED_BACK], lambda it: not it.is_mixed),
         "Nothing computes with it."),
        ("sliced_away", "note", when(_GIVEN, _SLICED),
         "{op} leaves it out."),
        ("sliced_at_once", "note", when(_COMPUTED, _SLICED, Outcome.is_sliced_at_once),
         "{op} leaves it out."),
        ("sliced_around", "warning", when(_COMPUTED, _SLICED),
         "{op} leaves it out, but the array still holds it."),
        ("ordered_inf", "note", when(_COMPUTED, _COMPARED, Outcome.is_ordered),
         "In {op} it compares as its true value would."),
        ("first_pass", "note", when(_COMPUTED, _COMPARED, Outcome.is_start),
         "It comes of a start value, and only makes {op} false in the first pass."),
        ("foreseen", "note", when(_COMPUTED, _COMPARED, Outcome.is_foreseen),
         "The program expects it, and {op} only compares it."),
        ("refused_step", "note", when(_COMPUTED, _COMPARED, Outcome.is_refused_step),
         "The program expects it, and tries again when {op} fails."),
        ("failed_trial", "note", when(_COMPUTED, _FED_BACK, Outcome.is_failed_trial),
         "It is in one trial of several, whose result the program leaves out."),
        ("pole_in_use", "note",
         when(_COMPUTED, _FED_BACK, lambda it: it.is_pole and it.is_used_well),
         "It is an exact infinity, which the loop goes on to use as one."),
        ("rejected", "note",
         when(_COMPUTED, _IN_SIGHT + _FED_BACK, Outcome.is_rejected),
         "The program tests for it, and goes on with good values."),
        ("overflow_foreseen", "note",
         when(_COMPUTED, [Fate.KEPT, *_FED_BACK], Outcome.is_branched_on),
         "The program branches on whether it overflowed, and makes no other use of it."),
        ("left_to_escape", "note", when(_COMPUTED, _FED_BACK, Outcome.is_left_to_escape),
         "With warnings off, some elements fail, and are sorted out after."),
        ("asked_if_escaped", "note",
         when(_COMPUTED, _COMPARED + _FED_BACK, Outcome.is_asked_if_escaped),
         "Some elements run to infinity, and the program only asks which stayed small."),
        ("kept_knowingly", "note", when(_COMPUTED, _IN_SIGHT, Outcome.is_kept_knowingly),
         "The program expects it, and no other element's result depends on it."),
        ("taken_for_gap", "note",
         when(_COMPUTED, [Fate.HIDDEN, Fate.SHOWN], Outcome.is_taken_for_gap),
         "{op} accepts it, which an estimator does only if it takes NaN for missing data."),
        ("given_to_estimator", "warning",
         when(_COMPUTED, [Fate.SHOWN], Outcome.is_accepted_by_estimator),
         "{op} takes it for missing data, which is right only if it is meant to be."),
        ("library_result", "warning",
         when(_COMPUTED, _HIDDEN, lambda it: it.is_in_library() and it.gives_finite_values()),
         "{op} takes it and returns finite values, which are right only if it handles gaps."),
        ("written_marker", "note", when(_MARKER, test=Outcome.is_written_marker),
         "It is written as a mask, a bound or a start value."),
        ("compared_marker", "note", when(_MARKER, _COMPARED),
         "{op} only compares it."),
        ("idle_marker", "note", when(_MARKER, test=Outcome.is_idle_marker),
         "It acts as a mask or a bound, and no other element's result depends on it."),
        ("unused_inf", "warning",
         when(_MARKER, _IN_SIGHT, lambda it: it.origin.way is Way.PYTHON and not it.is_total),
         "It is harmless only if it is meant as a mask or a bound."),
        ("given_to_library", "note",
         when(_GIVEN, [Fate.SHOWN], lambda it: it.is_in_library() and not it.is_mixed),
         "{op} accepts it."),
        ("gap_stays_a_gap", "note",
         when(_GAP, [*_IN_SIGHT, *_COMPARED, *_HIDDEN],
              lambda it: not (it.is_mixed or it.is_decisive or it.is_compared_as_array())),
         "It marks missing data, and no other element's result depends on it."),
        ("gap_in_state", "note",
         when(_GAP, _FED_BACK, lambda it: not (it.is_mixed or it.is_all_nan)),
         "It marks missing data, and stays in its place from pass to pass."),
        ("gap_compared", "warning",
         when(_GAP, _COMPARED, lambda it: it.is_compared_as_array() and not it.is_mixed),
         "{op} gives False for each gap."),
        ("gap_hidden", "warning", when(_GAP, _HIDDEN, lambda it: not it.is_decisive),
         "{op} hides it: the result is finite but cannot be trusted."),
        ("gap_spoils_a_part", "warning",
         when(_GAP, [*_IN_SIGHT, *_COMPARED, *_FED_BACK],
              lambda it: it.origin.way is Way.WRITTEN and not it.is_all_nan),
         "It marks missing data, and spoils only a part of the result."),
    ],
    Gap: [
        ("cause_unknown", "note", lambda it: it.why == "unknown",
         "They may be missing data."),
        ("small_groups", "note", lambda it: it.why == "too_little" and it.share < 1,
         "The rest have values."),
        ("part_of_other", "note", Gap.is_part_of_other,
         "It is a part of the other table, so the rest may be meant to stay empty."),
        ("few_failed", "note",
         lambda it: it.why in ("lookup", "coercion") and it.share <= 0.5
         and not (it.is_slip or it.is_ungrouped()),
         "That is right if they are meant to be missing."),
        ("mended", "note",
         lambda it: it.is_mended() and not it.is_slip and (it.share < 1 or it.why == "too_little"),
         "The program fills, drops or tests for them afterwards."),
        ("partly_missing", "warning",
         lambda it: it.share < 1 or it.why in ("coercion", "too_little") or it.is_mended(),
         "That is right only if they are meant to be missing."),
    ],
    Duplication: [
        ("with_itself", "note", Duplication.is_with_itself,
         "The table meets itself, so pairs are the point."),
        ("many_to_many", "note", Duplication.is_many_to_many,
         "Most keys repeat on both sides, so all pairs may be meant."),
        ("one_to_many", "note", Duplication.is_one_to_many,
         "That is right if a key may have several rows."),
        ("narrowed", "note", Duplication.is_narrowed,
         "The program picks among the pairs afterwards."),
    ],
    Loss: [
        ("gaps_dropped", "note", lambda it: it.is_asked_for and not it.is_empty,
         "The program asked for rows with gaps to go."),
        ("as_a_filter", "note", lambda it: not (it.is_most or it.is_slip or it.is_empty),
         "That is right if they were meant to be left out."),
        ("some_left", "warning",
         lambda it: it.is_asked_for or not (it.is_empty or (it.is_most and it.is_slip)),
         "That is right only if they were meant to be left out."),
    ],
    AllPairs: [
        ("meets_itself", "note", AllPairs.meets_itself,
         "The vector meets itself, so all pairs are the point."),
        ("used_as_matrix", "note", lambda it: not it.is_loss and it.is_used_as_matrix(),
         "The result is used as a matrix."),
        ("searched", "note", AllPairs.is_searched,
         "The result is searched row by row, as a table is."),
        ("clipped_or_scaled", "note", AllPairs.is_clipped_or_scaled,
         "Boxes are clipped, and points scaled, against each other in this way."),
        ("axis_added_on_the_spot", "note", AllPairs.is_axis_added_on_the_spot,
         "The same statement adds the axis."),
        ("outer_op", "note", AllPairs.is_plain_outer_op,
         "The program added the axis, and does not treat the result as errors."),
        ("axis_asked_for", "warning", lambda it: it.keeps_dims() or it.has_added_axis(),
         _IF_ALL_PAIRS),
        ("not_an_error", "warning", lambda it: not (it.is_averaged or it.is_error),
         _IF_ALL_PAIRS),
    ],
    MisplacedTotals: [
        ("symmetric", "note", MisplacedTotals.is_symmetric,
         "The array is symmetric, so either may have been meant."),
        ("on_both_sides", "note", MisplacedTotals.is_on_both_sides,
         "They are applied along their own axes too."),
    ],
    Wrap: [
        ("warning_off", "note", Wrap.is_silenced,
         "The program turned the overflow warning off."),
        ("bit_ops", "note", Wrap.is_among_bit_ops,
         "It is part of a calculation on bits, as in a hash or a random generator."),
        ("multiplied_word", "note", Wrap.is_multiplied_word,
         "It multiplies a word by a constant, as a hash or a random generator does."),
        ("rollover", "note", Wrap.is_short_step,
         "It gives the short step across the point where a counter rolled over."),
        ("chosen_from", "note", Wrap.is_chosen_from,
         "`where` chooses among the results."),
        ("read_as_signed", "note", Wrap.is_read_as_signed,
         "The result is read as signed, which undoes it."),
        ("wrapped_back", "note", Wrap.is_wrapped_back,
         "A later op wraps it back."),
        ("hash_type", "note", lambda it: it.dtype == "uint64" and it.is_too_large and it.is_modular,
         "uint64 is the type of hashes, and rarely of counts."),
        ("unsigned_word", "warning", lambda it: it.is_word and it.is_too_large,
         "That is right only if arithmetic modulo the word's size was meant."),
    ],
    Truncation: [
        ("positions", "note", Truncation.is_used_as_index,
         "They are positions, for which rounding down is the usual thing."),
        ("quantised", "note", Truncation.is_quantised,
         "Pixels and samples are quantised on purpose."),
        ("converted_in_place", "note", lambda it: ops.operation(it.source.node) == "view",
         "The program views the memory as integers in order to convert it."),
        ("chosen_dtype", "warning", Truncation.has_chosen_dtype,
         "The program chose that type, so it may be meant."),
    ],
    Alias: [
        ("own_slice", "note", lambda it: it.shown_by == "own slice",
         "The code that edits the slice also holds the array, so it is as likely meant as not."),
        ("may_be_shared", "warning", lambda it: it.shown_by != "values",
         "That is right only if they were meant to be shared."),
    ],
    Growth: [
        ("keeps_its_sign", "note", Growth.keeps_its_sign,
         "It keeps its sign, as a population or interest does."),
        ("looked_out_for", "note", Growth.is_looked_out_for,
         "It runs on to an overflow, which the program expects or tests for."),
        ("rescaled", "note", Growth.is_rescaled,
         "It is divided by its own size afterwards, so only its direction matters."),
        ("tabulated", "note", Growth.is_tabulated,
         "No pass feeds the next: it fills a table, such as one of powers."),
        ("transform", "note", Growth.is_transform,
         "It grows no more than a fast transform of its length does."),
        ("escaping", "note", Growth.is_escaping,
         "The program asks which elements ran away."),
        ("gathering", "note", Growth.is_gathering,
         "The array itself grows, and each element gathers more terms."),
        ("swinging", "note", Growth.has_come_back_before,
         "It has swung as high before, and come back."),
        ("factorial", "note", Growth.is_factorial,
         "A counter multiplies it, as in a factorial or a recurrence of polynomials."),
        ("shooting", "note", Growth.is_shot_again,
         "An outer iteration divides by where it ends and starts it again, as shooting does."),
        ("starts_afresh", "note", Growth.starts_afresh,
         "It starts afresh again and again, so it is the inputs that make it grow."),
    ],
    Untrained: [
        ("not_in_the_loss", "note", lambda it: it.why == "unused",
         "That is right if they are frozen, or serve another task."),
        ("partly_trained", "note",
         lambda it: it.why == "no_optimizer" and it.details["is_partly_trained"],
         "The optimizer has other parts of the model, so these may be meant to stay."),
        ("in_eval_mode", "note",
         lambda it: it.why in ("no_optimizer", "unregistered") and it.details["is_in_eval_mode"],
         "The module is in eval mode, so it may be meant to stay."),
        ("may_be_fixed", "warning", lambda it: it.why in ("no_optimizer", "detached", "no_step"),
         "That is right only if they are meant to stay as they are."),
    ],
    StaleGradients: [
        ("once", "note", lambda it: it.times == 1,
         "It happens only once."),
        ("never_applied", "note", lambda it: it.is_unused,
         "No optimizer and no recorded op uses these gradients."),
    ],
    DoubleSoftmax: [
        ("not_trained_on", "warning", DoubleSoftmax.is_only_shown,
         "It keeps their order, so it is harmless if only the greatest is wanted."),
    ],
    OutOfBounds: [
        ("mode_given", "note", OutOfBounds.has_mode,
         "The program says what becomes of them."),
        ("masked_after", "note", OutOfBounds.is_masked,
         "`where` chooses among the results."),
    ],
    Cancellation: [
        ("not_worked_out", "warning", lambda it: it.error is None,
         "The true value could not be worked out from what was kept."),
        ("a_digit_left", "warning", Cancellation.is_slight, _IF_ENOUGH),
    ],
    Accumulation: [
        ("digits_left", "warning", Accumulation.is_slight, _IF_ENOUGH),
    ],
    IllConditioned: [
        ("only_its_direction", "note", IllConditioned.is_rescaled,
         "It is divided by its own size afterwards, as in inverse iteration."),
        ("no_effect", "note", IllConditioned.is_harmless,
         "Another solution that is as good gives the same results."),
        ("a_digit_to_spare", "warning", IllConditioned.is_slight, _IF_ENOUGH),
    ],
    Imaginary: [
        ("cast", "warning", Imaginary.is_cast,
         "The program chose that type, so it may be meant."),
    ],
    Repeated: [
        ("counted_apart", "note", Repeated.is_counted_apart,
         "The program counts the repeats elsewhere, so once for each place may be meant."),
        ("only_a_mark", "note", Repeated.is_only_a_mark,
         "The program only asks which places were touched."),
    ],
    UnwrittenRead: [
        ("shown_whole", "note", UnwrittenRead.is_shown_whole,
         "The program only looks at what the memory held."),
        ("raw_memory", "note", UnwrittenRead.may_be_filled_unseen,
         "Its address is handed out, so other code may have filled it."),
        ("dropped", "note", UnwrittenRead.is_dropped,
         "What comes of them is left out afterwards."),
        ("only_shown", "warning", UnwrittenRead.is_only_shown,
         "They are only shown."),
    ],
    NotFound: [
        ("positions_tested", "note", NotFound.is_tested,
         "The program tests the positions too."),
        ("spare_place", "note", NotFound.has_spare_place,
         "The last place is kept for them."),
        ("may_wrap", "warning", lambda it: not it.is_from_search(),
         "That is right only if the last element is meant."),
    ],
    Unconverged: [
        ("flag_read", "note", Unconverged.is_flag_read,
         "The program looks at the flag."),
        ("close_enough", "note", lambda it: it.details["is_close"],
         "By that measure the answer is good all the same."),
        ("not_used_yet", "note", Unconverged.is_unused,
         "Nor does it use the answer."),
        ("resumed", "note", Unconverged.is_resumed,
         "A later call goes on from the answer."),
        ("one_of_many", "note", Unconverged.is_one_of_many,
         "It is one of several tries, of which the best is taken."),
    ],
    Promotion: [
        ("asked_for", "note", Promotion.was_asked_for,
         "The program asked for the wider type."),
        ("narrowed_again", "note", Promotion.is_undone,
         "The result is narrowed again."),
        ("cheap", "note", Promotion.is_cheap,
         "Little later work pays for it."),
    ],
}
# fmt: on
EXEMPTIONS = {kind: [Exemption(*row) for row in rows] for kind, rows in _TABLE.items()}


def excuse(fact: Fact) -> tuple[Severity, Exemption | None]:
    for severity in reversed(SEVERITIES):
        for exemption in EXEMPTIONS.get(type(fact), ()):
            if exemption.severity == severity and exemption.holds(fact):
                return severity, exemption
    return fact.worst, None
