"""Running the examples in a library's own docstrings, plain or recorded."""

import ast
import doctest
import importlib
import warnings

import numpy as np

from nbdebug.run.source import Source
from tests.support import register
from tests.transparency import observing, variables


def examples_in(owner_name, left_out):
    module, _, member = owner_name.partition(":")
    owner = importlib.import_module(module)
    owner = getattr(owner, member) if member else owner
    found = {}
    with warnings.catch_warnings(action="ignore"):
        for name in getattr(owner, "__all__", None) or dir(owner):
            text = getattr(getattr(owner, name, None), "__doc__", None)
            try:
                parts = doctest.DocTestParser().get_examples(text if type(text) is str else "")
                source = "".join(part.source for part in parts)
                source = source.replace("default_rng()", "default_rng(0)")
                ast.parse(source)
            except (ValueError, SyntaxError):
                continue
            if source and not left_out.search(source):
                found.setdefault(source, name)
    return {name: (source, register(source)) for source, name in sorted(found.items())}


def run_example(text, file, recording, **names):
    """Statement by statement, printing each value, as at a prompt."""
    namespace, outcomes = {"__name__": "__main__", "np": np, **names}, []
    source = Source(file, text)
    with warnings.catch_warnings(action="ignore"):
        plain = [
            (node, compile(ast.Interactive([node]), file, "single"))
            for node in ast.parse(text).body
        ]
    for node, code in plain:
        if recording:
            code = recording.code_for([node], code, source, "single")
        with observing() as seen:
            exec(code, namespace)
        outcomes.append(seen)
    return outcomes, variables(namespace)
