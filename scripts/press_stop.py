"""Interrupt a recorded loop at random moments in a real kernel, and count the panels that show.

python -m scripts.press_stop [COUNT]
"""

import os
import random
import sys
import time

from jupyter_client.manager import start_new_kernel

CELL = """%%graphrun
def layer(v):
    return np.tanh(v @ v)
w = np.eye(4) * 1.0
print("running", flush=True)
while True:
    w = layer(w) + sum(k * w[0, 0] for k in range(3))
"""


def gives_a_panel(manager, client, pauses):
    """Press Stop after each pause, in seconds."""
    shown = []

    def note(message):
        shown.append(message["content"].get("data", {}))
        if "running" in message["content"].get("text", ""):
            for pause in pauses:
                time.sleep(pause)
                manager.interrupt_kernel()

    client.execute_interactive(CELL, timeout=120, stop_on_error=False, output_hook=note)
    has_card = any("Interrupted" in data.get("text/html", "") for data in shown)
    return has_card and any("application/vnd.jupyter.widget-view+json" in data for data in shown)


def count_panels(stops, second_press=False):
    manager, client = start_new_kernel(env=os.environ | {"NBDEBUG_STRICT": "1"})
    rng = random.Random(0)
    try:
        client.execute_interactive("%load_ext nbdebug\nimport numpy as np", timeout=120)
        pauses = ([rng.uniform(0.01, 0.06), rng.uniform(0, 0.05)] for _ in range(stops))
        return sum(gives_a_panel(manager, client, two[: 1 + second_press]) for two in pauses)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


if __name__ == "__main__":
    stops = int(sys.argv[1]) if sys.argv[1:] else 200
    counts = count_panels(stops), count_panels(stops, second_press=True)
    print(f"Of {stops} Stops, {counts[0]} gave a panel; with a second press, {counts[1]}.")
    sys.exit(counts != (stops, stops))
