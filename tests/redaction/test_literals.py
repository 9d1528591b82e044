"""The scanner that blanks strings and comments, against Python's own parser."""

import argparse
import ast
import dataclasses
import inspect
import random
import string
import textwrap

import pytest

from nbdebug.redaction.literals import Blanker


def blank(text):
    return Blanker(lambda text, is_key: False).blank(text)


def code_of(text):
    """Every node but the strings, with its place in characters; and the strings."""
    nodes, texts = [], []
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
            texts.append(
                node.value if isinstance(node.value, str) else node.value.decode("latin-1")
            )
        else:
            names = [getattr(node, key, None) for key in ("id", "attr", "name", "lineno")]
            nodes.append((type(node), *names))
    return nodes, texts


def assert_only_text_is_gone(text):
    blanked = blank(text)
    assert [len(line) for line in blanked.split("\n")] == [len(line) for line in text.split("\n")]
    assert code_of(blanked)[0] == code_of(text)[0]
    assert blank(blanked) == blanked
    return blanked


@pytest.mark.parametrize("module", [argparse, dataclasses, string, textwrap])
def test_real_code_keeps_its_tree_and_loses_its_words(module):
    blanked = assert_only_text_is_gone(inspect.getsource(module))
    assert not [text for text in code_of(blanked)[1] if sum(map(str.isalpha, text)) > 3]


@pytest.mark.filterwarnings("ignore:.*invalid escape")
def test_random_literals():
    rng, parsed = random.Random(0), 0
    pieces = ["SECRET", " ", "#", "'", '"', "\\\\", "\\'", "\\\n", "\n", "{{", "}}", "é", "\\", ":"]
    pieces += ["{x}", "{x!r:>{w}}", "{d['SECRET']}", '{f("SECRET")[1:]}', "{x:SECRET}", "{x != y}"]
    pieces += ["\\N{BULLET}", "\n%SECRET", "{ {1: 2}[1] }", "{f'{x}SECRET'}", "[", ")"]
    for _ in range(3000):
        quote = rng.choice(["'", '"', "'''", '"""'])
        prefix = rng.choice(["", "r", "b", "f", "F", "rf", "fR", "Rb", "u"])
        literal = prefix + quote + "".join(rng.choices(pieces, k=rng.randrange(5))) + quote
        text = rng.choice(["a = {} # it's SECRET\nb", "a[{}] = 1 if{}else(2\n% 3)"]).replace(
            "{}", f" {literal} "
        )
        try:
            tree = ast.parse(text)
        except SyntaxError:
            continue
        if "id='SECRET" not in ast.dump(tree):
            parsed += 1
            assert "SECRET" not in assert_only_text_is_gone(text), text
    assert parsed > 1500


@pytest.mark.parametrize(
    ("text", "blanked"),
    [
        ('f"loss {a.sum():.3f}!"  # x', 'f"*****{a.sum():.3f}*"  #  '),
        ('f"{d["key"]} {f"a{b}"}"', 'f"{d["***"]}*{f"*{b}"}"'),
        ('d["ab"], d["cd"], d["ab"], "cd"', 'd["**"], d["*1"], d["**"], "**"'),
        ("%env A=b\nout = !curl x\ny = (a\n  % b)", "%*******\nout = !******\ny = (a\n  % b)"),
        ("# %%graphrun -t 2 --inject w=f('a')", "# %%graphrun -t 2 --inject         "),
        ("for x in ['one', 'tw…", "for x in ['***', '***"),
    ],
)
def test_fields_keys_magics_and_fragments(text, blanked):
    assert blank(text) == blanked
