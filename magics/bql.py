"""The magics: %bql, %%bql and %bayesdb."""

import pandas as pd
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, line_cell_magic, line_magic, magics_class, no_var_expand
from IPython.display import display

from bayesloom.engine.connection import connect
from bayesloom.engine.errors import Error
from bayesloom.widgets.charts.heatmap import heatmap
from bayesloom.widgets.export import mime_bundle


@magics_class
class BQLMagics(Magics):
    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.connection = connect()

    @line_magic
    def bayesdb(self, line: str) -> None:
        """Open or create a database file."""
        self.connection.close()
        self.connection = connect(line.strip())

    @no_var_expand
    @line_cell_magic
    def bql(self, line: str, cell: str = "") -> pd.DataFrame | None:
        """Run BQL statements, and return the last one's result. ANALYZE goes on in the background."""
        try:
            results = list(self.connection.run(f"{line}\n{cell}"))
        except Error as error:
            raise UsageError(str(error)) from None
        if not results or not isinstance(result := results[-1], pd.DataFrame):
            return None
        if list(result.columns[-3:-1]) == ["name0", "name1"]:
            display(mime_bundle(heatmap(result)), raw=True)
        return result


def register(shell: InteractiveShell) -> None:
    shell.register_magics(BQLMagics(shell))
