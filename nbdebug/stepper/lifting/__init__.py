"""Lifting a recorded step of NumPy code into a Graph that the executor runs.

The step is first rehearsed on real, aliased memory and checked against the record. An op that
cannot be repeated is frozen at its recorded result. Guards then stop a replay wherever a changed
value could have led the real program somewhere that the record does not show.

The rehearsal begins at the start of a short run, or at the checkpoint that `-t` takes. In the Graph
a write makes a new version of its memory, so cached values stay valid. `Stepper.from_run` lists the
guards.
"""

from nbdebug.stepper.lifting.guards import GuardError
from nbdebug.stepper.lifting.lifted import Lifted, lift

__all__ = ["GuardError", "Lifted", "lift"]
