"""A Jupyter kernel that times its own cells, display included."""

import ast
import os
import subprocess

from jupyter_client.manager import KernelManager

ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"), "1")
STOPWATCH = """
import time as _time
import numpy as np
_marks = []
for _event in ("pre_execute", "post_execute"):
    get_ipython().events.register(_event, lambda: _marks.append(_time.{clock}()))
"""
# ru_maxrss is in kilobytes, but in bytes on macOS.
PEAK_BYTES = (
    "__import__('resource').getrusage(0).ru_maxrss"
    " * (1 if __import__('sys').platform == 'darwin' else 1024)"
)


class Kernel:
    def __init__(self, clock, rounds):
        self.clock, self.rounds = clock, rounds

    def __enter__(self):
        self._manager = KernelManager(ip="127.0.0.1")
        self._manager.start_kernel(
            env=os.environ | ONE_THREAD,
            extra_arguments=["--HistoryManager.enabled=False"],
            stderr=subprocess.DEVNULL,
        )
        self._client = self._manager.client()
        self._client.start_channels()
        self._client.wait_for_ready(120)
        self.run(STOPWATCH.format(clock=self.clock))
        self.run("%load_ext nbdebug")
        return self

    def __exit__(self, *_):
        self._client.stop_channels()
        self._manager.shutdown_kernel(now=True)

    def run(self, cell, expression="None"):
        """Run a cell as JupyterLab does, and then give the value of an expression."""
        reply = self._client.execute_interactive(
            cell, user_expressions={"it": expression}, allow_stdin=True, output_hook=lambda _: None
        )["content"]
        answer = reply["user_expressions"]["it"] if reply["status"] == "ok" else reply
        if answer["status"] != "ok":
            raise RuntimeError(f"{answer['ename']}: {answer['evalue']}")
        return ast.literal_eval(answer["data"]["text/plain"])

    def value(self, expression):
        return self.run("pass", expression)

    def seconds(self, cell):
        return self.run(cell, "_marks[-1] - _marks[-2]")

    def best(self, *cells):
        """The least time of each cell, over interleaved rounds."""
        rounds = [[self.seconds(cell) for cell in cells] for _ in range(self.rounds)]
        return [min(times) for times in zip(*rounds, strict=True)]

    def peak_megabytes(self):
        return self.value(PEAK_BYTES) / 1e6

    def resident_megabytes(self):
        return self.value("__import__('psutil').Process().memory_info().rss") / 1e6
