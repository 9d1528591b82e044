"""Recording a cell while IPython itself runs it.

An input transformer turns the magic's line into a comment, and a wrapper round `run_ast_nodes`
hands IPython a compiler that adds the taps. So errors, the last value, `;`, `await` and line
numbers are all those of a plain cell, which a nested `run_cell` would not give.
"""

from __future__ import annotations

import ast
import io
import re
import threading
import tokenize
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import CodeType
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from nbdebug.magics import audit
from nbdebug.magics.always import Keeper
from nbdebug.magics.bystanders import is_debugging
from nbdebug.magics.other_magics import OtherMagics, leading_blank_lines
from nbdebug.recorder import active
from nbdebug.recorder.core import cell_threads
from nbdebug.recorder.options import RecordOptions
from nbdebug.recording import Recording, recording_here
from nbdebug.run.insets import Inset
from nbdebug.run.source import Source, read_source

_MAGIC_LINE = re.compile(r"[ \t]*%%graphrun(?:[ \t]+(.*?))?\s*")
_NOTHING = compile("", "<stopped>", "exec")
_LAST_VALUE = "_ last value"  # no program can spell it

# Given the magic's line, begins a recording (None: the cell is not to run) and shows its result.
Recorded = Callable[[str], AbstractContextManager[Recording | None]]


def find_magic_line(lines: list[str]) -> tuple[int, str] | None:
    """Where a cell's `%%graphrun` is and what follows it, if ordinary code comes next."""
    filled = ((at, line) for at, line in enumerate(lines) if line.strip())
    at, first = next(filled, (0, ""))
    match = _MAGIC_LINE.fullmatch(first)
    if match is None or next(filled, (0, ""))[1].lstrip().startswith("%%"):
        return None
    return at, match[1] or ""


def _with_profiler_first(lines: list[str]) -> list[str]:
    """`%%prun` runs plain code, so it must be outside `%%graphrun` for that to see any."""
    filled = [at for at, line in enumerate(lines) if line.strip()][:2]
    if len(filled) < 2 or not _MAGIC_LINE.fullmatch(lines[filled[0]]):
        return lines
    first, second = filled
    if lines[second].split()[0] != "%%prun":
        return lines
    return [
        *lines[:first],
        lines[second],
        lines[first],
        *lines[first + 1 : second],
        *lines[second + 1 :],
    ]


class TappingCompiler:
    """Stands in for IPython's compiler, which is given one top-level statement at a time."""

    def __init__(
        self, compiler: Any, recording: Recording, magics: OtherMagics | None = None
    ) -> None:
        """`magics` is for a cell that is run inside another."""
        self._compiler, self._recording, self._magics = compiler, recording, magics
        self._source: Source | None = None
        self._inset: Inset | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._compiler, name)

    def __call__(self, tree: ast.Module | ast.Interactive, file: str, mode: str) -> CodeType:
        recording = self._recording
        if recording.recorder.is_stopped:
            return _NOTHING
        plain: CodeType = self._compiler(tree, file, mode)
        with recording.preparing() as is_recording:
            if is_recording and (source := self._source or self._read(file)):
                return recording.source.rewrite(tree.body, plain, source, mode, self._inset)
        return plain

    def _read(self, file: str) -> Source | None:
        if (source := read_source(file)) and self._magics:
            self._inset = self._magics.inset_for_cell(source)
        self._source = self._inset.source if self._inset else source
        return self._source


class _ThreadState(threading.local):
    """A kernel's subshells run cells side by side, each in a thread of its own."""

    running = 0  # cells under way; one inside another goes through the real magic
    text = ""  # of the outermost, as it was typed


class CellHook:
    has_side_effects = True  # keeps it out of the terminal's test for a complete cell

    def __init__(self, shell: InteractiveShell, recorded: Recorded, keeper: Keeper) -> None:
        self._shell, self._recorded, self._keeper = shell, recorded, keeper
        self.always: Callable[[], RecordOptions] | None = None  # for cells with no `%%graphrun`
        self._original = shell.run_ast_nodes
        self._thread = _ThreadState()
        self._magics = OtherMagics(shell)

    def install(self) -> None:
        self._shell.input_transformers_cleanup.insert(0, self)
        vars(self._shell)["run_ast_nodes"] = self._run_ast_nodes
        self._magics.install()

    def remove(self) -> None:
        self._magics.remove()
        self._shell.input_transformers_cleanup.remove(self)
        if vars(self._shell).get("run_ast_nodes") == self._run_ast_nodes:
            vars(self._shell)["run_ast_nodes"] = self._original

    def __call__(self, lines: list[str]) -> list[str]:
        if self._thread.running or (found := find_magic_line(lines)) is None:
            return _with_profiler_first(lines)
        # IPython drops leading blank lines, which would put the numbers out of step. It also
        # dedents a cell, as long as the comments are indented with the code.
        at = found[0]
        code = next((line for line in lines[at + 1 :] if line.strip()), "")
        comment = code[: len(code) - len(code.lstrip())] + "#"
        return [*[f"{comment}\n"] * at, f"{comment} {lines[at].strip()}\n", *lines[at + 1 :]]

    def lines_above_magic(self) -> int:
        """How many lines of the running cell come before its `%%graphrun`, as `%%time` may."""
        lines = self._thread.text.split("\n") if self._thread.running else []
        return next((at for at, line in enumerate(lines) if _MAGIC_LINE.fullmatch(line)), 0)

    async def _run_ast_nodes(
        self, nodes: list[ast.stmt], cell_name: str, *arguments: Any, **keywords: Any
    ) -> Any:
        self._thread.running += 1
        cell_threads.add(threading.get_ident())
        try:
            if self._thread.running == 1 and self in self._shell.input_transformers_cleanup:
                return await self._run_cell(nodes, cell_name, arguments, keywords)
            if (recording := recording_here()) and "compiler" in keywords:  # as by `%%capture`
                keywords["compiler"] = TappingCompiler(
                    keywords["compiler"], recording, self._magics
                )
            return await self._original(nodes, cell_name, *arguments, **keywords)
        finally:
            self._thread.running -= 1
            if not self._thread.running:
                cell_threads.discard(threading.get_ident())

    async def _run_cell(
        self, nodes: list[ast.stmt], name: str, arguments: Any, keywords: dict[str, Any]
    ) -> Any:
        result = keywords.get("result")
        info = getattr(result, "info", None)
        text = self._thread.text = getattr(info, "raw_cell", None) or ""
        found = find_magic_line(text.splitlines(keepends=True)) if "%%graphrun" in text else None
        if found is None and (active.recorder is not None or not self._is_users_cell(info)):
            return await self._original(nodes, name, *arguments, **keywords)
        number = getattr(result, "execution_count", None)
        is_uncounted = number is None and audit.current is not None  # as under nbval
        self._keeper.cell_begins(text, self._shell.execution_count if is_uncounted else number)
        try:
            if found is not None:
                return await self._record(
                    self._recorded(found[1]), nodes, name, arguments, keywords
                )
            is_main = threading.current_thread() is threading.main_thread()
            if (self.always or audit.current) and is_main and not is_debugging(self._shell):
                recorded = self._keeper.recorded(self.always)
                return await self._record(recorded, nodes, name, arguments, keywords, must_run=True)
            return await self._original(nodes, name, *arguments, **keywords)
        finally:
            self._keeper.cell_ended(nodes)

    def _is_users_cell(self, info: Any) -> bool:
        """A front end runs code of its own too, as for a list of variables."""
        if info is None or info.silent:
            return False
        has_kernel = getattr(self._shell, "kernel", None) is not None
        return bool(info.store_history or audit.current) or not has_kernel

    async def _record(
        self,
        recorded: AbstractContextManager[Recording | None],
        nodes: list[ast.stmt],
        name: str,
        arguments: Any,
        keywords: dict[str, Any],
        must_run: bool = False,
    ) -> Any:
        failed, result = False, keywords["result"]
        try:
            with recorded as recording:
                if recording is not None:
                    keywords["compiler"] = TappingCompiler(keywords["compiler"], recording)
                if recording is not None or must_run:
                    failed = await self._original(nodes, name, *arguments, **keywords)
                if recording and (error := result.error_in_exec or result.error_before_exec):
                    recording.source.errors.ends_with(error)
        except (Exception, KeyboardInterrupt) as error:
            if not failed:
                result.error_in_exec = error
            self._shell.showtraceback()
            return True
        return failed


def run_body(shell: InteractiveShell, heading: str, body: str, recording: Recording) -> Any:
    """Run a magic's code, where IPython is not running it. Returns its last value."""
    __tracebackhide__ = True
    recording.source.floors.add(run_body.__code__)
    text = heading + leading_blank_lines(body) + shell.transform_cell(body)
    file = shell.compile.cache(text, max(shell.execution_count - 1, 1))
    statements = shell.transform_ast(shell.compile.ast_parse(text, filename=file)).body
    compiler = TappingCompiler(shell.compile, recording)
    if statements and isinstance(last := statements[-1], ast.Expr):
        target = ast.copy_location(ast.Name(_LAST_VALUE, ast.Store()), last)
        statements[-1] = ast.copy_location(ast.Assign([target], last.value), last)
    for statement in statements:
        code = compiler(ast.Module([statement], []), file, "exec")
        exec(code, shell.user_global_ns, shell.user_ns)
    value = shell.user_ns.pop(_LAST_VALUE, None)
    return None if _ends_in_semicolon(text) else value


def _ends_in_semicolon(text: str) -> bool:
    tokens = tokenize.generate_tokens(io.StringIO(text).readline)
    words = [token.string for token in tokens if token.type != tokenize.COMMENT]
    return "".join(words).rstrip().endswith(";")
