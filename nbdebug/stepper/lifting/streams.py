"""Values that the program writes out as text or bytes, and then reads back."""

from __future__ import annotations

import ast

from nbdebug.analysis.syntax import called_name
from nbdebug.ops import family
from nbdebug.stepper.lifting.code_index import CodeIndex
from nbdebug.stepper.lifting.control import Control

WRITING = family(
    """dump imsave save savetxt savez savez_compressed tofile write write_bytes write_text
    writelines writerow writerows"""
)
_PRINTING = family("display pp pprint print")
_LOGGING = family("critical debug error exception info log warn warning")
_CAPTURING_PRINTS = family("capture_output readouterr redirect_stderr redirect_stdout")
_CAPTURING_LOGS = family("addHandler basicConfig catch_warnings")
_READING = family(
    """fromfile genfromtxt getbuffer getsize getvalue load loadtxt read read_bytes read_csv
    read_text readline readlines readouterr seek tell"""
)


class Streams:
    """All files and buffers count as one, since the source does not say which are the same."""

    def __init__(self, code: CodeIndex, control: Control) -> None:
        self._code, self._control = code, control
        streams = {("attribute", "stdout"), ("attribute", "stderr")}
        self._has_prints = bool(streams & code.assigned) or self._calls(_CAPTURING_PRINTS)
        self._has_logs = self._has_prints or self._calls(_CAPTURING_LOGS)
        self._readers: list[ast.AST] = [call for name in _READING for call in code.calls_to(name)]
        self._readers += [call for call in code.calls_to("open") if _may_open_to_read(call)]
        # What `capture_output` and `catch_warnings` caught is in the object that they give.
        for call in (*code.calls_to("capture_output"), *code.calls_to("catch_warnings")):
            target = getattr(code.parent[call], "optional_vars", None)
            self._readers += code.loads[key] if target and (key := code.key(target)) else ()

    def is_written_by(self, call: ast.Call) -> bool:
        name = called_name(call)
        if name in _PRINTING:
            return self._has_prints or any(k.arg in ("file", "stream", None) for k in call.keywords)
        if name in _LOGGING:
            return self._has_logs and not self._code.full_name(call).startswith(("numpy", "math"))
        return name in WRITING

    def reader_after(self, writer: ast.Call) -> ast.AST | None:
        """The last in the source, which is more telling than a `seek` that leads up to it."""
        later = [reader for reader in self._readers if self._control.may_follow(reader, writer)]
        return max(later, key=self._code.span_of.__getitem__, default=None)

    def _calls(self, functions: frozenset[str]) -> bool:
        return any(self._code.calls_to(name) for name in functions)


def _may_open_to_read(call: ast.Call) -> bool:
    arguments = [*call.args[isinstance(call.func, ast.Name) :], *(k.value for k in call.keywords)]
    modes = [each.value for each in arguments if isinstance(each, ast.Constant)]
    return not any(mode in ("w", "a", "x", "wb", "ab", "xb", "wt", "at") for mode in modes)
