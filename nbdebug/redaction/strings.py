"""Which of the strings that ops were given are needed, and what stands for the others."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from nbdebug.redaction.vocabulary import (
    ARRAY_LIBRARIES,
    NAMING_ATTRIBUTES,
    OPTIONS,
    is_option,
)
from nbdebug.run.model import Execution, Node, Opaque
from nbdebug.run.run import Run
from nbdebug.run.withheld import STAND_IN

TEXT_DTYPES = ("string", "object")
_SUBSCRIPTS = re.compile(r"[a-zA-Z.,>\- ]*")
_JOINING = re.compile(r"-?\d(?:, ?-?\d){0,2}")  # np.r_["0,2", ...]
_DESCRIPTION = re.compile(r"<\S+ \([\d, ]*\)>")  # of an attribute that is a large array
_COUNTER = re.compile(r"_\d+$")


class Strings:
    def __init__(self, run: Run) -> None:
        names = {part for name in (*run.nodes, *run.aliases) for part in re.split("[/.]", name)}
        self.names = names | {_COUNTER.sub("", name) for name in names}
        self.needed: set[str | bytes] = set()
        self._stand_ins: dict[str | bytes, str] = {}
        for tensor in run.all_tensors:
            if tensor.layout.dtype == "structured" and tensor.value is not None:
                self.needed.update(strings_in(tensor.value.dtype.descr))
            if table := tensor.table:  # its labels are saved anyway
                self.needed.update(
                    table.places, strings_in([(a.name, a.level_names) for a in table.axes])
                )
        self._elements: dict[int, set[Any]] = {}
        # Those that compare strings with data, where a stand-in would give a wrong replay.
        self._on_text = {
            node
            for node in run.nodes.values()
            if any(layout.dtype in TEXT_DTYPES for s in node.signatures for layout in s.inputs)
        }

    def withheld(self) -> set[str | bytes]:
        return self._stand_ins.keys() - self.needed

    def keeps_literal(self, text: str, is_key: bool) -> bool:
        is_name = is_key and text in self.names
        return is_name or text in self.needed or text.lower() in OPTIONS or not text.strip()

    def note_needs(self, execution: Execution) -> None:
        """Note the strings that the Run holds anyway, as a field's name or a tensor's element."""
        node = execution.node
        if not node.callee.startswith(ARRAY_LIBRARIES):
            return
        given, inputs = set(strings_in(execution.arguments)) - self.needed, execution.inputs
        if not given:
            return
        is_read = node.callee == "operator.getitem" and execution.outputs
        if is_read and inputs and inputs[0].dtype == "structured":
            self.needed |= given
        for tensor in (*inputs, *execution.outputs):
            if tensor.dtype == "string" and (value := tensor.value) is not None:
                if id(value) not in self._elements:
                    self._elements[id(value)] = set(value.ravel().tolist())
                self.needed |= given & self._elements[id(value)]

    def argument(self, node: Node, text: str | bytes) -> Any:
        if node.callee.startswith(ARRAY_LIBRARIES):
            if text in self.needed:
                return text
            if isinstance(text, str) and self._is_option_of(node, text):
                self.needed.add(text)
                return text
            if (
                node.callee.startswith("operator.")
                and node not in self._on_text
                and text in self.names
            ):
                return text
        stand_in = self._stand_in(text)
        return Opaque(type(text).__name__) if node in self._on_text else stand_in

    def attribute(self, name: str, text: str | bytes) -> str | bytes:
        if isinstance(text, str) and (name in NAMING_ATTRIBUTES or is_option(text)):
            if name != "variable":
                self.needed.add(text)
            return text
        return text if _DESCRIPTION.fullmatch(str(text)) else self._stand_in(text)

    def _is_option_of(self, node: Node, text: str) -> bool:
        if node.callee.startswith("numpy.einsum"):
            ranks = {len(layout.shape) for s in node.signatures for layout in s.inputs}
            if _SUBSCRIPTS.fullmatch(text) and (
                re.search(r",|->|\.{3}", text) or len(text) in ranks
            ):
                return True
        if node.callee == "operator.getitem" and _JOINING.fullmatch(text):
            return True
        return is_option(text)

    def _stand_in(self, text: str | bytes) -> str | bytes:
        """Equal strings get equal stand-ins, since a finding may rest on an unchanged argument."""
        if not text or STAND_IN.fullmatch(str(text)):
            return text
        return self._stand_ins.setdefault(text, f"<withheld {len(self._stand_ins) + 1}>")


def strings_in(value: Any) -> Iterator[str | bytes]:
    if isinstance(value, str | bytes):
        yield value
    elif isinstance(value, tuple | list) and not hasattr(value, "_fields"):
        for item in value:
            yield from strings_in(item)
    elif isinstance(value, dict):
        yield from strings_in(list(value.values()))
    elif isinstance(value, np.dtype) and value.names:
        yield from value.names
