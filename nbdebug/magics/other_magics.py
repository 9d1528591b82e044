"""IPython's magics that run code: some have it recorded, and the others run it plain.

Each is wrapped where it is registered, so that it is met inside loops and functions too. No frame
of this module stays in a traceback.
"""

from __future__ import annotations

import ast
import getopt
import linecache
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial, wraps
from inspect import CO_OPTIMIZED
from types import CodeType, FrameType, MethodType
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from nbdebug.instrument.compiler import FUTURE_FLAGS, compile_quietly, last_values
from nbdebug.instrument.table import mark_of
from nbdebug.recorder.control import StopRun
from nbdebug.recording import Recording, recording_here
from nbdebug.run.insets import Inset, frame_at, inset_of
from nbdebug.run.source import Frame, Source, Span, cell_number, is_library_file, label_of

_MEASURES = "it runs plain code, so that its figures stay true"
_STEPS = "it runs plain code, so that the debugger steps as usual"
_PLAIN = {"timeit": _MEASURES, "prun": _MEASURES, "run -p": _MEASURES}
_PLAIN |= {"debug": _STEPS, "run -d": _STEPS}
_RUNS_ITS_OWN = "it runs the code itself; only the functions that it calls may be recorded"
_RUN_FLAGS = "nidtN:b:pD:l:rs:T:em:G"


@dataclass
class _Call:
    """A magic that is under way in a recording."""

    name: str
    body: str | None  # a cell magic's
    caller: Frame
    label: str  # of the caller's cell
    is_global: bool  # the caller's variables are the notebook's
    was_recorded: bool = False


class OtherMagics:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._wrapped: list[tuple[dict[str, Any], str, Any, Any]] = []
        self._calls: list[_Call] = []
        self._debugger: Any = shell.debugger

    def install(self) -> None:
        manager: Any = self._shell.magics_manager
        for name in ("time", "capture", "run", "timeit", "prun", "debug"):
            for kind, table in manager.magics.items():
                if type(magic := self._shell.find_magic(name, kind)) is MethodType:
                    table[name] = self._wrap(name, magic)
                    self._wrapped.append((table, name, magic, table[name]))
        vars(self._shell)["debugger"] = post_mortem = self._post_mortem
        self._wrapped.append((vars(self._shell), "debugger", self._debugger, post_mortem))

    def remove(self) -> None:
        for table, name, magic, wrapper in self._wrapped:
            if table.get(name) is wrapper:
                table[name] = magic

    def inset_for_cell(self, source: Source) -> Inset | None:
        """Where a cell lies that is run inside another, if a magic is running it."""
        call = self._calls[-1] if self._calls else None
        if call and call.name == "run":  # of a notebook, or of a script with magics
            call.was_recorded, name = (
                True,
                os.path.basename(self._shell.user_ns.get("__file__", "")),
            )
            file = os.path.join(f"<{hash(source.text):x}>", name)  # each cell has its own lines
            linecache.cache[file] = len(source.text), None, source.text.splitlines(True), file
            return Inset(file, Source(name, source.text), 0)
        if call and call.name == "capture" and not call.was_recorded:
            return self.inset_in(call, source.text)
        return None

    def inset_in(self, call: _Call, text: str) -> Inset:
        call.was_recorded, above = True, "\n" * (call.caller.line - 1)
        if call.body is not None:
            above += f"# %%{call.name}\n" + leading_blank_lines(call.body)
        number, text = cell_number(call.caller.file) or self._shell.execution_count, above + text
        # A kernel names the file after the raw text, which must not be taken for a real cell's.
        file = self._shell.compile.cache(text, number, raw_code=f"# {call.label}\n{text}")
        return Inset(file, Source(call.label, text), above.count("\n"))

    def is_innermost(self, call: _Call) -> bool:
        return recording_here() is not None and self._calls[-1] is call

    def _post_mortem(self, *arguments: Any, **keywords: Any) -> Any:
        """After `%pdb on` the prompt opens before the cell has ended."""
        with _plain(recording) if (recording := recording_here()) else nullcontext():
            return self._debugger(*arguments, **keywords)

    def _wrap(self, name: str, magic: MethodType) -> MethodType:
        @wraps(magic.__func__)
        def wrapper(owner: Any, *arguments: Any, **keywords: Any) -> Any:
            __tracebackhide__ = True
            try:
                if (recording := recording_here()) is not None and arguments:
                    return self._run(recording, name, magic, arguments, keywords)
                return magic(*arguments, **keywords)
            except BaseException as error:
                _drop_own_frames(error)
                raise

        return MethodType(wrapper, magic.__self__)

    def _run(
        self, recording: Recording, name: str, magic: Any, arguments: Any, keywords: dict[str, Any]
    ) -> Any:
        __tracebackhide__ = True
        call, run = None, partial(magic, *arguments, **keywords)
        with recording.preparing():
            call = self._describe(name, *arguments)
        if call is None:
            return run()
        if call.name in _PLAIN:
            _note_unchecked(recording, call, _PLAIN[call.name])
            with _plain(recording):
                return run()
        if call.name == "run" and "runner" not in keywords:
            run = partial(run, runner=self._script_runner(magic.__self__.default_runner))
        recording.source.floors.add(_from_the_floor.__code__)
        with self._compiling(recording, call), recording.source.errors.inside_magic():
            before = len(last_values)
            try:
                value = run() if call.body is None else _from_the_floor(run)
                value = last_values[before] if len(last_values) > before else value
            finally:
                del last_values[before:]
        if not call.was_recorded and call.name.startswith("run"):
            _note_unchecked(recording, call, _RUNS_ITS_OWN)
        if recording.recorder.is_stopped:
            raise StopRun  # it has ended only the magic's own code
        return value

    def _describe(self, name: str, line: str, body: str | None = None, *_: Any) -> _Call:
        frame: FrameType = sys._getframe(1)
        while frame.f_back and is_library_file(frame.f_code.co_filename):
            frame = frame.f_back
        if name == "run":
            with suppress(getopt.GetoptError):
                flags = dict(getopt.getopt(line.split(), _RUN_FLAGS)[0])
                name = next((f"run {flag}" for flag in ("-p", "-d", "-m") if flag in flags), name)
        code, inset = frame.f_code, inset_of(frame.f_code)
        caller = frame_at(code, frame.f_lineno)
        label = inset.source.label if inset else label_of(code.co_filename)
        if mark := mark_of(code):  # IPython 7 runs a copy of a statement's code
            info = mark.function
            caller, label = Frame(info.file, frame.f_lineno + info.shift, ""), info.source.label
        is_global = not code.co_flags & CO_OPTIMIZED and frame.f_locals is self._shell.user_ns
        return _Call(name, body, caller, label, is_global)

    def _script_runner(self, default: Any) -> Any:
        """One that has `shell.compile` compile the script. `%matplotlib` sets a default."""
        if default is None or getattr(default, "__name__", "") == "mpl_execfile":
            return partial(default or self._shell.safe_execfile, shell_futures=True)
        return default

    @contextmanager
    def _compiling(self, recording: Recording, call: _Call) -> Iterator[None]:
        shell: Any = self._shell
        outer = shell.compile
        real = outer.real if type(outer) is _Compiler else outer
        self._calls.append(call)
        try:
            shell.compile = _Compiler(real, self, recording, call)
            yield
        finally:
            shell.compile = outer
            self._calls.pop()


class _Compiler:
    """Stands in for `shell.compile` while a magic runs."""

    def __init__(self, real: Any, magics: OtherMagics, recording: Recording, call: _Call) -> None:
        self.real, self._magics, self._recording, self._call = real, magics, recording, call
        self._text: str | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)

    def ast_parse(self, source: str, *arguments: Any, **keywords: Any) -> Any:
        if self._text is None and self._magics.is_innermost(self._call):
            self._text = source
        return self.real.ast_parse(source, *arguments, **keywords)

    def __call__(self, code: Any, file: Any, mode: str, *more: Any, **keywords: Any) -> CodeType:
        if type(code) is bytes and self._call.name == "run":
            return self._script(code, os.fspath(file))
        plain: CodeType = self.real(code, file, mode, *more, **keywords)
        if file not in ("<timed exec>", "<timed eval>") or self._text is None:
            return plain
        if self._recording.recorder.is_stopped:
            return compile("None", file, mode)
        with self._recording.preparing() as is_recording:
            if is_recording and self._magics.is_innermost(self._call):
                inset = self._magics.inset_in(self._call, self._text)
                is_value = mode == "eval"
                body = (
                    [ast.copy_location(ast.Expr(code.body), code.body)] if is_value else code.body
                )
                source, is_global = self._recording.source, self._call.is_global
                return source.rewrite(body, plain, inset.source, mode, inset, is_global=is_global)
        return plain

    def _script(self, text: bytes, file: str) -> CodeType:
        # A script does not get the notebook's `__future__` imports, but it does get IPython's.
        flags = InteractiveShell.safe_execfile.__code__.co_flags & FUTURE_FLAGS
        plain: CodeType = compile(text, file, "exec", flags, dont_inherit=True)
        with self._recording.preparing() as is_recording:
            linecache.checkcache(file)
            if is_recording and (lines := linecache.getlines(file)):
                body = compile_quietly(text, file, "exec", ast.PyCF_ONLY_AST).body
                source, python = Source(label_of(file), "".join(lines)), self._recording.source
                python.code.forget_sources()
                plain = python.rewrite(body, plain, source, "exec", is_global=False)
        self._call.was_recorded = True
        return plain


def leading_blank_lines(body: str) -> str:
    """Those that IPython drops."""
    return "\n" * body[: len(body) - len(body.lstrip())].count("\n")


@contextmanager
def _plain(recording: Recording) -> Iterator[None]:
    with recording.recorder.muted(), recording.source.code.held_plain():
        yield


def _from_the_floor(run: Callable[[], Any]) -> Any:
    """A cell magic's code is the cell, so the call that IPython makes of it is in no stack."""
    __tracebackhide__ = True
    return run()


def _note_unchecked(recording: Recording, call: _Call, reason: str) -> None:
    file, line, _ = call.caller
    what = f"{'%' if call.body is None else '%%'}{call.name} ({call.label}, line {line})"
    with recording.preparing():
        recording.source.blindspots.code("magic", what, reason, Span(file, line, 0, line, 0))


def _drop_own_frames(error: BaseException) -> None:
    kept, entry = [], error.__traceback__
    while entry is not None:
        kept += [] if entry.tb_frame.f_globals is globals() else [entry]
        entry = entry.tb_next
    for entry, below in zip(kept, [*kept[1:], None], strict=False):
        entry.tb_next = below
    error.__traceback__ = kept[0] if kept else None
