"""The example workloads, lengthened, plain against recorded."""

from tests.support import example

# The sizes are fixed, so that every checkout and machine does the same work. Plain, the rows on
# tiny arrays and elements take 0.1 to 0.2 s, and the others up to a second.
EDITS = {
    "mlp": {"range(10)": "range(140)"},
    "kmeans": {"range(50)": "range(1300)", "< 1e-6": "< 0"},
    "transformer": {"in range(4)]": "in range(4)] * 70"},
    "stencil": {"range(40)": "range(1000)"},
    "small_arrays": {"range(2000)": "range(25_000)"},
    "kalman": {"range(50)": "range(3000)"},
    "alignment": {"n = 20": "n = 320"},
    "lu": {"n = 16": "n = 250"},
    "scalar_loop": {"j in range(60)": "j in [*range(60)] * 80"},
    "scalar_calls": {'"kitten" * 25': '"kitten" * 2500'},
}


def lengthened(name):
    text = example(name).partition("if __name__")[0]
    for old, new in EDITS[name].items():
        assert text.count(old) == 1, f"{name} no longer has one {old!r}"
        text = text.replace(old, new)
    return text


def times(name, kernel):
    return kernel.times(lengthened(name))
