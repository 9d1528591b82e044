"""Everything observable about a program's run, for comparing plain with recorded."""

import contextlib
import io
import re
import struct
import sys
import traceback
import types
import warnings

import numpy as np

import nbdebug
from tests.support import record_source, register, run_source

_ADDRESS = re.compile(r"0x[0-9A-Fa-f]{6,}")


def fingerprint(value, depth=0):
    """A value down to its bits and memory layout."""
    kind = type(value).__name__
    if isinstance(value, np.ndarray) and not value.dtype.hasobject and value.dtype.kind != "T":
        array = np.asarray(value)
        flags = array.flags
        # Padding, as in a long double or an aligned record, may hold anything.
        content = repr(array) if array.dtype.char in "gGV" else array.tobytes()
        return kind, str(array.dtype), array.shape, array.strides, flags.writeable, content
    if isinstance(value, float):
        return kind, struct.pack("d", value)
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if isinstance(value, types.ModuleType | types.FunctionType | type):
        return kind, value.__name__
    if (parts := _framework_parts(value)) is not None:
        return kind, fingerprint(parts, min(depth, 1))
    if depth < 4:
        if isinstance(value, dict):
            return kind, [(repr(key), fingerprint(item, depth + 1)) for key, item in value.items()]
        if isinstance(value, list | tuple):
            return kind, [fingerprint(item, depth + 1) for item in value]
        if hasattr(value, "__dict__") and type(value).__module__.startswith(
            ("__main__", "sklearn")
        ):
            return kind, fingerprint(vars(value), depth + 1)
    try:
        return kind, _ADDRESS.sub("", repr(value))
    except Exception as error:
        return kind, type(error).__name__


def _framework_parts(value):
    """What matters of an object of PyTorch's or JAX's, whose repr rounds its numbers."""
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if jax and issubclass(type(value), jax.Array) and not value.is_deleted():
        is_key = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
        return str(value.aval), np.asarray(
            jax.random.key_data(value) if is_key else value
        ).tobytes()
    if torch is None:
        return None
    if issubclass(type(value), torch.nn.Module):
        return [*value.named_parameters(), *value.named_buffers()]
    if issubclass(type(value), torch.optim.Optimizer):
        return list(value.state.values())
    if type(value) not in (torch.Tensor, torch.nn.Parameter):
        return None
    if value.layout != torch.strided or value.is_meta or value.is_nested or value.is_quantized:
        return None
    dense = value.detach().resolve_conj().resolve_neg().clone(memory_format=torch.contiguous_format)
    content = dense.view(-1).view(torch.uint8).numpy().tobytes()
    layout = str(value.dtype), tuple(value.shape), value.stride()
    with contextlib.suppress(RuntimeError):  # for a view that autograd has given up on
        return *layout, content, value.grad if value.is_leaf else value.grad_fn.name()
    return *layout, content


def variables(namespace):
    return {name: fingerprint(value) for name, value in namespace.items() if name[:1] != "_"}


@contextlib.contextmanager
def observing():
    """Collect the output, warnings and exception of a block, and the random state after it."""
    seen, printed = {}, io.StringIO()
    np.random.seed(0)
    with (
        warnings.catch_warnings(record=True) as caught,
        contextlib.redirect_stdout(printed),
        np.errstate(),
        np.printoptions(),
    ):
        warnings.simplefilter("always")
        try:
            yield seen
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            first = next((n for n, f in enumerate(frames) if f.filename.startswith("<program")), 0)
            if not first:
                raise
            places = [(f.name, f.lineno, f.colno, f.end_colno) for f in frames[first:]]
            # IPython's tracebacks show the line that each frame ended on.
            ends = [frame.f_lineno for frame, _ in traceback.walk_tb(error.__traceback__)]
            seen["last lines"] = ends[first:]
            seen["exception"] = type(error), _ADDRESS.sub("", str(error)), places
    seen["output"] = _ADDRESS.sub("", printed.getvalue())
    seen["warnings"] = [(w.category, str(w.message), w.filename, w.lineno) for w in caught]
    seen["random"] = np.random.random()


def complaints(run):
    """The faults and warnings of a Run's verdict."""
    return [finding for finding in nbdebug.diagnose(run) if finding.severity != "note"]


def observe(text, runner, earlier=None, file=None, **options):
    namespace = {"__name__": "__main__"}
    with observing() as seen:
        if earlier:
            run_source(earlier[0], namespace, earlier[1])
        runner(text, namespace, file, **options)
    return seen | {"variables": variables(namespace)}


def differences(plain, recorded, path=""):
    if not (isinstance(plain, dict) and isinstance(recorded, dict)):
        return f"{path}: plain {plain!r:.600}, recorded {recorded!r:.600}"
    unequal = [key for key in plain | recorded if plain.get(key) != recorded.get(key)]
    return "\n".join(differences(plain.get(k), recorded.get(k), f"{path} {k}") for k in unequal)


def assert_transparent(text, earlier=None, **options):
    """Run a program plain and recorded, and require the same of both. Returns what was seen."""
    file, earlier = register(text), earlier and (earlier, register(earlier))
    plain = observe(text, run_source, earlier, file)
    recorded = observe(text, record_source, earlier, file, **options)
    assert recorded == plain, differences(plain, recorded)
    return plain
