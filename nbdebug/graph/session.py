"""A Session runs a graph and owns its variables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from nbdebug.graph import defaults, failures, nests
from nbdebug.graph.call_start import CallStart
from nbdebug.graph.dtypes import shape_fits, to_array
from nbdebug.graph.errors import GraphError, OpError
from nbdebug.graph.executor import execute
from nbdebug.graph.graph import Graph, Operation, Tensor, get_default_graph
from nbdebug.graph.plan import Plan, make_plan
from nbdebug.graph.reporting import ReportingInterpreter
from nbdebug.graph.state import DEAD, State, Storage
from nbdebug.run.errors import TensorLookupError
from nbdebug.sources.graph import begin_call

_MOST_PLANS = 128


class Session:
    """Runs a graph on NumPy. In a `with` block, it and its graph are the defaults."""

    def __init__(self, graph: Graph | None = None) -> None:
        if not isinstance(graph, Graph | None):
            raise GraphError(
                f"Session takes a Graph, not {type(graph).__name__}. "
                "nbdebug.load_graph(path) reads one from a file."
            )
        self.graph = graph or get_default_graph()
        self._state = State()
        self._plans: dict[tuple[Any, ...], Plan] = {}
        self._blocks: list[ExitStack] = []

    def run(
        self, fetches: Any = None, feed_dict: Mapping[Any, Any] | None = None, options: Any = None
    ) -> Any:
        """Compute tensors and run operations, given as objects or names, nested in any way.

        The result is nested likewise. Fetches of None mean the graph's declared outputs.
        """
        if fetches is None:
            fetches = self._declared_outputs()
        targets = [self.graph.as_graph_element(leaf) for leaf in nests.flatten(fetches)]
        values = self._execute(targets, self._convert_feeds(feed_dict), options)
        return nests.rebuild(fetches, map(fetched_value, targets, values))

    def _declared_outputs(self) -> list[Tensor]:
        if not self.graph.outputs:
            raise GraphError("This graph declares no outputs, so name the tensors to fetch.")
        return self.graph.outputs

    def _convert_feeds(self, feed_dict: Mapping[Any, Any] | None) -> dict[Tensor, Any]:
        if not isinstance(feed_dict, Mapping | None):
            raise GraphError(f"feed_dict maps tensors to values; got {type(feed_dict).__name__}.")
        feeds = {}
        for key, value in (feed_dict or {}).items():
            tensor = self._named(key) if isinstance(key, str) else self.graph.as_graph_element(key)
            if not isinstance(tensor, Tensor):
                raise GraphError(f"{tensor.name} is an operation. Feed one of its outputs.")
            if tensor in feeds:
                raise GraphError(f"{tensor.name} is fed twice, under different keys.")
            feeds[tensor] = convert_feed(tensor, value)
        return feeds

    def _named(self, feed_key: str) -> Tensor:
        try:
            return self.graph.get_tensor_by_name(feed_key)
        except TensorLookupError as error:
            raise TensorLookupError(f"{error}{failures.inputs_of(self.graph)}") from None

    def _execute(
        self,
        targets: Sequence[Tensor | Operation],
        supplied: Mapping[Tensor, Any],
        options: Any = None,
    ) -> list[Any]:
        """Raw values for the targets: Storage for a `_ref` tensor, DEAD on an untaken branch."""
        plan = self._plan(tuple(targets), tuple(supplied))
        feeds = list(supplied.values())
        fetch_names = [target.name for target in targets]
        call = begin_call(self.graph, fetch_names, [tensor.name for tensor in supplied], options)
        if call is None:
            with np.errstate(all="ignore"):
                return execute(plan, feeds)
        call.keep_start(lambda: CallStart(self.graph, self._state, targets, supplied))
        with call, np.errstate(all="ignore"):
            return ReportingInterpreter(plan, feeds, call).run()

    def _plan(self, targets: tuple[Tensor | Operation, ...], feeds: tuple[Tensor, ...]) -> Plan:
        plan = self._plans.get((targets, feeds))
        if plan is None:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.pop(next(iter(self._plans)), None)
            plan = self._plans[targets, feeds] = make_plan(targets, feeds, self._state)
        return plan

    @contextmanager
    def as_default(self) -> Iterator[Session]:
        with defaults.pushed(defaults.stacks.sessions, self):
            yield self

    def close(self) -> None:
        """Drop the cached plans. Variables stay, so that a later cell can still inspect them."""
        self._plans.clear()

    def __enter__(self) -> Session:
        block = ExitStack()
        block.enter_context(self.graph.as_default())
        block.enter_context(self.as_default())
        self._blocks.append(block)
        return self

    def __exit__(self, *_: object) -> None:
        self._blocks.pop().close()
        self.close()


class InteractiveSession(Session):
    """The default session, for `tensor.eval()` and `op.run()`, until it is closed."""

    def __init__(self, graph: Graph | None = None) -> None:
        super().__init__(graph)
        defaults.stacks.interactive = self

    def close(self) -> None:
        super().close()
        if defaults.stacks.interactive is self:
            defaults.stacks.interactive = None


def convert_feed(tensor: Tensor, value: Any) -> Any:
    """The value in the tensor's dtype, once it is known to fit the tensor's shape."""
    if tensor.dtype is None or not tensor.dtype.has_elements:
        return value
    try:
        array = to_array(value, tensor.dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise failures.bad_feed(tensor, str(error).rstrip(".")) from None
    if not shape_fits(array.shape, tensor.shape):
        raise failures.bad_feed(tensor, f"the value has shape {array.shape}")
    return array


def fetched_value(target: Tensor | Operation, value: Any) -> Any:
    """A raw value as users get it: a NumPy scalar, or an array that they may write to."""
    if isinstance(target, Operation):
        return None
    if value is DEAD:
        message = f"{target.name} has no value: it is on a branch that was not taken."
        raise OpError(message + failures.made_at(target.op), target.op.name)
    if type(value) is Storage:
        try:
            value = value.read()
        except ValueError as error:
            raise failures.kernel_failed(target.op, target.op.name, (), error) from None
    if not isinstance(value, np.ndarray):
        return value
    if value.ndim == 0 and value.dtype.kind != "O":
        return value[()]
    return value if value.flags.writeable else value.copy()
