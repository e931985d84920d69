"""Tab completion inside the magics."""

import inspect
import re
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from IPython.core.completer import CompletionContext, SimpleCompletion, SimpleMatcherResult

from bayesloom.engine.bql.dot_registry import DOT_COMMANDS
from bayesloom.engine.bql.duckdb_words import sql_keywords
from bayesloom.engine.bql.script import ScriptStep, split_script
from bayesloom.engine.bql.vocabulary import built_in_names, keywords, what_may_follow
from bayesloom.engine.errors import Error
from bayesloom.engine.facade import quote
from bayesloom.engine.frames import as_frame, is_frame, without_rows
from bayesloom.magics.substitution import split_target
from bayesloom.widgets.session import Session

_CELL_MAGIC = re.compile(r"\s*%%(bql|mml|sql)(?=\s)")
_LINE_MAGIC = re.compile(r"\s*(?:[\w.]+\s*=\s*)?%(bql|mml|sql|bayesloom|dump_models)(?=\s)")
# The word being typed, at the end of a line. What stands before it can say what kind of word it is.
_WORD = re.compile(
    r"""(?: (?:(?<!:):|\{\{) (?P<python>\w*)
          | (?:^|;|%\w+\s)\s* (?P<command>\.\w*)
          | (?<!\S) (?P<option>--\w*)
          | (?P<name>\w*) )$""",
    re.VERBOSE,
)
_OBJECTS = ("population", "table", "generator", "DataFrame")
# It stands for the word being typed, so that even a statement with no word yet is read.
_PLACEHOLDER = "x"


class Candidate(NamedTuple):
    text: str
    kind: str


class Completer:
    """Offers what fits at the cursor. Once a word is begun, any other name or keyword that starts so comes after."""

    matcher_api_version = 2
    matcher_priority = 100

    def __init__(self, shell: Any, session: Session) -> None:
        # IPython takes a matcher for a function.
        self.__qualname__ = type(self).__qualname__
        self._shell = shell
        self._session = session

    def __call__(self, context: CompletionContext) -> SimpleMatcherResult:
        line = context.text_until_cursor
        in_cell = _CELL_MAGIC.match(context.full_text)
        magic = in_cell or _LINE_MAGIC.match(line)
        # %sql may be another extension's, and inside a string IPython completes file names.
        if not magic or line.count("'") % 2 or not self._is_ours(magic[1]):
            return {"completions": []}
        if is_quoted := line.count('"') % 2 == 1:
            form, typed = "name", line[line.rfind('"') :]
        else:
            word = next(_WORD.finditer(line))
            form, typed = str(word.lastgroup), word[word.lastgroup or 0]
        earlier_lines = context.full_text.split("\n")[: context.cursor_line] if in_cell else []
        before = "\n".join([*earlier_lines, line.removesuffix(typed)])[magic.end() :]
        takes_statements = magic[1] in ("bql", "mml", "sql")
        start, found = typed.removeprefix('"').lower(), dict[str, str]()
        for text, kind in self._candidates(form, before if takes_statements else None, typed, context.full_text):
            is_name = kind in ("column", *_OBJECTS)
            if text.lower().startswith(start) and (is_name or not is_quoted):
                found.setdefault(_quote_if_needed(text, is_quoted) if is_name else text, kind)
        completions = [SimpleCompletion(text, type=kind) for text, kind in found.items()]
        return {"completions": completions, "matched_fragment": typed, "suppress": True, "ordered": True}

    def _is_ours(self, name: str) -> bool:
        return str(getattr(self._shell.find_line_magic(name), "__module__", "")).startswith("bayesloom.")

    def _candidates(self, form: str, before: str | None, typed: str, cell: str) -> list[Candidate]:
        """`before` is the statements up to the word; None in a magic that takes only a name."""
        if form == "python":
            return _candidates_of((name for name in self._shell.user_ns if not name.startswith("_")), "variable")
        if form == "command":
            return _candidates_of((f".{name}" for name in DOT_COMMANDS), "command")
        step = None if before is None else _last_step(before)
        if form == "option":
            options = DOT_COMMANDS[step.dot.name].options if step and step.dot else ()
            return _candidates_of((f"--{name}" for name in options), "option")
        if before is None or (step and step.dot and not DOT_COMMANDS[step.dot.name].takes_query):
            return self._names(_OBJECTS, cell, None)
        if step is None:
            return []
        fitting, is_lower = what_may_follow(step.tokens[:-1]), typed.islower()
        candidates = self._names(fitting.kinds, cell, step) + _keywords(fitting.keywords, is_lower)
        return candidates + (
            self._names(("column", *_OBJECTS), cell, step) + _keywords(keywords(), is_lower) if typed else []
        )

    def _names(self, kinds: Collection[str], cell: str, step: ScriptStep | None) -> list[Candidate]:
        # A DataFrame can stand wherever a table can.
        kinds = [*kinds, "DataFrame"] if "table" in kinds else kinds
        return [candidate for kind in kinds for candidate in _candidates_of(self._names_of(kind, cell, step), kind)]

    def _names_of(self, kind: str, cell: str, step: ScriptStep | None) -> Iterable[str]:
        database = self._session.database
        match kind:
            case "column":
                return self._columns(cell)
            case "table":
                return database.table_names()
            case "population":
                return [population.name for population in database.populations()]
            case "generator":
                return [generator.name for generator in database.generators()]
            case "predictor":
                return [*database.predictor_names(), *self._predictors()]
            case "DataFrame":
                return self._frames()
        return built_in_names(kind, step.tokens if step else [])

    def _frames(self) -> dict[str, Any]:
        return {name: value for name, value in self._shell.user_ns.items() if is_frame(value) and name[:1] != "_"}

    def _predictors(self) -> list[str]:
        """The notebook's own functions, and its estimators."""
        variables = [(name, value) for name, value in self._shell.user_ns.items() if name[:1] != "_"]
        return [name for name, value in variables if inspect.isfunction(value) or hasattr(type(value), "get_params")]

    def _columns(self, cell: str) -> list[str]:
        """Those of the tables and DataFrames that the cell names, or of all tables if it names none."""
        database, words = self._session.database, set(re.findall(r"\w+", cell.lower()))
        tables = database.table_names()
        populations = words | {
            known.population.lower() for known in database.generators() if known.name.lower() in words
        }
        named = {table for table in tables if table.lower() in words}
        named |= {known.table for known in database.populations() if known.name.lower() in populations}
        frames = [as_frame(without_rows(frame)) for name, frame in self._frames().items() if name.lower() in words]
        stored = [
            column for table in (sorted(named) if named or frames else tables) for column in database.columns(table)
        ]
        return [*stored, *(str(column) for frame in frames for column in frame.columns)]


def _last_step(text: str) -> ScriptStep | None:
    """The statement that is being typed, ending in a placeholder for the next word. None within a comment."""
    text = split_target(text)[1] + _PLACEHOLDER
    try:
        steps = split_script(text)
    except Error:
        return None
    is_last = steps and (not steps[-1].tokens or steps[-1].tokens[-1].end_pos == len(text))
    return steps[-1] if is_last else None


def _candidates_of(names: Iterable[str], kind: str) -> list[Candidate]:
    return [Candidate(name, kind) for name in names]


def _keywords(words: Iterable[str], is_lower: bool) -> list[Candidate]:
    return _candidates_of((word.lower() if is_lower else word for word in sorted(words)), "keyword")


def _quote_if_needed(name: str, is_quoted: bool) -> str:
    return quote(name) if is_quoted or not name.isidentifier() or sql_keywords().get(name.upper()) else name
