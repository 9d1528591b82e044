"""Objects that log everything done to them, for generated programs to compute with."""

import traceback
import warnings

BINARY = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "/": "truediv",
    "//": "floordiv",
    "%": "mod",
    "@": "matmul",
    "&": "and",
    "|": "or",
    "^": "xor",
    ">>": "rshift",
}
_OTHERS = "neg pos invert abs lt le gt ge eq ne getitem setitem delitem call enter"


class Log:
    def __init__(self):
        self.lines = []
        self.made = 0

    def add(self, *words):
        self.lines.append(words)

    def show(self, *values):
        self.add("show", *map(describe, values))
        return values[0] if values else None

    def __enter__(self):
        return self

    def __exit__(self, kind, error, entry):
        """Swallow an exception, noting where each frame of the program had got to."""
        if error is not None:
            places = [
                (frame.name, frame.lineno, frame.colno, frame.end_lineno, frame.end_colno)
                for frame in traceback.extract_tb(entry)
            ]
            self.add("raised", kind, type(error.__context__), places)
        return isinstance(error, Exception)


def describe(value):
    if type(value) is Spy:
        return f"spy {value.number}"
    if type(value) in (list, tuple):
        return [describe(item) if type(item) is not list else len(item) for item in value[:9]]
    if type(value).__module__ == "numpy":
        return value.shape, value.dtype, value.dtype.hasobject or value.tobytes()
    return repr(value)[:50] if type(value) in (int, float, bool) else type(value).__name__


class Spy:
    """Takes part in any operation. Now and then it warns or raises, by its number alone."""

    __array_ufunc__ = None

    def __init__(self, log):
        log.made += 1
        vars(self).update(log=log, number=log.made)

    def act(self, name, *others):
        self.log.add(name, self.number, *map(describe, others))
        turn = len(self.log.lines)
        if turn % 23 == 0:
            warnings.warn(f"{name} at {turn}", stacklevel=3)
        if turn % 61 == 0:
            raise ArithmeticError(name)
        return Spy(self.log)

    def __del__(self):
        self.log.add("freed", self.number)

    def __getattr__(self, name):
        return self.act("getattr " + name)

    def __setattr__(self, name, value):
        self.act("setattr " + name, value)

    def __delattr__(self, name):
        self.act("delattr " + name)

    def __bool__(self):
        return self.act("bool").number % 3 != 0

    def __contains__(self, item):
        return self.act("contains", item).number % 2 == 0

    def __iter__(self):
        return iter([self.act("iter"), self.act("iter")])

    def __format__(self, spec):
        return str(self.act("format").number)

    def __repr__(self):
        return f"Spy({self.act('repr').number})"

    def __hash__(self):
        self.log.add("hash", self.number)
        return self.number

    def __exit__(self, *details):
        return bool(self.act("exit"))

    def __await__(self):
        yield self.act("await")
        return self.act("awaited")

    async def __aenter__(self):
        return self.act("aenter")

    async def __aexit__(self, *details):
        self.act("aexit")

    async def __aiter__(self):
        yield self.act("anext")
        yield self.act("anext")


def _method(name):
    def method(self, /, *others, **keywords):
        return self.act(name, *others, *keywords.values())

    return method


for _name in [*(p + n for n in BINARY.values() for p in ("", "r", "i")), *_OTHERS.split()]:
    setattr(Spy, f"__{_name}__", _method(_name))


def drive(log, routine):
    """Run a generator or a coroutine to its end, or for a few turns."""
    try:
        log.show(routine.send(None))
        for turn in range(6):
            log.show(routine.send(turn))
    except StopIteration as end:
        log.show(end.value)
    finally:
        routine.close()
