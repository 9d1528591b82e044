"""Rules for the recorder's packages that import-linter's layers do not cover."""

import ast
import graphlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ("run", "ops", "arrays", "checks", "recorder", "instrument", "sources")
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_bytes()
    )
    for package in PACKAGES
    for path in ROOT.glob(f"nbdebug/{package}/**/*.py")
}
# These ask in order to do something else than record a value.
MAY_ASK_FOR_NDARRAY = {
    "nbdebug.checks.integers": "what an adapter gave is told from a plain argument",
    "nbdebug.checks.nonfinite": "the same",
    "nbdebug.checks.tables.lookups": "the same",
    "nbdebug.checks.tables.overlay": "the same",
    "nbdebug.checks.convergence": "SciPy's results hold plain arrays, which are not recorded",
    "nbdebug.checks.slopes": "the same",
    "nbdebug.recorder.injection": "an injected value is given the type of the one it replaces",
    "nbdebug.run.equality": "snapshots are compared",
    "nbdebug.run.values": "snapshots are ndarrays, whatever they are of",
    "nbdebug.sources.callees": "a subclass's inherited method is named after ndarray",
}


def imports_in(tree, modules):
    """Wherever they stand: in a function or under TYPE_CHECKING too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                yield inner if inner in modules else node.module


def in_order(modules):
    needs = {name: set(imports_in(tree, modules)) for name, tree in modules.items()}
    return list(graphlib.TopologicalSorter(needs).static_order())


def asks_for_ndarray(tree):
    """Any use of the class, but to call it, to read its members or to annotate."""
    harmless = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            is_lookup = ast.unparse(node.func) in ("hasattr", "getattr")
            harmless |= {node.func, *node.args[:is_lookup]}
        elif isinstance(node, ast.Attribute):
            harmless.add(node.value)
        elif note := getattr(node, "annotation", None) or getattr(node, "returns", None):
            harmless |= {*ast.walk(note)}
    names = (
        getattr(n, "attr", None) or getattr(n, "id", None) for n in {*ast.walk(tree)} - harmless
    )
    return "ndarray" in names


def test_the_files_form_no_import_cycle():
    order = in_order(MODULES)
    assert order.index("nbdebug.arrays.kernels") < order.index("nbdebug.recorder.core")


def test_a_cycle_through_a_type_only_import_is_seen():
    texts = {"p.a": "from p import b", "p.b": "if TYPE_CHECKING:\n    from p.a import A"}
    with pytest.raises(graphlib.CycleError):
        in_order({name: ast.parse(text) for name, text in texts.items()})


def test_only_adapters_ask_whether_a_value_is_an_ndarray():
    asking = {name for name, tree in MODULES.items() if asks_for_ndarray(tree)}
    assert "nbdebug.arrays.numpy" in asking
    outside = {name for name in asking if not name.startswith("nbdebug.arrays.")}
    assert outside <= MAY_ASK_FOR_NDARRAY.keys()
