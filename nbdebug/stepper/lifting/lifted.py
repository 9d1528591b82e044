"""A lifted step, and how the Run's names and values map onto its graph."""

from __future__ import annotations

from typing import Any

from nbdebug.graph.graph import Operation, Tensor
from nbdebug.recorder.injection import fitted
from nbdebug.run.errors import TensorLookupError
from nbdebug.run.lookup import find_output
from nbdebug.run.model import Node
from nbdebug.run.names import parse_tensor_name
from nbdebug.run.run import Run
from nbdebug.stepper.lifting.builder import GraphBuilder
from nbdebug.stepper.lifting.steps import Step, find_step
from nbdebug.stepper.lifting.tables import refusal, require_arrays, table_ops


class Lifted:
    """Nodes have the Run's names. Within the step a node's repeats are `name@1`, `name@2` and so
    on, and its value from before is `name@before`. Names of helper nodes begin with `_` and are
    in neither `executions` nor `inputs`.
    """

    def __init__(self, run: Run, step: Step) -> None:
        require_arrays(step.executions)
        self.table_ops = table_ops(step.executions)
        built = GraphBuilder(run, step)
        draft = built.draft
        self.graph = draft.graph
        self.loop, self.step = step.loop, step.number
        self.executions, self.inputs, self.writes = built.executions, built.inputs, built.writes()
        self._run, self._shown, self._recorded = run, draft.shown, draft.recorded
        self.fetches: list[Tensor | Operation] = [*draft.shown.values(), *draft.last_guard]

    def resolve(self, name: str) -> str:
        """The graph's name for a tensor as the Run names it. With no index, the step's first."""
        text = name.strip()
        own = text if ":" in text else f"{text}:0"
        if own in self._recorded and "@" in own:
            return own
        if text.endswith("]"):
            wanted = self._run.tensor(text)
            node = wanted.node
            found = [wanted] if wanted in self._shown else []
        else:
            node, slot = find_output(self._run, parse_tensor_name(own))
            found = [t for t in self._shown if t.node is node and t.slot == slot]
            found.sort(key=lambda tensor: self._shown[tensor].op.name in self.inputs)
        own_tensors = () if found else self._run.tensors_by_node.get(node.name, ())
        if table := next((tensor for tensor in own_tensors if tensor.layout.container), None):
            arrays = [(tensor, shown.op.name) for tensor, shown in self._shown.items()]
            raise TensorLookupError(refusal(text, table, arrays))
        if not found:
            part = "the replay" if self.step is None else f"step {self.step}"
            raise TensorLookupError(
                f"{text} is neither computed nor read in {part}.{self._others(node)}"
            )
        return self._shown[found[0]].name

    def _others(self, node: Node) -> str:
        """A hint that names the step's own values of a node, or of the variable that it starts."""
        names = [
            shown.op.name
            for tensor, shown in self._shown.items()
            if tensor.node is node or tensor.node.attributes.get("variable") == node.name
        ]
        return f" Did you mean {' or '.join(names[:3])}?" if names else ""

    def wrap(self, name: str, array: Any) -> Any:
        """A value to inject, with the type and memory order of the one that it replaces."""
        return fitted(self._recorded[name], array, name)


def lift(run: Run, step: int | None = None, loop: int | None = None) -> Lifted:
    """Lift a step of the loop at line `loop`, or the whole of a run that is not mainly a loop."""
    return Lifted(run, find_step(run, step, loop))
