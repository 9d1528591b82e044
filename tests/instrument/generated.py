"""Random programs over all of Python's syntax, computing with spies, arrays and numbers."""

import random
import sys
from dataclasses import dataclass, replace

from tests.instrument.spies import BINARY

# In a template, E is an expression, T a target, V a variable, O an operator, B a block, and
# L a loop's block. ~ is a space or a line break.
EXPRESSIONS = [
    *["(E~O~E)"] * 6,
    *["(-E)", "(+E)", "(not E)", "(E < E)", "(E == E)", "(E <= E~!= E)", "(E in E)", "(V is V)"],
    *["(E and~E)", "(E or E)", "(E and E or E)", "(E if E~else E)", "(E)[E]", "(E)[1:]"],
    *["(E)[E:E, ::-1]", "(E)[..., None]", "(E)[*E, 0]", "(E).T", "(E).real", "(E).__hidden"],
    *["((E)~.sum(~axis=0))", "((E)~.copy()~.clip(E, 1))", "(E)(E, k=E)", "(E)(*E, **{'k': E})"],
    *[
        "((E)~.dot(*[E]))",
        "(np~.exp(E))",
        "np.log(~E~)",
        "np.add(E, 1, out=x)",
        "abs(E)",
        "a.resize(E, *E)",
    ],
    *["log.show(E,~E)", "log.show(*E)", "[E, *E]", "(E, E)", "{'k': E, **{1: E}}", "len({E, 1})"],
    *["f'{V + V} {V!r:>{1 + 2}} {V[0]=}'", "('%s' % E)", "(1 + 2 * 3)", "sorted(locals())[:3]"],
    *["[E for i in E]", "[i O E~for i in E if E for j in (1, x)]", "{1: E for i, *j in [E]}"],
    *["len({E for i in E})", "list(E~for i in E)", "next(i O E for i in E)", "eval('V')"],
    *["(lambda: E)()", "(lambda p, q=E, *r, s=E: p O q O E)(E)", "list(map(lambda p: E, E))"],
    *["[lambda: E, lambda: E][1]()", "(lambda: lambda: E)()()"],
]
TARGETS = ["V", "V", "V", "V[E]", "V[0]", "V[1:, E]", "V.field", "V.__hidden", "box[0]", "d['k']"]
SIMPLE = [
    *["T = E", "T O= E"] * 4,
    *["T = T = E", "T, T = E, E", "T, T = E", "[T, *T] = E", "(T, T), T = (E, E), E", "E"],
    *[
        "note: float = E",
        "V[E]: int = E",
        "del V[E], V.field",
        "assert E, E",
        "pass",
        "log.show(V)",
    ],
    *["raise KeyError(E) from None", "import math as note", "from math import pi as note"],
    *["T = (V := E)", "log.show((V := E) O V, V)", "T = E; T O= E"],
]
COMPOUND = [
    *["if E:B", "if E and not E:B\nelif E or E:B\nelse:B", "for T in E:L", "with E as T, log:B"],
    *["for i, T in enumerate([E, E]):L\nelse:B", "for i in range(2):L"],
    "fuel = [1, 1]\nwhile fuel and fuel.pop() and E:L\nelse:B",
    "try:B\nexcept ArithmeticError as error:B\nexcept (log.show(TypeError), KeyError):B\nelse:B",
    *["try:B\nfinally:B", "try:B\nexcept* ArithmeticError:\n    log.show(E)"],
    "try:B\nexcept Exception:\n    log.show(E)\n    raise",
    "match E:\n    case [i, *_] if E:\n        T = E\n    case {'k': i} | float(i):\n"
    "        log.show(i)\n    case _:\n        T O= E",
]
IN_FUNCTION = ["return E", "return"]
IN_GENERATOR = ["T = E O (yield E)", "T O= yield", "log.show(E, (yield from iter([E])), E)"]
IN_COROUTINE = ["T = E O (await a)", "T O= await E", "T = [E O await i async for i in a]"]
ASYNC_COMPOUND = ["async for T in a:L", "async with a as T:B"]
DEFINITIONS = {
    "function": [
        "def f(a, /, x=E, *rest, n: int = 2, **more):\n    'Text.'B\nT = f(E)",
        "@log.show\ndef f(b=E):\n    global cB\nlog.show(f(), f.__doc__)",
        "def f(n):\n    def g():\n        nonlocal n\n        n O= E\n    g()B\nf(E)",
        "class C(log.show(dict)):\n    __k = E\n    __k O= E\n    def m(self, y):\n"
        "        self.__v = super().get(1, E)\n        self.__v O= E\n        return self.__v\n"
        "log.show(C().m(E), *C.__dict__)",
    ],
    "generator": ["def g(y):B\n    yield E\ndrive(log, g(E))"],
    "coroutine": ["async def h(y):B\ndrive(log, h(E))"],
}
if sys.version_info >= (3, 12):
    SIMPLE.append("type note[K] = V[0]; log.show(note.__value__)")
    DEFINITIONS["function"].append("def f[K: int](y: K = E) -> K:B\nf()")
if sys.version_info >= (3, 14):
    EXPRESSIONS.append("t'{V + V:>{n}}'.values")
if sys.version_info >= (3, 15):
    EXPRESSIONS += ["[*E for i in E]", "{**{1: i O E} for i in E}", "list(*(i, E) for i in E)"]

VALUES = {
    "a": "Spy(log)",
    "b": "Spy(log)",
    "c": "Spy(log)",
    "x": "np.arange(4.0).reshape(2, 2)",
    "y": "np.array([-1.0, 800.0])",
    "z": "np.float32(0)",
    "n": "3",
}
_START = "; ".join(f"{name} = {value}" for name, value in VALUES.items())
_GLOBALS = f"{_START}; box = [x.copy()]; d = {{'k': y.copy()}}"


@dataclass(frozen=True)
class Place:
    depth: int = 0
    routine: str = ""
    in_loop: bool = False


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = self.random.choice(["abc", "abc", "xyz", "xxyn", "abcxyzn", "abn"])

    def fill(self, template, place, depth=0):
        choose, text = self.random.choice, ""
        for at, letter in enumerate(template):
            before, after = template[at - 1 : at], template[at + 1 : at + 2]
            is_word = not ((before.isalpha() and letter != "B") or after.isalpha() or before == ".")
            if letter == "~":
                text += choose([" ", " ", "\n"])
            elif not is_word:
                text += letter
            elif letter == "E":
                is_leaf = depth > 2 or self.random.random() < 0.35 + 0.2 * depth
                leaf = choose([*self.names * 3, "2", "0.5"])
                text += leaf if is_leaf else self.fill(choose(EXPRESSIONS), place, depth + 1)
            elif letter in "BL":
                inner = replace(place, in_loop=place.in_loop or letter == "L")
                text += "\n" + _indented(self.block(inner))
            elif letter == "T":
                text += self.fill(choose(TARGETS), place, depth + 1)
            else:
                text += choose({"V": self.names, "O": list(BINARY)}.get(letter, letter))
        return text

    def block(self, place, most=2):
        place = replace(place, depth=place.depth + 1)
        return "\n".join(self.statement(place) for _ in range(self.random.randint(1, most)))

    def statement(self, place):
        choose, luck = self.random.choice, self.random.random() * place.depth
        if luck < 0.25 and place.depth < 3:
            routine = choose(["function", "coroutine", *DEFINITIONS])
            text = self.fill(choose(DEFINITIONS[routine]), Place(place.depth, routine))
        elif luck < 0.6 and place.depth < 4:
            extra = ASYNC_COMPOUND * 6 if place.routine == "coroutine" else []
            text = self.fill(choose(COMPOUND + extra), place)
        else:
            extra = {"generator": IN_GENERATOR * 3, "coroutine": IN_COROUTINE * 3}
            options = SIMPLE + extra.get(place.routine, []) + IN_FUNCTION * bool(place.routine)
            text = self.fill(choose(options + ["break", "continue"] * place.in_loop), place)
        if text.startswith(("def f", "@", "async def", "def g")):
            text = _with_locals(text)
        return f"with log:\n{_indented(text)}" if self.random.random() < 0.9 else text


def _indented(text):
    return "\n".join("    " + line for line in text.split("\n"))


def _with_locals(definition):
    """Give a function's variables values, so that assigning to one does not unbind it."""
    first_block = definition.find("\n    with log:")
    if first_block < 0:
        return definition
    return f"{definition[:first_block]}\n    {_START}{definition[first_block:]}"


def program(seed):
    """An earlier cell and a cell. Some repeat often enough for untapped code to take over."""
    writer = Writer(seed)
    times = writer.random.choice([1, 2, 2, 70])
    while True:
        in_function = writer.random.random() < 0.5
        body = writer.block(Place(0, "function" if in_function else "", not in_function), 6)
        body = _indented(f"{_GLOBALS if not in_function else _START}\n{body}")
        loop = f"for turn in range({times}):\n"
        earlier = f"{_GLOBALS}\n" + (f"def main():\n{body}\n" if in_function else "")
        cell = loop + ("    with log:\n        main()\n" if in_function else body + "\n")
        try:
            compile(earlier + cell, "<trial>", "exec")
        except SyntaxError:  # such as `return` in an `except*`
            continue
        return earlier, cell
