"""A JupyterLab server on the loopback address, and notebooks opened in it with Chromium."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import nbformat
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[2]
TIMEOUT_MS = 90_000
_FOLDERS = (
    "JUPYTER_CONFIG_DIR",
    "JUPYTER_DATA_DIR",
    "JUPYTER_RUNTIME_DIR",
    "IPYTHONDIR",
    "JUPYTERLAB_SETTINGS_DIR",
    "JUPYTERLAB_WORKSPACES_DIR",
)
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
    "docmanager-extension/plugin": {"autosave": False},
}
_SERVER_FLAGS = (
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--ServerApp.port_retries=0",
    "--expose-app-in-browser",
    "--JupyterNotebookApp.expose_app_in_browser=True",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
)
_CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
_PANEL = "window.jupyterapp?.shell.currentWidget"


def find_chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def start_lab(folder):
    """A server with all its files under `folder`, and a browser for it."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    token, notebooks = secrets.token_hex(16), folder / "notebooks"
    notebooks.mkdir()
    command = [sys.executable, "-m", "jupyterlab", *_SERVER_FLAGS, f"--port={port}"]
    command += [f"--IdentityProvider.token={token}", f"--ServerApp.root_dir={notebooks}"]
    log = folder / "server.log"
    with log.open("wb") as output:
        server = subprocess.Popen(command, env=_environment(folder), stdout=output, stderr=output)
    try:
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(
                executable_path=find_chromium(), args=_CHROMIUM_FLAGS
            )
            lab = Lab(browser, f"http://127.0.0.1:{port}", token, notebooks)
            _wait_for(lab, server, log)
            yield lab
            browser.close()
    finally:
        server.terminate()
        try:
            server.wait(30)
        except subprocess.TimeoutExpired:
            server.kill()


def _environment(folder):
    environment = {**os.environ, **{name: str(folder / name) for name in _FOLDERS}}
    environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    environment |= {"PYTHONPATH": str(ROOT), "NBDEBUG_STRICT": "1"}
    for name, values in _SETTINGS.items():
        path = folder / "JUPYTERLAB_SETTINGS_DIR" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values), encoding="utf-8")
    return environment


def _wait_for(lab, server, log):
    deadline = time.monotonic() + TIMEOUT_MS / 1000
    while server.poll() is None and time.monotonic() < deadline:
        try:
            return lab.request("status")
        except OSError:
            time.sleep(0.2)
    raise RuntimeError(f"JupyterLab did not start:\n{log.read_text(errors='replace')}")


class Lab:
    def __init__(self, browser, url, token, folder):
        self.browser, self.url, self.token, self.folder = browser, url, token, folder

    def request(self, path, method="GET"):
        request = urllib.request.Request(f"{self.url}/api/{path}?token={self.token}", method=method)
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with without_proxy.open(request, timeout=30) as response:
            return json.loads(response.read() or "null")

    @contextmanager
    def open(self, content=None, *, app="lab", width=1280, height=1000, scale=1):
        """A page on a copy of a notebook, or on an empty one. `app` may be "notebook"."""
        name = f"{secrets.token_hex(4)}.ipynb"
        if content is None:
            kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
            content = nbformat.v4.new_notebook(metadata={"kernelspec": kernel})
        nbformat.write(content, self.folder / name)
        route = f"lab/workspaces/{name[:8]}/tree" if app == "lab" else "notebooks"
        context = self.browser.new_context(
            viewport={"width": width, "height": height},
            device_scale_factor=scale,
            permissions=["clipboard-read", "clipboard-write"],
        )
        context.set_default_timeout(TIMEOUT_MS)
        try:
            notebook = Notebook(context.new_page(), self.folder / name, self.url)
            notebook.visit(f"{self.url}/{route}/{name}?token={self.token}")
            yield notebook
        finally:
            context.close()
            for session in self.request("sessions"):
                if session["path"] == name:
                    self.request(f"sessions/{session['id']}", "DELETE")


class Notebook:
    """An open notebook. `problems` collects console errors and requests to other hosts."""

    def __init__(self, page, path, origin):
        self.page, self.path = page, path
        self.problems = []
        self.message_sizes = []  # of what the server sent over web sockets
        page.on("websocket", lambda channel: channel.on("framereceived", self._note_size))
        page.on("pageerror", lambda error: self.problems.append(str(error)))
        page.on("console", self._note_error)
        page.route(lambda url: not url.startswith((f"{origin}/", "blob:", "data:")), self._refuse)

    def _note_size(self, frame):
        self.message_sizes.append(len(frame))

    def _note_error(self, message):
        if message.type == "error":
            self.problems.append(f"{message.text} {message.location['url']}")

    def _refuse(self, route):
        self.problems.append(f"outside request: {route.request.url}")
        route.abort()

    def visit(self, url):
        self.page.goto(url)
        self.page.wait_for_function(f"{_PANEL}?.sessionContext?.session?.kernel?.status === 'idle'")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")
        self.page.evaluate("jupyterapp.shell.collapseLeft?.()")
        # What Jupyter logs while it starts is its own affair.
        self.problems[:] = [text for text in self.problems if text.startswith("outside request")]

    def start(self, source):
        """Add a cell and start it. Returns the cell's element."""
        index = self.page.evaluate(
            f"""(source) => {{
                const notebook = {_PANEL}.content, index = notebook.widgets.length;
                notebook.model.sharedModel.insertCell(
                    index, {{cell_type: "code", source, metadata: {{trusted: true}}}});
                notebook.activeCellIndex = index;
                window.cellDone = jupyterapp.commands.execute("notebook:run-cell");
                return index;
            }}""",
            source,
        )
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index)

    def run_all(self):
        self.page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")

    @cached_property
    def _devtools(self):
        return self.page.context.new_cdp_session(self.page)

    def slow_down(self, times):
        self._devtools.send("Emulation.setCPUThrottlingRate", {"rate": times})

    def finish(self):
        self.page.evaluate("cellDone.then(() => {}, () => {})")

    def run(self, source):
        """Add a cell and run it to its end, which must come without an exception."""
        cell = self.start(source)
        self.finish()
        errors = cell.locator("[data-mime-type='application/vnd.jupyter.stderr']").all_inner_texts()
        assert not [text for text in errors if "Error" in text], errors
        return cell

    def widget(self, source):
        """Run a cell and give the first nbdebug widget that it shows."""
        widget = self.run(source).locator(".nbd-live").first
        widget.locator(":scope:not(.nbd-dormant)[aria-busy=false]").wait_for()
        return widget

    def printed(self, expression):
        output = self.run(f"print({expression})").locator(".jp-OutputArea-output")
        return output.inner_text().strip()

    def settle(self):
        """Wait until the kernel has answered every widget."""
        self.page.wait_for_selector(".nbd-live[aria-busy=true]", state="detached")

    def clear(self):
        """Remove all cells, keeping the kernel."""
        self.page.evaluate(
            f"(cells => cells.deleteCellRange(0, cells.cells.length))({_PANEL}.model.sharedModel)"
        )

    def set_theme(self, theme):
        """ "Light" or "Dark"."""
        command = "theme => jupyterapp.commands.execute('apputils:change-theme', {theme})"
        self.page.evaluate(command, f"JupyterLab {theme}")
        is_light = str(theme == "Light").lower()
        self.page.wait_for_selector(f"body[data-jp-theme-light={is_light}]", state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def save(self):
        self.page.evaluate(f"{_PANEL}.context.save()")
        return nbformat.read(self.path, 4)
