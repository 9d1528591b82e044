"""Interrupt a recorded loop at random moments in a real kernel, and count the panels that show.

python -m scripts.press_stop [COUNT]
"""

import os
import random
import sys
import threading
import time
from collections import Counter

from jupyter_client.manager import start_new_kernel

CELL = """%%graphrun
def layer(v):
    return np.tanh(v @ v)
w = np.eye(4) * 1.0
print("running", flush=True)
while True:
    w = layer(w) + sum(k * w[0, 0] for k in range(3))
"""


def stop(manager, client, pauses):
    """Run the loop, and press Stop after each pause in seconds. Says what came of it."""
    contents, outcome = [], []
    # Python drops an interrupt that lands in a finaliser, and the user then presses again.
    again = threading.Timer(10, lambda: (outcome.append("ignored"), manager.interrupt_kernel()))

    # A late press can land in ipykernel itself, which then sends no reply. It still goes idle.
    request = client.execute(CELL, stop_on_error=False)
    while not contents or contents[-1].get("execution_state") != "idle":
        message = client.get_iopub_msg(timeout=120)
        if message["parent_header"].get("msg_id") != request:
            continue
        contents.append(message["content"])
        if "running" in message["content"].get("text", ""):
            for pause in pauses:
                time.sleep(pause)
                manager.interrupt_kernel()
            again.start()
    again.cancel()
    shown = [content.get("data", {}) for content in contents]
    has_card = any("Interrupted" in data.get("text/html", "") for data in shown)
    has_widget = any("application/vnd.jupyter.widget-view+json" in data for data in shown)
    if not (has_card and has_widget):
        print(*(str(content)[:3000] for content in contents), sep="\n", file=sys.stderr)
    return [*outcome, "panel" if has_card and has_widget else "no panel"]


def count_outcomes(stops, presses=1):
    manager, client = start_new_kernel(env=os.environ | {"NBDEBUG_STRICT": "1"})
    rng, counts = random.Random(0), Counter()
    try:
        client.execute_interactive("%load_ext nbdebug\nimport numpy as np", timeout=120)
        for _ in range(stops):
            counts.update(stop(manager, client, [rng.uniform(0.005, 0.06) for _ in range(presses)]))
        return counts
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


if __name__ == "__main__":
    stops = int(sys.argv[1]) if sys.argv[1:] else 200
    once, twice = count_outcomes(stops), count_outcomes(stops, presses=2)
    print(f"One press: {dict(once)}. Two presses: {dict(twice)}.")
    sys.exit(once["no panel"] + twice["no panel"] > 0)
