"""The text of `help`."""

from __future__ import annotations

from nbdebug.profiler.options import FLAGS, expected_value

_COMMANDS = {
    "lines": "the source lines that take most time and memory",
    "scope": "nodes nested by their names",
    "graph": "each node above its inputs",
    "code": "cells, functions and source lines",
    "op": "a row per op type",
    "layer": "PyTorch's modules, with their forward and backward time",
    "worker": "each worker's time and memory, above its slowest tasks",
    "advise": "what is slow, why, and what to do",
    "compare": "an earlier -p run against the last, line by line: compare BEFORE [AFTER]",
    "set": "make the options on this line the defaults; alone, list them",
    "help": "this text",
}


def help_text() -> str:
    commands = [f"  {name:<8}{meaning}" for name, meaning in _COMMANDS.items()]
    flags = [f"  {flag:<28}{expected_value(flag)}" for flag in FLAGS]
    return "\n".join(["Commands:", *commands, "", "Options:", *flags, ""])
