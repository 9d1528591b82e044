"""Do the main job in a real kernel, with the installed nbdebug. Run it outside a checkout.

python check_installed.py compiled|uncompiled
"""

import os
import subprocess
import sys
import tempfile
from importlib import metadata
from importlib.resources import files
from pathlib import Path

import nbformat
from jupyter_client.manager import start_new_kernel

SOURCE = Path(__file__).resolve().parents[1] / "nbdebug"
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


def check_files(is_compiled):
    """The wheel held every module, the front end and py.typed, and else only abi3 extensions."""
    assert "site-packages" in Path(str(files("nbdebug"))).parts, "this is not an installed copy"
    listed = [path for path in metadata.files("nbdebug") if path.suffix != ".pyc"]
    held = {Path(path) for path in listed if not path.parts[0].endswith(".dist-info")}
    wanted = {
        path.relative_to(SOURCE.parent)
        for path in SOURCE.rglob("*")
        if path.suffix in (".py", ".js", ".css", ".typed")
    }
    extensions = {path for path in held if path.name.endswith(".abi3.so")}
    assert held - extensions == wanted, (held - extensions) ^ wanted
    assert bool(extensions) == is_compiled, extensions
    assert all(path.with_suffix("").with_suffix(".py") in held for path in extensions)
    if is_compiled:
        assert "Tag: cp311-abi3-" in metadata.distribution("nbdebug").read_text("WHEEL")


def check_commands():
    """The command line and pytest's entry point both fail for a fault."""
    code = "import numpy as np\ndef test_it(): print(np.zeros(2) / np.zeros(2))\n"
    cells = [nbformat.v4.new_code_cell(source) for source in (code, "test_it()")]
    commands = {"nbdebug --fail_on fault --html n.html n.ipynb": 3, "pytest --nbdebug": 1}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_it.py").write_text(code)
        nbformat.write(nbformat.v4.new_notebook(cells=cells), os.path.join(folder, "n.ipynb"))
        for command, status in commands.items():
            words = [sys.executable, "-m", *command.split()]
            done = subprocess.run(words, cwd=folder, capture_output=True)
            assert (done.returncode, b"First NaN" in done.stdout) == (status, True), done
        assert b"First NaN" in Path(folder, "n.html").read_bytes()


def main(core):
    is_compiled = {"compiled": True, "uncompiled": False}[core]
    check_files(is_compiled)
    check_commands()
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    manager, client = start_new_kernel(env=os.environ | ascii_only | {"NBDEBUG_STRICT": "1"})
    try:
        for code, expected in CELLS.items():
            text, has_widget = run_cell(client, code)
            assert expected in text, f"{code!a} gave {text!a}"
            assert has_widget == code.startswith(("%%graphrun", "%tfprof")), ascii(code)
        versions, _ = run_cell(client, "import nbdebug; nbdebug.show_versions()")
        assert ("not compiled" not in versions) == is_compiled, versions
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    print(f"nbdebug works as installed ({core}) on Python {sys.version.split()[0]}")


if __name__ == "__main__":
    main(*sys.argv[1:])
