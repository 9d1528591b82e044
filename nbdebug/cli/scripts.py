"""Running a script or a module as Python itself would, under a recording."""

from __future__ import annotations

import ast
import builtins
import importlib.util
import os
import pkgutil
import sys
from argparse import Namespace
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

from nbdebug.cli.arguments import read
from nbdebug.cli.results import Result, Status, result_of
from nbdebug.instrument.compiler import compile_quietly
from nbdebug.magics.flags import options_from
from nbdebug.recorder.options import RecordOptions
from nbdebug.recording import Recording, prepare_recording
from nbdebug.run.errors import InputError, nearest
from nbdebug.run.source import PACKAGE_DIR, Source


def run_program(arguments: Namespace) -> Result:
    module, options = ModuleType("__main__"), options_from(arguments, RecordOptions())
    pose = _pose_as_module if arguments.kind == "module" else _pose_as_script
    sys.modules["__main__"] = module
    recording: Recording | None = None
    status: Status = 0
    is_started = False
    try:
        content = pose(module, arguments.target, arguments.rest)
        if recording := prepare_recording(options, vars(module)):
            is_started = True
            _run(content, module, recording)
    except SystemExit as error:
        status = error.code
    except BaseException as error:
        if recording and recording.is_injection_error(error):
            raise
        if not is_started and isinstance(error, InputError | KeyboardInterrupt):
            raise
        _print_traceback(error)
        status = 130 if isinstance(error, KeyboardInterrupt) else 1
    finally:
        if recording:
            recording.close()
    if recording is None or not hasattr(recording, "run"):
        return Result(status)
    return result_of(recording.run, status, arguments, recording.is_plain)


def _pose_as_script(module: ModuleType, script: str, rest: list[str]) -> bytes:
    content, path = read(script), os.path.abspath(script)
    loader = SourceFileLoader("__main__", path)
    vars(module).update(__file__=path, __cached__=None, __loader__=loader, __builtins__=builtins)
    sys.argv[:] = [script, *rest]
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    return content


def _pose_as_module(module: ModuleType, name: str, rest: list[str]) -> bytes:
    sys.argv[:] = ["-m", *rest]  # as the packages above it see it
    spec = _spec_of(name)
    if spec.submodule_search_locations is not None:
        spec = _spec_of(f"{name}.__main__")
    loader: Any = spec.loader
    if not (spec.origin and spec.origin.endswith(".py") and hasattr(loader, "get_data")):
        raise InputError(f"{spec.name} has no Python source, so it cannot be recorded.")
    vars(module).update(__file__=spec.origin, __cached__=spec.cached, __loader__=loader)
    vars(module).update(__package__=spec.parent, __spec__=spec, __builtins__=builtins)
    sys.argv[0] = spec.origin
    return bytes(loader.get_data(spec.origin))


def _spec_of(name: str) -> ModuleSpec:
    if name.endswith(".py") or not all(name.split(".")):
        raise InputError(f"-m takes a module's name, not {name!r}. For a file, leave -m out.")
    parent, _, last = name.rpartition(".")
    search = list(_spec_of(parent).submodule_search_locations or ()) if parent else None
    if search != [] and (spec := importlib.util.find_spec(name)):
        return spec
    near = nearest(last, (each.name for each in pkgutil.iter_modules(search)), 1)
    hint = f" Did you mean {name.removesuffix(last)}{near[0]}?" if near else ""
    raise InputError(f"There is no module named {name}.{hint}")


def _run(content: bytes, module: ModuleType, recording: Recording) -> None:
    path = vars(module)["__file__"]
    plain = compile(content, path, "exec", dont_inherit=True)
    source = Source(os.path.basename(path), importlib.util.decode_source(content))
    with recording:
        body = compile_quietly(source.text, path, "exec", ast.PyCF_ONLY_AST).body
        exec(recording.code_for(body, plain, source, "exec"), vars(module))


def _print_traceback(error: BaseException) -> None:
    entry, ours = error.__traceback__, (PACKAGE_DIR, "<frozen importlib")
    while entry is not None and entry.tb_frame.f_code.co_filename.startswith(ours):
        entry = entry.tb_next
    sys.excepthook(type(error), error.with_traceback(entry), entry)
