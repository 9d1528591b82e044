"""Do the main job in a real kernel, with the installed nbdebug. Run it outside a checkout."""

import os
import sys
from importlib.resources import files
from pathlib import Path

from jupyter_client.manager import start_new_kernel

CELLS = {
    "%load_ext nbdebug\nimport numpy as np\n%watch größe": "größe",
    "%%graphrun\nfor step in range(20):\n    größe = np.exp(np.arange(3.0) * step * 30)": "step 12",
    "%tfprof scope": "größe",
    "%tfdbg pt größe:0[0]": "1.",
}


def run_cell(client, code):
    """The text that a cell shows, and whether it shows a widget."""
    messages = []
    reply = client.execute_interactive(code, timeout=120, output_hook=messages.append)
    assert reply["content"]["status"] == "ok", reply["content"]
    contents = [message["content"] for message in messages]
    text = "".join(c.get("text") or c.get("data", {}).get("text/plain", "") for c in contents)
    kinds = {kind for content in contents for kind in content.get("data", {})}
    return text, "application/vnd.jupyter.widget-view+json" in kinds


def main():
    package = Path(str(files("nbdebug")))
    assert "site-packages" in package.parts, f"{package} is not an installed copy"
    assert (package / "py.typed").exists()
    assert len(list(package.glob("display/frontend/*.bundle.js"))) == 2
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    manager, client = start_new_kernel(env=os.environ | ascii_only | {"NBDEBUG_STRICT": "1"})
    try:
        for code, expected in CELLS.items():
            text, has_widget = run_cell(client, code)
            assert expected in text, f"{code!a} gave {text!a}"
            assert has_widget == code.startswith(("%%graphrun", "%tfprof")), ascii(code)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    print(f"nbdebug works as installed on Python {sys.version.split()[0]}")


if __name__ == "__main__":
    main()
