"""`python -m nbdebug [flags] script.py [args]`: what `%%graphrun` does, in text."""

from __future__ import annotations

import ast
import builtins
import os
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from importlib.util import decode_source
from types import ModuleType

from nbdebug.display.text import printable, run_text
from nbdebug.instrument.compiler import compile_quietly
from nbdebug.magics.flags import add_recording_flags, options_from, unquiet_notes
from nbdebug.magics.words import HelpRequested, Parser
from nbdebug.recorder.options import RecordOptions
from nbdebug.recording import Recording, prepare_recording
from nbdebug.run.errors import InputError, nearest
from nbdebug.run.source import PACKAGE_DIR, Source

PARSER = add_recording_flags(
    Parser(
        "python -m nbdebug",
        "Run a script and record its array ops.",
        usage="%(prog)s [flags] script.py [args]",
    )
)


def main(words: Sequence[str]) -> int:
    at = 0
    while at < len(words) and words[at].startswith("-"):
        at += 2 if PARSER.takes_value(words[at]) else 1
    module = ModuleType("__main__")
    try:
        arguments = PARSER.parse(words[:at])
        if at >= len(words):
            raise InputError("Give a script to run: python -m nbdebug [flags] script.py [args]")
        content = _read(words[at])
        _pose_as_script(module, words[at:])
        recording = prepare_recording(options_from(arguments, RecordOptions()), vars(module))
    except HelpRequested as help_text:
        _report(str(help_text))
        return 0
    except InputError as error:
        print(printable(f"nbdebug: {error}"), file=sys.stderr)
        return 2
    except KeyboardInterrupt:  # at the opening prompt
        return 130
    if recording is None:
        return 0
    try:
        _run(content, module, recording)
    except SystemExit:
        raise
    except BaseException as error:
        if recording.is_injection_error(error):
            print(printable(f"nbdebug: {error}"), file=sys.stderr)
            return 2
        _print_traceback(error)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    finally:
        recording.close()
        if hasattr(recording, "run") and not (arguments.quiet or recording.is_plain):
            _report(run_text(recording.run))
        elif hasattr(recording, "run") and (notes := unquiet_notes(recording.run)):
            _report(notes)
    return 0


def _report(text: str) -> None:
    """If nobody is reading, as after `| head`, the script still ends as it would have."""
    try:
        print(end="", flush=True)
    except (OSError, ValueError):  # about the script's own output, which Python deals with at exit
        return
    try:
        print(printable(text), flush=True)
    except BrokenPipeError:  # or Python would try to write it again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        folder, name = os.path.split(path)
        others = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
        near = nearest(name, [other for other in others if other.endswith(".py")], 1)
        hint = f" Did you mean {os.path.join(folder, near[0])}?" if near else ""
        raise InputError(f"Cannot read {path}: {error.strerror}.{hint}") from None


def _pose_as_script(module: ModuleType, argv: Sequence[str]) -> None:
    path = os.path.abspath(argv[0])
    loader = SourceFileLoader("__main__", path)
    vars(module).update(__file__=path, __cached__=None, __loader__=loader, __builtins__=builtins)
    sys.argv[:] = argv
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    sys.modules["__main__"] = module


def _run(content: bytes, module: ModuleType, recording: Recording) -> None:
    path = vars(module)["__file__"]
    plain = compile(content, path, "exec", dont_inherit=True)
    source = Source(os.path.basename(path), decode_source(content))
    with recording:
        body = compile_quietly(source.text, path, "exec", ast.PyCF_ONLY_AST).body
        exec(recording.code_for(body, plain, source, "exec"), vars(module))


def _print_traceback(error: BaseException) -> None:
    entry = error.__traceback__
    while entry is not None and entry.tb_frame.f_code.co_filename.startswith(PACKAGE_DIR):
        entry = entry.tb_next
    sys.excepthook(type(error), error.with_traceback(entry), entry)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
