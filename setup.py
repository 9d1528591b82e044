"""Compile the recorder's core if there is a C compiler. Without one, the same source is run.

Cython takes its C types from .pxd files, which are written here from the source's own annotations.
"""

import ast
import os
import re
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from Cython.Compiler.Options import get_directive_defaults
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError

KERNELS = "nbdebug.arrays.kernels"  # written in Cython, with its .pxd
CONSTANTS = ["nbdebug.arrays.natures", "nbdebug.checks.screens", "nbdebug.recorder.codes"]
# Their objects form no cycles, or are unlinked by hand, so the cycle collector need not see them.
UNCOLLECTED = ["nbdebug.recorder.rows", "nbdebug.recorder.storage"]
COMPILED = [
    *UNCOLLECTED,
    *(f"nbdebug.recorder.{name}" for name in ("retention", "screening", "core", "indexing")),
    *(f"nbdebug.recorder.{name}" for name in ("blanks", "filling")),
    *(f"nbdebug.sources.{name}" for name in ("lengths", "frames", "operands", "sites")),
    *(f"nbdebug.sources.{name}" for name in ("calls", "stores", "elements", "nodes", "marks")),
    *(f"nbdebug.arrays.{name}" for name in ("parts", "lending")),
    *(f"nbdebug.sources.pytorch.{name}" for name in ("parameters", "optimizers", "backward")),
    "nbdebug.sources.jax.trees",
]
# Without the last two, a loop that compares or sums floats stays scalar. They need no library.
VECTORISING = ["-O3", "-fno-trapping-math", "-fopenmp-simd"]
C_TYPES = {"int": "int64_t", "float": "double", "bool": "bint", "list": "list", "dict": "dict"}
DIRECTIVES = {
    "annotation_typing": False,
    "infer_types": True,
    "auto_pickle": False,
    "binding": False,  # these two make a tap a plain C function of one argument
    "always_allow_keywords": False,
}


def path_of(module, suffix):
    return Path(module.replace(".", "/") + suffix)


def parsed(module):
    return ast.parse(path_of(module, ".py").read_text(encoding="utf-8")).body


def compiled_classes():
    """Each class that becomes a C type, with its base or None."""
    bases = dict.fromkeys(("Deaths", "Measures", "Table", "Watch"))
    for node in (node for module in COMPILED for node in parsed(module)):
        if isinstance(node, ast.ClassDef):
            base = ast.unparse(node.bases[0]) if node.bases else None
            if base is None or base in bases:
                bases[node.name] = base
    return bases


CLASSES = compiled_classes()


def c_type(annotation, types):
    text = ast.unparse(annotation)
    name = text.removesuffix(" | None").partition("[")[0]
    is_number = name in ("int", "float", "bool")
    if is_number and name != text:
        return "object"
    return types.get(name, "object")


def declare_function(function, keyword, types):
    """Special methods, and taps, which are marked by `/`, stay Python's kind of function."""
    if function.name.startswith("__") or function.args.posonlyargs:
        return []
    annotated = [node for node in ast.walk(function) if isinstance(node, ast.AnnAssign)]
    variables = {node.target.id: c_type(node.annotation, types) for node in annotated}
    listed = ", ".join(f"{name}={kind}" for name, kind in variables.items())
    parameters = [
        f"{c_type(each.annotation, types)} {each.arg}" if each.annotation else each.arg
        for each in function.args.args
    ]
    keyword = "cdef" if function.name.startswith("_") else keyword
    returns = c_type(function.returns, types)
    # Without this, a call from another module would ask Python whether it had raised, each time.
    on_error = " except? -1" if returns in ("int64_t", "double", "bint") else ""
    return [
        *([f"@cython.locals({listed})"] if listed else []),
        f"{keyword} {returns} {function.name}({', '.join(parameters)}){on_error}",
    ]


def declare_class(node, types):
    base = CLASSES[node.name]
    is_final = base is None and node.name not in CLASSES.values()
    # A method that Python could both call and override would be looked up at each call.
    keyword = "cpdef" if is_final else "cdef"
    members = []
    for member in node.body:
        if isinstance(member, ast.AnnAssign):
            members.append(f"cdef public {c_type(member.annotation, types)} {member.target.id}")
        elif isinstance(member, ast.FunctionDef):
            members += declare_function(member, keyword, types)
    heading = f"cdef class {node.name}({base}):" if base else f"cdef class {node.name}:"
    return ["@cython.final"] * is_final + [heading, *(f"    {m}" for m in members or ["pass"])]


def declare_module(module):
    lines = ["cimport cython", "from libc.stdint cimport int64_t"]
    lines.append('cdef extern from "inline.h": pass')
    known = [KERNELS, *CONSTANTS, *COMPILED]
    body = parsed(module)
    own = [node.name for node in body if isinstance(node, ast.ClassDef) and node.name in CLASSES]
    types = C_TYPES | {name: name for name in own}
    for node in body:
        if isinstance(node, ast.ImportFrom):
            for name in (alias.name for alias in node.names):
                if f"{node.module}.{name}" in known or (node.module in known and name in CLASSES):
                    lines.append(f"from {node.module} cimport {name}")
                    types[name] = name
        elif isinstance(node, ast.ClassDef) and node.name in CLASSES:
            lines += declare_class(node, types)
        elif isinstance(node, ast.FunctionDef):
            lines += declare_function(node, "cpdef", types)
        elif isinstance(node, ast.AnnAssign):
            lines.append(f"cdef {c_type(node.annotation, types)} {node.target.id}")
    return lines


def declare_constants(module):
    assignments = [node for node in parsed(module) if isinstance(node, ast.Assign)]
    return ["cdef enum:", *(f"    {ast.unparse(node)}" for node in assignments)]


def extension_for(module):
    return Extension(
        module,
        [str(path_of(module, ".pyx" if module == KERNELS else ".py"))],
        include_dirs=["nbdebug/arrays"],
        define_macros=[("Py_LIMITED_API", "0x030B0000"), ("CYTHON_USE_TP_FINALIZE", "0")],
        extra_compile_args=["/std:c11"]  # for _Pragma
        if os.name == "nt"
        else [*(VECTORISING if module == KERNELS else ["-O2"]), "-g0", "-fno-plt"],
        py_limited_api=True,
    )


def translate(extensions):
    """Give each extension its source in C."""
    is_stale = False  # Cython misses some of the modules that depend on a changed declaration
    for modules, declare in ((CONSTANTS, declare_constants), (COMPILED, declare_module)):
        for module in modules:
            path, text = path_of(module, ".pxd"), "\n".join(declare(module)) + "\n"
            if not path.exists() or path.read_text() != text:
                path.write_text(text)
                is_stale = True
    get_directive_defaults().setdefault("no_gc", False)  # so that a whole module can have it
    for extension in extensions:
        directives = DIRECTIVES | {"no_gc": extension.name in UNCOLLECTED}
        [in_c] = cythonize(
            extension, build_dir="build", compiler_directives=directives, quiet=True, force=is_stale
        )
        extension.sources, extension.depends = in_c.sources, in_c.depends


class BuildAllOrNone(build_ext):
    """The compiled modules call each other's C functions, so some without the rest are no use."""

    def get_ext_filename(self, fullname):
        """Python 3.15 adds the platform to the suffix, and earlier ones would not find the file."""
        return re.sub(r"\.abi3-[^.]+\.so$", ".abi3.so", super().get_ext_filename(fullname))

    def run(self):
        self.parallel = os.cpu_count()
        # For an editable install these are in the checkout, where an older build may lie.
        targets = [self.get_ext_fullpath(extension.name) for extension in self.extensions]
        translate(self.extensions)
        try:
            super().run()
        except (BaseError, CCompilerError) as error:
            self.warn(f"nbdebug's core was not compiled, so recording will be slower: {error}")
            for target in targets:
                Path(target).unlink(missing_ok=True)
            self.extensions = []


if sysconfig.get_config_var("Py_GIL_DISABLED"):  # the stable ABI does not cover these builds
    setup()
else:
    setup(
        ext_modules=[extension_for(module) for module in (KERNELS, *COMPILED)],
        cmdclass={"build_ext": BuildAllOrNone},
        options={"bdist_wheel": {"py_limited_api": "cp311"}},
    )
