"""A Jupyter kernel that takes the CPU time of its own cells, display included."""

import ast
import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from jupyter_client.manager import KernelManager

ENVIRONMENT = {
    **dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"), "1"),
    "MPLBACKEND": "Agg",
    "PYTHONHASHSEED": "0",
}
# Left to itself, glibc moves these as a program runs, and a plain time can double with them.
FIXED_MALLOC = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    "MALLOC_TOP_PAD_": str(64 << 20),
}
# The stopwatch is kept in the shell's `meta`, where it outlives a reset of the namespace.
SETUP = """
import numpy as np, pandas, scipy.optimize, scipy.stats, sklearn.ensemble, sklearn.linear_model
import time
get_ipython().meta.clock = time.process_time
get_ipython().events.register(
    "pre_execute", lambda meta=get_ipython().meta: meta.update(start=meta.clock())
)
%load_ext nbdebug
"""
WIDGET = "application/vnd.jupyter.widget-view+json"
OURS = re.compile(r'nbd-|^<div style="border-left:4px')  # a panel, or a card alone
ALWAYS = "on"
ELAPSED = "get_ipython().meta.clock() - get_ipython().meta.start"
# ru_maxrss is in kilobytes, but in bytes on macOS.
PEAK_BYTES = (
    "__import__('resource').getrusage(0).ru_maxrss"
    " * (1 if __import__('sys').platform == 'darwin' else 1024)"
)


class CellError(Exception):
    pass


class Unasked(str):
    """A cell that is to run after `%graphrun on`."""


class Times(NamedTuple):
    plain: float
    recorded: float

    def __str__(self):
        plain, recorded = (f"{seconds * 1e3:9.1f} ms" for seconds in self)
        return f"{plain}{recorded}{self.recorded / self.plain:8.2f}x"


class Kernel:
    def __init__(self, checkout, rounds, flags, fixes_malloc=True):
        self.checkout, self.rounds, self.flags = checkout, rounds, flags
        self.environment = os.environ | ENVIRONMENT | {"PYTHONPATH": str(checkout)}
        if fixes_malloc:
            self.environment |= FIXED_MALLOC
        self.is_always = flags == ALWAYS
        self.printed = ""  # the latest cell's outputs, without nbdebug's own
        self.cards = []  # and those, as text

    def __enter__(self):
        self._is_on = False
        self._manager = KernelManager(ip="127.0.0.1")
        self._manager.start_kernel(
            env=self.environment,
            cwd=self.checkout,
            extra_arguments=["--HistoryManager.enabled=False"],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self._client = self._manager.client()
        self._client.start_channels()
        self._client.wait_for_ready(120)
        loaded = self.run(SETUP, "__import__('nbdebug').__file__")
        assert Path(loaded).is_relative_to(self.checkout), f"the kernel loaded {loaded}"
        return self

    def __exit__(self, *_):
        self._client.stop_channels()
        self._manager.shutdown_kernel(now=True)

    def restart(self):
        self.__exit__()
        self.__enter__()

    def run(self, cell, expression="None", timeout=None):
        """Run a cell as JupyterLab does, and then give the value of an expression."""
        messages = []
        reply = self._client.execute_interactive(
            cell,
            user_expressions={"it": expression},
            allow_stdin=True,
            stop_on_error=False,
            timeout=timeout,
            output_hook=lambda message: messages.append(message["content"]),
        )["content"]
        self._note_outputs(messages)
        answer = reply["user_expressions"]["it"] if reply["status"] == "ok" else reply
        if answer["status"] != "ok":
            raise CellError(f"{answer['ename']}: {answer['evalue']}")
        return ast.literal_eval(answer["data"]["text/plain"])

    def _note_outputs(self, messages):
        # Warnings quote line numbers, and `%%graphrun` takes up a line.
        streams = ("stdout", "stderr") if self.is_always else ("stdout",)
        texts = [m["text"] for name in streams for m in messages if m.get("name") == name]
        shown = [m["data"] for m in messages if "data" in m and "comm_id" not in m]
        ours = [data for data in shown if OURS.search(data.get("text/html", ""))]
        theirs = [data for data in shown if data not in ours and WIDGET not in data]
        self.printed = "".join(texts) + "".join(map(repr, theirs))
        self.cards = [data["text/plain"] for data in ours]

    def value(self, expression):
        return self.run("pass", expression)

    def seconds(self, cell, timeout=None):
        if self._is_on != isinstance(cell, Unasked):
            self._is_on = not self._is_on
            self.run(f"%graphrun {'on' if self._is_on else 'off'}")
        return self.run(cell, ELAPSED, timeout)

    def recorded(self, cell, flags=""):
        if self.is_always:
            return Unasked(cell)
        return f"%%graphrun {self.flags} {flags}\n{cell}"

    def warm_up(self):
        """A kernel's first recording loads the display."""
        self.seconds(self.recorded("np.ones(3) + 1"))

    def best(self, *cells, rounds=None):
        """The least time of each cell, over interleaved rounds."""
        taken = [[self.seconds(cell) for cell in cells] for _ in range(rounds or self.rounds)]
        return [min(times) for times in zip(*taken, strict=True)]

    def times(self, plain, other=None):
        """A cell against the same cell recorded, or against another."""
        self.warm_up()
        return Times(*self.best(plain, other or self.recorded(plain)))

    def peak_megabytes(self):
        return self.value(PEAK_BYTES) / 1e6

    def resident_megabytes(self):
        return self.value("__import__('psutil').Process().memory_info().rss") / 1e6
