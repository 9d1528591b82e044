"""The compiled core and the same source as plain Python give the same Run."""

import os
import pickle
import subprocess
import sys
import zlib

import numpy as np
import pytest

from nbdebug.analysis.faults import value_findings
from nbdebug.analysis.faults.lineage import Lineage
from nbdebug.recorder import core
from tests.support import DATA, record_source

pytestmark = [
    pytest.mark.skipif(core.__file__.endswith(".py"), reason="the core is not compiled"),
    pytest.mark.xdist_group("twins"),
]

PROGRAMS = sorted(DATA.glob("programs/*.py"))


def described(path):
    """All but times. Norms come apart, since the two add their squares in another order."""
    np.random.seed(0)
    try:
        run = record_source(path.read_text(encoding="utf-8"))[0]
    except ImportError:
        return None
    tensors = run.all_tensors
    faults = value_findings(Lineage(run))
    exact = {
        "nodes": [
            (n.name, n.op_type, n.kind, n.inputs, n.expression, len(n.signatures))
            for n in run.nodes.values()
        ],
        "totals": [
            (t.count, t.steps, t.bad, t.allocated_bytes, t.output_bytes)
            for t in (node.totals for node in run.nodes.values())
        ],
        "edges": [
            (e.id, e.node.name, e.step, [(t.name, t.index) for t in (*e.inputs, *e.writes_read)])
            for e in run.executions
        ],
        "tensors": [(t.name, t.index, t.layout, t.health, t.missing) for t in tensors],
        "values": [None if t.value is None else zlib.crc32(t.value.tobytes()) for t in tensors],
        "names": (run.aliases, {name: (t.name, t.index) for name, t in run.variables.items()}),
        "loops": [(o.header, o.passes, o.recorded_steps, o.kept_steps) for o in run.loops],
        "events": [(event.kind, event.execution.id, event.details) for event in run.events],
        "findings": [(f.kind, f.severity, f.message) for f in faults],
        "gaps": [(each.what, each.count, each.line) for each in run.unchecked],
        "bytes": (run.peak.nbytes, run.kept_bytes),
    }
    return exact, [-1 if t.norm is None else t.norm for t in tensors]


@pytest.fixture(scope="module")
def uncompiled(tmp_path_factory):
    result = tmp_path_factory.mktemp("twins") / "described"
    command = [sys.executable, "-W", "ignore", "-m", "tests.recorder.test_twins", result]
    environment = os.environ | {"NBDEBUG_UNCOMPILED": "1"}
    subprocess.run(command, cwd=DATA.parents[1], env=environment, check=True)
    return pickle.loads(result.read_bytes())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_both_cores_give_the_same_run(path, uncompiled):
    if uncompiled[path.stem] is None:
        pytest.skip("it needs a library that is not installed")
    (exact, norms), (expected, expected_norms) = described(path), uncompiled[path.stem]
    for aspect in exact:
        assert exact[aspect] == expected[aspect], aspect
    np.testing.assert_allclose(norms, expected_norms, rtol=1e-4)


if __name__ == "__main__":
    assert core.__file__.endswith(".py")
    with open(sys.argv[1], "wb") as file:
        pickle.dump({path.stem: described(path) for path in PROGRAMS}, file)
