"""What a call site is calling, found without running any of the callee's own code."""

from __future__ import annotations

import dis
import sys
import weakref
from collections.abc import Callable
from functools import lru_cache
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

import numpy as np

from nbdebug import ops
from nbdebug.arrays import natures
from nbdebug.arrays.adapter import (
    class_member,
    members,
    members_of,
    module_of,
    mro_of,
    name_of,
    nature_of,
    public_name,
)
from nbdebug.ops import frameworks, tables
from nbdebug.sources.frames import Callee

_DISPATCHER = type(np.sum)
_CYTHON = ("cython_function_or_method", "fused_cython_function")
_CONTAINER_MODULES = ("builtins", "collections", "_heapq", "_bisect", "itertools")
# These count references, so their arguments must not be held.
_INSPECTORS = ("sys", "gc", "weakref", "_weakref")
_ALSO_TENSORS = (natures.PROXY, natures.LENT)
_JITTED = "PjitFunction"
_JAX_CALLABLES = (_JITTED, "ufunc", "custom_jvp", "custom_vjp")
_TREE_PACKAGES = ("jax", "optax", "flax", "equinox")
_RESIZE_DEPTH = 3  # calls


def receiver_of(function: Any) -> Any:
    """The object whose method this is, if any."""
    kind = type(function)
    return function.__self__ if kind is MethodType or _is_builtin(kind) else None


def _is_builtin(kind: type) -> bool:
    return kind is BuiltinFunctionType or kind is MethodWrapperType


def describe(function: Any, is_recorded: Callable[[Any], bool]) -> Callee:
    """`is_recorded` makes a function or class report its own ops if it can, and says if it does."""
    receiver = receiver_of(function)
    receiver = None if type(receiver) is ModuleType else receiver
    function = function.__func__ if type(function) is MethodType else function
    module, owner, name = _names(function, receiver)
    package = module.partition(".")[0]
    if package in tables.PACKAGES:  # their modules differ from version to version
        module = package
    module, owner, name = _in_framework(function, receiver) or (module, owner, name)
    package = module.partition(".")[0]
    full_name = ".".join(filter(None, (module, owner, name)))
    op_type, op = ops.describe_call(full_name)
    callee = Callee(op_type, full_name)
    callee.module = weakref.ref(function) if is_jitted(type(function)) else None
    callee.is_permanent = receiver is None and (
        package in ("numpy", "builtins", "math") and name == _own_name(function)
    )
    callee.is_quiet = (
        package == "nbdebug"
        or (not callee.is_permanent and is_recorded(function))
        or (package in _CONTAINER_MODULES and bool(owner or package != "builtins"))
        or package in _INSPECTORS
        or "plumbing" in op.families
    )
    if callee.is_quiet:
        return callee
    nature = nature_of(type(receiver))
    is_on_tensor = natures.ARRAY <= nature <= natures.TRUTH or nature in _ALSO_TENSORS
    callee.skipped, callee.is_maker = int(not is_on_tensor), "collector" in op.families
    callee.writes_first, callee.may_write = op.writes == "first", op.writes == "optional"
    callee.takes_out, callee.is_uninitialized = op.takes_out, op.uninitialized
    callee.converts_lists = package == "numpy" or bool({"reduction", "gives_data"} & op.families)
    callee.takes_dicts = package in tables.PACKAGES
    callee.reads_gradients = package == "torch" and "reads_gradients" in op.families
    callee.takes_trees = package in _TREE_PACKAGES and not op.families and "jax" in sys.modules
    callee.is_compiled = module == "jax.jit" and is_jitted(type(function))
    callee.scatters, callee.is_solver = "scatters" in op.families, "solver" in op.families
    if callee.is_compiled:
        info = members(function).get("_jit_info")
        callee.donates = bool(getattr(info, "donate_argnums", getattr(info, "donate_argnames", ())))
    if is_on_tensor or package in ("numpy", *frameworks.PACKAGES):
        callee.resizes = is_on_tensor and name == "resize"
    elif type(function) is FunctionType:
        kind: Any = type(receiver)
        callee.resizes = _may_resize(function, kind, _RESIZE_DEPTH)
    return callee


@lru_cache(maxsize=1_024)
def _may_resize(function: FunctionType, kind: type, depth: int) -> bool:
    """Whether it calls some object's `resize`, itself or through its own class and module."""
    names = function.__code__.co_names
    if "resize" in names and _reads_attribute(function.__code__, "resize"):
        return True
    others = (
        [function.__globals__.get(name, class_member(kind, name)) for name in names]
        if depth
        else []
    )
    return any(
        _may_resize(other, kind, depth - 1) for other in others if type(other) is FunctionType
    )


def _reads_attribute(code: CodeType, name: str) -> bool:
    return any(
        step.argval == name and step.opname in ("LOAD_ATTR", "LOAD_METHOD")
        for step in dis.get_instructions(code)
    )


def has_own_name(kind: type) -> bool:
    """Whether the objects of this type, as callables or as receivers, differ by name."""
    named = (type, ModuleType, np.ufunc, _DISPATCHER, MethodDescriptorType)
    return issubclass(kind, named) or name_of(kind) in _CYTHON or _is_jax_callable(kind)


def is_network_module(kind: type) -> bool:
    return "torch" in sys.modules and "torch.Module" in map(public_name, mro_of(kind))


def is_jitted(kind: type) -> bool:
    return name_of(kind) == _JITTED and module_of(kind).startswith("jax")


def _is_jax_callable(kind: type) -> bool:
    return name_of(kind) in _JAX_CALLABLES and module_of(kind).startswith("jax")


def _in_framework(function: Any, receiver: Any) -> tuple[str, str, str] | None:
    """As `_names`, for PyTorch's and JAX's methods, and for their wrappers of functions.

    What `jit`, `grad` or `vmap` has made of the user's function is in the module "jax.jit", or in
    "torch.func.transformed".
    """
    kind, name = type(receiver), _own_name(function) or ""
    if receiver is not None:
        if nature_of(kind) == natures.LENT:
            return "torch", "Tensor", name
        owner = {"ArrayImpl": "Array", "_IndexUpdateRef": "at"}.get(name_of(kind))
        if owner and module_of(kind).startswith("jax"):
            return "jax", owner, name.lstrip("_")
    home = function.__globals__.get("__name__") if type(function) is FunctionType else None
    home = home if receiver is None and type(home) is str else ""
    if home.startswith("torch._functorch.") and not str(function.__module__).startswith("torch."):
        return "torch.func.transformed", "", name.strip("<>")
    if not (home.startswith("jax.") or _is_jax_callable(type(function))):
        return None
    module, name = (str(getattr(function, key, "")) for key in ("__module__", "__name__"))
    is_jaxs = module.partition(".")[0] in ("jax", "optax")
    return (_public(module) if is_jaxs else "jax.jit"), "", name.strip("<>") or "function"


def _own_name(function: Any) -> str | None:
    """The callable's own name, if it is of a type that gives one without running Python code."""
    kind = type(function)
    if issubclass(kind, type):
        return str(name_of(function))
    named = (FunctionType, MethodDescriptorType, np.ufunc, _DISPATCHER)
    if _is_builtin(kind) or any(kind is known for known in named) or name_of(kind) in _CYTHON:
        return str(function.__name__)
    return None


def _names(function: Any, receiver: Any) -> tuple[str, str, str]:
    """The public module, the class (for a method) and the name."""
    name = _own_name(function)
    if name is None:
        return _public(module_of(type(function))), "", name_of(type(function))
    if type(receiver) is np.ufunc:
        return _ufunc_module(receiver), receiver.__name__, name
    if receiver is not None:
        kind = receiver if issubclass(type(receiver), type) else type(receiver)
        if issubclass(kind, np.ndarray | np.generic) and _is_builtin(type(function)):
            kind = np.ndarray
        elif type(function) is FunctionType and _is_for_tables(function.__module__):
            # A subclass's `merge` is still DataFrame's.
            kind = next((base for base in mro_of(kind) if _is_for_tables(module_of(base))), kind)
        elif _is_builtin(type(function)):
            # The class that defines it: a user's list subclass still has list's append.
            kind = next((base for base in mro_of(kind) if name in members_of(base)), kind)
        return _public(module_of(kind)), name_of(kind), name
    if type(function) is np.ufunc:
        return _ufunc_module(function), "", name
    if type(function) is MethodDescriptorType:
        return _public(module_of(function.__objclass__)), name_of(function.__objclass__), name
    module = module_of(function) if issubclass(type(function), type) else function.__module__
    return _public(module if type(module) is str else ""), "", name


def _is_for_tables(module: Any) -> bool:
    return type(module) is str and module.partition(".")[0] in tables.PACKAGES


def _public(module: str) -> str:
    """`numpy.linalg._linalg` as `numpy.linalg`."""
    first, *rest = module.split(".")
    private = next((at for at, part in enumerate(rest) if part.startswith("_")), len(rest))
    return ".".join([first, *rest[:private]])


def _ufunc_module(ufunc: np.ufunc) -> str:
    for module in ("numpy", "scipy.special"):
        if module in sys.modules and vars(sys.modules[module]).get(ufunc.__name__) is ufunc:
            return module
    return "ufunc"
