"""The program's variables in a Run. `w` may be one node before a loop and another inside it."""

from __future__ import annotations

import re
from collections import defaultdict

from nbdebug.run.model import Node
from nbdebug.run.run import Run

Output = tuple[Node, int]


def variable_name(code: str) -> str:
    """The Run's name for a place that the program assigns to: `p["W"]` is `p.W`."""
    return re.sub(r"""\[(["'])(\w+)\1\]""", r".\2", code)


def assignments(run: Run) -> dict[str, list[Output]]:
    """For each variable, such as `w` or `softmax/e`, the outputs that were assigned to it."""
    found: dict[str, list[Output]] = defaultdict(list)
    aliases: dict[str, list[tuple[str, int]]] = defaultdict(list)
    for alias, (name, slot) in run.aliases.items():
        aliases[name].append((alias, slot))
    for node in run.nodes.values():
        variable = node.attributes.get("variable", "")
        for name, slot in [(node.name, 0), *aliases[node.name]]:
            # A second assignment to `w` is named `w_1`, and its node says whose it is.
            is_repeat = variable and name.rpartition("_")[0] == variable
            found[variable if is_repeat else name].append((node, slot))
    return dict(found)
