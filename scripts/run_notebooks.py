"""Run the tutorials and save their outputs in place: `python scripts/run_notebooks.py [FILE ...]`.

What is saved needs no kernel, and holds nothing that belongs to this machine or this session.
"""

import argparse
import os
import re
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

NOTEBOOKS = Path(__file__).resolve().parents[1] / "notebooks"
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
# The file that a kernel pretends a cell is in, as warnings name it.
CELL_FILE = re.compile(r"^.*ipykernel_\d+[/\\]\d+\.py", re.MULTILINE)


def execute(notebook: nbformat.NotebookNode, folder: Path) -> None:
    client = NotebookClient(
        notebook,
        kernel_name="python3",
        timeout=300,
        record_timing=False,
        store_widget_state=False,
        coalesce_streams=True,
    )
    with tempfile.TemporaryDirectory() as profile:
        settings = {"IPYTHONDIR": profile, "NBDEBUG_STRICT": "1", "OPENBLAS_NUM_THREADS": "1"}
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
        client.execute(cwd=str(folder), env=os.environ | settings | {"PATH": path})


def without_session(output: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """The output as a reader with no kernel should get it."""
    if "text" in output:
        output.text = CELL_FILE.sub("<cell>", output.text)
    if "data" not in output:
        return output
    output.data.pop(WIDGET_VIEW, None)
    output.metadata.pop(WIDGET_VIEW, None)
    return output


def refresh(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    execute(notebook, path.parent)
    notebook.metadata = nbformat.from_dict(METADATA)
    for cell in notebook.cells:
        cell.metadata = {"tags": tags} if (tags := cell.metadata.get("tags")) else {}
        if cell.cell_type == "code":
            cell.outputs = [without_session(output) for output in cell.outputs]
    path.write_text(nbformat.writes(notebook) + "\n", encoding="utf-8", newline="\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="all of notebooks/ by default")
    failures = 0
    for path in parser.parse_args().files or sorted(NOTEBOOKS.glob("*.ipynb")):
        start = time.monotonic()
        try:
            refresh(path)
        except CellExecutionError as error:
            failures += 1
            print(f"{path.name} failed, and is left as it was.\n{error}", file=sys.stderr)
        else:
            print(f"{path.name}: {time.monotonic() - start:.0f} s, {path.stat().st_size:,} bytes")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
