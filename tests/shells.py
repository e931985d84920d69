"""An IPython shell with the extension loaded, for the tests of magics and panels."""

from contextlib import contextmanager
from typing import NamedTuple

from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

from bayesloom.widgets.session import session_of

VEGA_LITE = "application/vnd.vegalite.v5+json"


class Outcome(NamedTuple):
    error: BaseException | None
    text: str
    bundles: list[dict]


class Notebook:
    def __init__(self, shell):
        self.shell = shell
        self.variables = shell.user_ns

    def attempt(self, source, cell_id=None):
        with capture_output() as captured:
            ran = self.shell.run_cell(source, cell_id=cell_id)
        bundles = [output.data for output in captured.outputs]
        return Outcome(ran.error_in_exec or ran.error_before_exec, captured.stdout + captured.stderr, bundles)

    def run(self, source, cell_id=None):
        """The value of a cell's last line. `capture_output` would swallow it, so nothing is captured."""
        ran = self.shell.run_cell(source, cell_id=cell_id)
        ran.raise_error()
        return ran.result


@contextmanager
def notebook():
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    try:
        shell.run_line_magic("load_ext", "bayesloom")
        yield Notebook(shell)
    finally:
        session_of(shell).connection.close()
        shell.cleanup()
        InteractiveShell.clear_instance()
