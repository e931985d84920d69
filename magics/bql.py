"""The magics."""

import contextlib
import json
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import Any

import IPython
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, line_cell_magic, line_magic, magics_class, needs_local_scope, no_var_expand
from IPython.core.magic_arguments import MagicArgumentParser
from traitlets import Bool, Int

from bayesloom.engine import warmup
from bayesloom.engine.errors import Error
from bayesloom.engine.facade import DatabaseFacade
from bayesloom.magics.cell import CellRunner
from bayesloom.magics.substitution import expand_names, explain_single_braces, split_target
from bayesloom.widgets import png_renderer
from bayesloom.widgets.export import write_file
from bayesloom.widgets.session import has_widgets, needs_pictures, session_of
from bayesloom.widgets.text import count

# All that comes before a comment. A # inside quotes or inside a word is part of a name.
_CODE = re.compile(r"""(?:"[^"]*"|'[^']*'|(?<=\S)#|[^#])*""")


@magics_class
class BQLMagics(Magics):
    background = Bool(True, help="Let ANALYZE go on while other cells run. If False, it always waits.").tag(config=True)
    progress = Bool(True, help="Show the progress of analyses and long queries.").tag(config=True)
    notes = Bool(True, help="Print remarks, such as how many blanks an import found.").tag(config=True)
    heatmaps = Bool(True, help="Draw a pairwise result as a heatmap, beside its DataFrame.").tag(config=True)
    heatmap_size = Int(640, min=100, help="The longest side of that heatmap, in pixels.").tag(config=True)

    shell: InteractiveShell

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.session = session_of(shell)
        if has_widgets(shell) and needs_pictures(shell):
            png_renderer.start()

    @no_var_expand
    @needs_local_scope
    @line_cell_magic
    def bql(self, line: str, cell: str | None = None, local_ns: Mapping[str, Any] | None = None) -> Any:
        """Run BQL statements and dot commands, and return the last one's DataFrame or chart.

        Examples::

            %bql CREATE TABLE birds FROM penguins          -- a DataFrame, or 'a file.csv'
            heavy = %bql SELECT * FROM birds WHERE body_mass_g > :grams
            %bql .scatter SELECT {{x}}, {{y}}, species FROM birds

            %%bql dependence <<
            CREATE POPULATION FOR birds (GUESS (*));
            CREATE GENERATOR FOR birds;
            INITIALIZE 16 MODELS FOR birds;
            ANALYZE birds;
            ESTIMATE DEPENDENCE PROBABILITY FROM PAIRWISE VARIABLES OF birds;

        `:x` is the value of the Python variable x, and `{{x}}` is the name, or list of names, that it holds.
        `x <<` stores the result in x. ANALYZE goes on in the background unless it says WAIT; a statement
        that needs its models waits for it. `%config BQLMagics` lists the settings.
        """
        return self._run(line, cell, local_ns, plain_sql=False)

    @no_var_expand
    @needs_local_scope
    @line_cell_magic
    def mml(self, line: str, cell: str | None = None, local_ns: Mapping[str, Any] | None = None) -> Any:
        """The same as %bql."""
        return self._run(line, cell, local_ns, plain_sql=False)

    @no_var_expand
    @needs_local_scope
    def sql(self, line: str, cell: str | None = None, local_ns: Mapping[str, Any] | None = None) -> Any:
        """Run plain DuckDB SQL and dot commands on the database of %bql."""
        return self._run(line, cell, local_ns, plain_sql=True)

    @line_magic
    def bayesdb(self, line: str) -> None:
        """Open or create a database file, for all cells and panels.

        ::

            %bayesdb PATH [--save] [-s SEED] [-j] [--scheduler ADDRESS]

        --save puts the work done in memory into a new file. The path :memory: starts afresh with no file.
        The seed, 0 by default, decides every random draw. -j asks for every core, as is the default.
        With --scheduler, ANALYZE runs on that Dask cluster.
        """
        parser = MagicArgumentParser("%bayesdb")
        parser.add_argument("path", nargs="*")
        parser.add_argument("-s", "--seed", type=int)
        parser.add_argument("--save", action="store_true")
        parser.add_argument("-j", action="store_true")
        parser.add_argument("--scheduler")
        arguments = parser.parse_argstring(_uncommented(line))
        with self._without_traceback():
            client = None
            if not arguments.path and (arguments.save or not arguments.scheduler):
                raise Error("Name a database file, as in %bayesdb analysis.bdb.")
            if arguments.scheduler:
                from bayesloom.engine.running.cluster import connect_to

                client = connect_to(_unquoted(arguments.scheduler))
            if arguments.path:
                self._switch_to(_unquoted(" ".join(arguments.path)), arguments.seed, arguments.save)
            self.session.database.use_cluster(client)

    def _switch_to(self, path: str, seed: int | None, saves: bool) -> None:
        unsaved = self.session.unsaved
        database = DatabaseFacade(self.session.save(path, seed) if saves else self.session.open(path, seed or 0))
        if self.notes and database.path is None:
            print("Created an empty database in memory.")
        elif self.notes:
            verb = "Saved" if saves else "Created" if database.is_new else "Opened"
            print(f"{verb} {database.path}" + (f", with {held}." if (held := _describe_contents(database)) else "."))
        if (
            (left := self.session.unsaved)
            and left is not unsaved
            and (held := _describe_contents(DatabaseFacade(left)))
        ):
            place = path if database.is_new else "another.bdb"
            print(f'The work in memory ({held}) is not in it. To keep that, run: %bayesdb "{place}" --save')

    @line_magic
    def multiprocess(self, line: str) -> None:
        """`on` fits models on every core; `off` on one. The results are the same."""
        with self._without_traceback():
            if (switch := _uncommented(line).lower()) not in ("on", "off"):
                raise Error("Write %multiprocess on, or %multiprocess off.")
            self.session.database.use_threads(None if switch == "on" else 1)

    @line_magic
    def vizgpm(self, line: str) -> None:
        """Do nothing. BayesDB's notebooks turn on interactive charts with this, and here they are always on."""

    @no_var_expand
    @line_cell_magic
    def venturescript(self, line: str, cell: str | None = None) -> None:
        """Say what takes the place of BayesDB's VentureScript."""
        with self._without_traceback():
            raise Error(
                "VentureScript is not run here. Write the law as a Python function, and name it in "
                "OVERRIDE GENERATIVE MODEL FOR y GIVEN x USING function. Its noise is learnt."
            )

    @line_magic
    def get_bdb(self, line: str) -> Any:
        """Return the notebook's `bayesloom.Connection`."""
        with self._without_traceback():
            return self.session.connection

    @line_magic
    def dump_models(self, line: str) -> None:
        """Write a population's stattypes, labels, partitions and hyperparameters to <population>_models.json."""
        with self._without_traceback():
            if not (population := _unquoted(_uncommented(line))):
                raise Error("Name a population, as in %dump_models p.")
            dumped = self.session.database.dump_models(population)
            write_file(path := f"{population}_models.json", json.dumps(dumped).encode())
            print(f"Wrote {path}.")

    @line_magic
    def bayesloom(self, line: str) -> Any:
        """Open the point-and-click workbench on a DataFrame, population, table or file; or, with no name, ask which."""
        with self._without_traceback():
            from bayesloom.widgets.workbench import explore

            return explore(_unquoted(_uncommented(line)) or None)

    def _run(self, line: str, cell: str | None, local_ns: Mapping[str, Any] | None, plain_sql: bool) -> Any:
        with self._without_traceback():
            variables = ChainMap(dict(local_ns or {}), self.shell.user_ns)
            target, text = split_target(line if cell is None else f"{line}\n{cell}")
            with explain_single_braces(text := expand_names(text, variables), variables):
                result = CellRunner(self).run(text, variables, plain_sql)
        if target is None:
            return result
        self.shell.user_ns[target] = result
        return None

    @contextlib.contextmanager
    def _without_traceback(self) -> Iterator[None]:
        """A user's mistake or interrupt still ends the cell, and Run All, but shows no traceback."""
        try:
            yield
        except (Error, KeyboardInterrupt) as error:
            message = f"\x1b[31mError:\x1b[0m {error}" if isinstance(error, Error) else "Interrupted."
            vars(error)["_render_traceback_"] = lambda: [message]
            raise


def _describe_contents(database: DatabaseFacade) -> str:
    counts = {
        "table": len(database.table_names()),
        "population": len(database.populations()),
        "generator": len(database.generators()),
    }
    return ", ".join(count(number, kind) for kind, number in counts.items() if number)


def _uncommented(line: str) -> str:
    return next(_CODE.finditer(line))[0].strip()


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def register(shell: InteractiveShell) -> None:
    magics = BQLMagics(shell)
    shell.register_magics(magics)
    taken = shell.find_line_magic("sql") or shell.find_cell_magic("sql")
    if taken is None or taken.__module__ == __name__:
        shell.register_magic_function(magics.sql, "line_cell", "sql")
    warmup.start()
    # Colab's IPython 7 has no way to show a matcher the whole cell.
    if IPython.version_info < (8, 6):
        return
    from bayesloom.magics.completion import Completer

    matchers = shell.Completer.custom_matchers
    matchers[:] = [matcher for matcher in matchers if not isinstance(matcher, Completer)]
    matchers.append(Completer(shell, magics.session))
