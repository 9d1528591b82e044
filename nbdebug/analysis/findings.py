"""A finding: one thing that a Run shows, with where it happened and what to do about it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from nbdebug.run.source import Span

Severity: TypeAlias = Literal["fault", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("fault", "warning", "note")  # worst first
SPEED_KINDS = (
    *("memory", "slow_growth", "slow_matmul", "slow_loop"),
    *("slow_rows", "repeated_call", "needless_inverse"),
)
KINDS = (
    *("nan", "inf", "exception", "broadcast", "int_overflow", "truncation", "promotion"),
    *("aliasing", "dead_units", "exploding", "vanishing", *SPEED_KINDS),
    *("duplicated_rows", "dropped_rows", "untrained_parameters", "stale_gradients"),
    *("double_softmax", "out_of_bounds", "lost_write", "cancellation", "accumulation"),
    *("ill_conditioned", "discarded_imaginary", "repeated_index", "uninitialized"),
    *("negative_index", "not_converged", "wrong_gradient"),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    """`title` is the headline, `message` the reason with its figures, `remedy` the way out."""

    severity: Severity
    kind: str
    message: str
    title: str = ""
    remedy: str = ""
    tensor: str | None = None  # a debug tensor name: "softmax/e:0[10]"
    file: str | None = None
    line: int | None = None
    span: Span | None = None
    expression: str = ""
    loop: str | None = None  # the loop's header: "for epoch in range(40)"
    step: int | None = None
    count: int | None = None
    first_index: tuple[int, ...] | None = None
    operands: tuple[tuple[str, str], ...] = ()  # (label, text)
    # The numbers that the enclosing call was given, such as a solver's `t`.
    variables: dict[str, float] = field(default_factory=dict, hash=False)
    # For a table: the `columns` and the first few `rows` that it is about, as text.
    labels: dict[str, list[str]] = field(default_factory=dict, hash=False)
    phase: str = ""  # for PyTorch, JAX and graphs' gradients: "forward" or "backward"
    # If it happened in a task: "/job:worker/replica:0/task:1/device:CPU:0", and the task's key.
    device: str | None = None
    task: str | None = None
    exemption: str = ""  # the name of the one that lowered its severity
    evidence: dict[str, Any] = field(default_factory=dict, hash=False)  # JSON values
    causes: tuple[Finding, ...] = ()  # nearest first
    # For a value from an earlier cell: the tensors by which it came from there, in order.
    route: tuple[Finding, ...] = ()


def serious(findings: Iterable[Finding]) -> list[Finding]:
    """The faults and warnings. Advice on speed rests on timings, so it would come and go."""
    return [f for f in findings if f.severity != "note" and f.kind not in SPEED_KINDS]
