"""The debugger and profiler for array code in Jupyter. In IPython: `%load_ext nbdebug`.

pytest rewrites the asserts of any package that has a plugin, unless it reads PYTEST_DONT_REWRITE.
"""

from __future__ import annotations

import importlib
import os
import sys
from importlib.machinery import FileFinder, SourceFileLoader
from typing import TYPE_CHECKING, Any

from nbdebug.run import hooks

if TYPE_CHECKING:
    from nbdebug.analysis.compare import compare as compare
    from nbdebug.analysis.evaluate import evaluate as evaluate
    from nbdebug.analysis.verdict import diagnose as diagnose
    from nbdebug.derivatives.check import check_gradient as check_gradient
    from nbdebug.display.show import show as show
    from nbdebug.formats.dump_graph import dump_function_def as dump_function_def
    from nbdebug.formats.dump_graph import dump_graph as dump_graph
    from nbdebug.formats.dump_graph import dump_graph_def as dump_graph_def
    from nbdebug.formats.load_graph import load_graph as load_graph
    from nbdebug.formats.profile_outputs import profile as profile
    from nbdebug.formats.saved_runs import load_run as load_run
    from nbdebug.formats.saved_runs import save_run as save_run
    from nbdebug.history.why import why as why
    from nbdebug.profiler.changes import compare_profiles as compare_profiles
    from nbdebug.recording import record as record
    from nbdebug.run.active import last_run as last_run
    from nbdebug.run.filters import add_tensor_filter as add_tensor_filter
    from nbdebug.run.filters import has_inf_or_nan as has_inf_or_nan
    from nbdebug.run.names import parse_tensor_name as parse_tensor_name
    from nbdebug.run.run import Run as Run
    from nbdebug.run.watches import RunOptions as RunOptions
    from nbdebug.run.watches import add_debug_tensor_watch as add_debug_tensor_watch
    from nbdebug.run.watches import watch_graph as watch_graph
    from nbdebug.run.watches import watch_graph_with_blacklists as watch_graph_with_blacklists
    from nbdebug.run.watches import watch_graph_with_denylists as watch_graph_with_denylists
    from nbdebug.stepper.precision import check_precision as check_precision
    from nbdebug.stepper.stepper import Stepper as Stepper
    from nbdebug.testing.outcome import assert_no_faults as assert_no_faults
    from nbdebug.versions import show_versions as show_versions

__version__ = "0.1.0"

# A free-threaded Python would load the extensions that another built in this checkout, and crash.
_COMPILED_FOLDERS = ("arrays", "recorder", "sources", "sources/jax", "sources/pytorch")
if os.environ.get("NBDEBUG_UNCOMPILED", "") not in ("", "0") or "t" in getattr(sys, "abiflags", ""):
    for _folder in (os.path.join(__path__[0], *name.split("/")) for name in _COMPILED_FOLDERS):
        sys.path_importer_cache[_folder] = FileFinder(_folder, (SourceFileLoader, [".py"]))

# The whole public surface. Each name's module loads when the name is first used.
_MODULES = {
    "Run": "run.run",
    "RunOptions": "run.watches",
    "Stepper": "stepper.stepper",
    "add_debug_tensor_watch": "run.watches",
    "add_tensor_filter": "run.filters",
    "assert_no_faults": "testing.outcome",
    "check_gradient": "derivatives.check",
    "check_precision": "stepper.precision",
    "compare": "analysis.compare",
    "compare_profiles": "profiler.changes",
    "diagnose": "analysis.verdict",
    "dump_function_def": "formats.dump_graph",
    "dump_graph": "formats.dump_graph",
    "dump_graph_def": "formats.dump_graph",
    "evaluate": "analysis.evaluate",
    "has_inf_or_nan": "run.filters",
    "last_run": "run.active",
    "load_graph": "formats.load_graph",
    "load_run": "formats.saved_runs",
    "parse_tensor_name": "run.names",
    "profile": "formats.profile_outputs",
    "record": "recording",
    "save_run": "formats.saved_runs",
    "show": "display.show",
    "show_versions": "versions",
    "watch_graph": "run.watches",
    "watch_graph_with_blacklists": "run.watches",
    "watch_graph_with_denylists": "run.watches",
    "why": "history.why",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'nbdebug' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"nbdebug.{_MODULES[name]}"), name)
    return value


def _on_use(module: str, name: str) -> Any:
    return lambda *given: getattr(importlib.import_module(f"nbdebug.{module}"), name)(*given)


hooks.show = _on_use("display.show", "show")
hooks.make_prompt = _on_use("magics.prompt", "CommandPrompt")
hooks.make_dump_writer = _on_use("formats.dump_dirs.write", "DumpWriter")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def load_ipython_extension(shell: Any) -> None:
    importlib.import_module("nbdebug.magics.extension").load(shell)


def unload_ipython_extension(shell: Any) -> None:
    importlib.import_module("nbdebug.magics.extension").unload(shell)
