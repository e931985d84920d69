"""A real JupyterLab on localhost, in a Chromium that can reach nothing else."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import nbformat
from playwright.sync_api import expect, sync_playwright

# Generous, because a loaded machine may first have to compile the engine. No test waits this long when all is well.
TIMEOUT = 150_000
expect.set_options(timeout=TIMEOUT)

_SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
}
FRONT_ENDS = {"lab": "lab/tree", "notebook": "notebooks"}
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@contextmanager
def serve(folder: Path, python=None):
    """Yield a Lab whose files are in `folder`. Another environment's `python` uses only what is installed there."""
    for name, settings in _SETTINGS.items():
        path = folder / ".settings/@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(settings))
    homes = {
        "JUPYTER_CONFIG_DIR": ".config",
        "JUPYTER_DATA_DIR": ".data",
        "JUPYTER_RUNTIME_DIR": ".runtime",
        "JUPYTERLAB_SETTINGS_DIR": ".settings",
        "JUPYTERLAB_WORKSPACES_DIR": ".workspaces",
        "IPYTHONDIR": ".ipython",
    }
    token = secrets.token_hex()
    environment = os.environ | {name: str(folder / home) for name, home in homes.items()} | {"JUPYTER_TOKEN": token}
    command = [
        *(python or sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"),
        "--LabApp.expose_app_in_browser=True",
        "--JupyterNotebookApp.expose_app_in_browser=True",
        "--LabApp.extension_manager=readonly",
        "--ServerApp.jpserver_extensions=jupysql_plugin=False",
    ]
    if python is None:
        command.append(f"--LabApp.extra_labextensions_path={Path(__file__).parents[1] / 'nbext/labextensions'}")
    with ExitStack() as stack:
        log = stack.enter_context((folder / ".server.log").open("w"))
        server = stack.enter_context(subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log))
        stack.callback(server.terminate)
        browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=CHROMIUM)
        stack.callback(browser.close)
        yield Lab(browser, folder, _url_of(server, folder), token)


def _url_of(server, folder):
    deadline = time.monotonic() + TIMEOUT / 1000
    while server.poll() is None and time.monotonic() < deadline:
        for path in (folder / ".runtime").glob("jpserver-*.json"):
            if (text := path.read_text()).endswith("}"):
                return json.loads(text)["url"]
        time.sleep(0.1)
    raise RuntimeError((folder / ".server.log").read_text())


class Lab:
    def __init__(self, browser, folder, url, token):
        self.folder, self.url = folder, url
        self.refused = []
        self.context = browser.new_context(viewport={"width": 1400, "height": 1300})
        self.context.set_default_timeout(TIMEOUT)
        self.context.route(lambda asked: asked.startswith("http") and not asked.startswith(url), self._refuse)
        self.page = self.context.new_page()
        self.page.goto(f"{url}lab?token={token}")
        self.page.wait_for_function("window.jupyterapp")
        self.page.evaluate("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")

    def _refuse(self, route):
        self.refused.append(route.request.url)
        route.abort()

    def command(self, name, **arguments):
        """Start one of Lab's commands, without waiting for it."""
        self.page.evaluate("([name, args]) => void jupyterapp.commands.execute(name, args)", [name, arguments])

    def _create(self, name):
        if not (path := self.folder / name).exists():
            kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
            nbformat.write(nbformat.v4.new_notebook(metadata=kernel), path)

    def load(self, front_end, name):
        """Load the page anew, in one of `FRONT_ENDS`, with a notebook open. A kernel that it has keeps running."""
        self._create(name)
        self.page.goto(f"{self.url}{FRONT_ENDS[front_end]}/{name}")
        self.page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel")
        self.page.evaluate(
            """async () => {
                window.notebook = jupyterapp.shell.currentWidget;
                await notebook.context.ready;
                await notebook.sessionContext.session.kernel.info;
            }"""
        )

    def save(self):
        self.page.evaluate("notebook.context.save()")

    def open(self, name):
        self._create(name)
        self.page.evaluate(
            """async (path) => {
                window.notebook = await jupyterapp.commands.execute("docmanager:open", { path });
                await notebook.context.ready;
                await notebook.sessionContext.ready;
                await notebook.sessionContext.session.kernel.info;
            }""",
            name,
        )

    def save_and_close(self):
        self.page.evaluate(
            """async () => {
                await notebook.context.save();
                await notebook.sessionContext.shutdown();
                notebook.dispose();
            }"""
        )

    def add(self, source):
        """Append a cell, and return its locator."""
        index = self.page.evaluate(
            """(source) => {
                notebook.model.sharedModel.addCell({ cell_type: "code", source, metadata: { trusted: true } });
                return (notebook.content.activeCellIndex = notebook.model.cells.length - 1);
            }""",
            source,
        )
        cell = self.cells.nth(index)
        cell.scroll_into_view_if_needed()
        return cell

    @property
    def cells(self):
        return self.page.locator(".jp-NotebookPanel:visible .jp-Cell")

    def start(self, source):
        cell = self.add(source)
        self.command("notebook:run-cell")
        return cell

    def finish(self, cell):
        """Wait for a cell to end, and return the locator of its output."""
        expect(cell.locator(".jp-InputPrompt")).to_have_text(re.compile(r"\[\d+\]"))
        return cell.locator(".jp-OutputArea")

    def run(self, source):
        return self.finish(self.start(source))

    def theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", f"JupyterLab {name}")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)


def choose(within, label, option):
    """Pick from the dropdown list under a label."""
    field = within.locator(".bl-field", has=within.page.get_by_text(label, exact=True))
    field.get_by_role("combobox").click()
    field.get_by_role("option", name=option).first.click()


def expect_chart(within):
    """The first chart, once it is drawn. An empty canvas, or a white one, is one colour throughout."""
    canvas = within.locator("canvas:visible").first
    canvas.wait_for()
    assert canvas.evaluate(
        """(canvas) => {
            const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            return new Set(new Uint32Array(data.buffer)).size > 20;
        }"""
    )
    return canvas


def download(button):
    with button.page.expect_download() as started:
        button.click()
    return Path(started.value.path()).read_bytes()
