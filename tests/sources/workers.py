"""Programs that hand out tasks, of which the one numbered BAD makes a NaN."""

import sys

import nbdebug
from tests.support import record_source, run_source
from tests.transparency import fingerprint

START = """\
import numpy as np
def f(n):
    x = np.arange(4.0) + abs(n - BAD)
    y = x / x
    return y.sum()
def block(b):
    return b / b
A = np.abs(np.arange(400.0).reshape(20, 20) - 7 * BAD)
"""
IN_F, IN_BLOCK = ("x / x", 4), ("b / b", 7)
HEALTHY = -5


def main_namespace(monkeypatch, **variables):
    """Pools find a function by its name in `__main__`."""
    module = type(sys)("__main__")
    monkeypatch.setitem(sys.modules, "__main__", module)
    vars(module).update(variables)
    return vars(module)


def alarms(run):
    return [finding for finding in nbdebug.diagnose(run) if finding.severity != "note"]


def check_api(text, place, namespace):
    """The healthy job is quiet and unchanged, and the other gets one finding, which is returned."""
    namespace["BAD"] = HEALTHY
    plain = fingerprint(run_source(START + text, namespace).pop("result"))
    run = record_source(START + text, namespace)[0]
    assert fingerprint(namespace.pop("result")) == plain
    assert (alarms(run), run.unchecked) == ([], [])
    assert any(node.expression == place[0] for node in run.nodes.values())
    namespace["BAD"] = 37
    run = record_source(START + text, namespace)[0]
    del namespace["result"]
    finding, *others = alarms(run)
    assert others == [], [(each.title, each.message) for each in (finding, *others)]
    assert (finding.severity, finding.kind) == ("fault", "nan")
    assert (finding.expression, finding.line) == place
    assert run.tensor(finding.tensor).task.key == finding.task
    return run, finding
