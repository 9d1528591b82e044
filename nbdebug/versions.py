"""What a bug report should say about the installation."""

from __future__ import annotations

import platform
import sysconfig
from importlib import metadata
from importlib.machinery import ExtensionFileLoader
from importlib.util import find_spec
from pathlib import Path

from nbdebug import __version__

_REQUIRED = ("numpy", "ipython", "ipywidgets", "anywidget")
_OPTIONAL = (
    *("ipykernel", "jupyterlab", "notebook"),
    *("dask", "jax", "numba", "onnx", "pandas", "scikit-learn", "scipy", "torch", "xarray"),
)


def show_versions() -> None:
    """Print the versions of nbdebug, Python and the libraries around it, and which core is in use.

    Versions are read from the installed packages' metadata, so no library is imported.
    """
    build = " (free-threaded)" if _is_free_threaded() else ""
    rows = {
        "nbdebug": __version__,
        "core": _describe_core(),
        "python": f"{platform.python_implementation()} {platform.python_version()}{build}",
        "platform": platform.platform(),
    }
    for name in (*_REQUIRED, *_OPTIONAL):
        try:
            rows[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            if name in _REQUIRED:
                rows[name] = "not installed"
    width = max(map(len, rows))
    print("\n".join(f"{name:{width}}  {value}" for name, value in rows.items()))


def _is_free_threaded() -> bool:
    return bool(sysconfig.get_config_var("Py_GIL_DISABLED"))


def _describe_core() -> str:
    core = find_spec("nbdebug.recorder.core")
    if core and isinstance(core.loader, ExtensionFileLoader):
        return "compiled"
    beside_it = Path(__file__).with_name("recorder").glob("core.*")
    if _is_free_threaded():
        remedy = "It is compiled only for a Python that is not free-threaded."
    elif any(path.suffix in (".so", ".pyd") for path in beside_it):
        remedy = "Unset NBDEBUG_UNCOMPILED, and restart Python."
    else:
        remedy = "Install a C compiler and Python's headers, then reinstall nbdebug."
    return f"not compiled, so recording is slower. {remedy}"
