"""Tab completion inside the magics."""

import re
from collections.abc import Iterator
from typing import Any

from IPython.core.completer import CompletionContext, SimpleCompletion, SimpleMatcherResult

from bayesloom.magics.loading import Loader
from bayesloom.widgets.session import Session

_CELL_MAGIC = re.compile(r"\s*%%(bql|mml|sql)\s")
_LINE_MAGIC = re.compile(r"\s*(?:[\w.]+\s*=\s*)?%(bql|mml|sql|bayesloom|dump_models)\s")
# What stands before the word says what kind of word it is.
_FRAGMENT = re.compile(r"""(?:(?P<python>(?<!:):|\{\{)|(?P<dot>(?:^|;|%\w+\s)\s*(?=\.)))?(?P<word>"[^"]*|\.?\w*)$""")


class Completer:
    """Offers keywords, dot commands, tables, populations, generators, columns and Python variables."""

    matcher_api_version = 2
    matcher_priority = 100

    def __init__(self, shell: Any, session: Session, loader: Loader) -> None:
        # IPython takes a matcher for a function.
        self.__qualname__ = type(self).__qualname__
        self._shell = shell
        self._session = session
        self._loader = loader

    def __call__(self, context: CompletionContext) -> SimpleMatcherResult:
        line = context.text_until_cursor
        magic = _CELL_MAGIC.match(context.full_text) or _LINE_MAGIC.match(line)
        # %sql may be another extension's, and inside a string IPython completes file names.
        if not magic or line.count("'") % 2 or not self._is_ours(magic[1]):
            return {"completions": []}
        self._loader.finish()
        is_quoted = line.count('"') % 2 == 1
        found = _FRAGMENT.search(line, 0 if is_quoted else line.rfind('"') + 1)
        assert found is not None
        typed = line[line.rfind('"') :] if is_quoted else found["word"]
        if found["python"] and not is_quoted:
            candidates = [(name, "variable") for name in self._shell.user_ns if not name.startswith("_")]
        elif found["dot"] is not None and not is_quoted:
            from bayesloom.engine.bql.dots import DOT_COMMANDS

            candidates = [(f".{name}", "command") for name in DOT_COMMANDS]
        else:
            typed = typed.removeprefix(".")
            candidates = list(self._names(context.full_text))
            candidates += [] if is_quoted else _keywords(lower=typed.islower())
        start = typed.removeprefix('"').lower()
        kinds = {name: kind for name, kind in reversed(candidates) if name.lower().startswith(start)}
        completions = [
            SimpleCompletion(_spelled(name, is_quoted) if kind != "command" else name, type=kind)
            for name, kind in reversed(kinds.items())
        ]
        return {"completions": completions, "matched_fragment": typed, "suppress": True, "ordered": True}

    def _is_ours(self, name: str) -> bool:
        return str(getattr(self._shell.find_line_magic(name), "__module__", "")).startswith("bayesloom.")

    def _names(self, text: str) -> Iterator[tuple[str, str]]:
        """Columns come from the tables that the text names, or from all if it names none."""
        from bayesloom.engine.frames import as_frame, is_frame, without_rows

        workspace = self._session.connection.workspace
        tables, populations = workspace.tables.names(), workspace.catalog.populations()
        frames = {
            name: value for name, value in self._shell.user_ns.items() if is_frame(value) and not name.startswith("_")
        }
        words = set(re.findall(r"\w+", text.lower()))
        named = {table for table in tables if table.lower() in words}
        named |= {population.table for population in populations if population.name.lower() in words}
        for table in sorted(named) or tables:
            yield from ((column, "column") for column in workspace.tables.columns(table))
        for name, frame in frames.items():
            if name.lower() in words:
                yield from ((str(column), "column") for column in as_frame(without_rows(frame)).columns)
        yield from ((population.name, "population") for population in populations)
        yield from ((table, "table") for table in tables)
        yield from ((generator.name, "generator") for generator in workspace.catalog.generators())
        yield from ((name, "DataFrame") for name in frames)


def _keywords(lower: bool) -> list[tuple[str, str]]:
    from bayesloom.engine.bql.vocabulary import keywords

    return [(word.lower() if lower else word.upper(), "keyword") for word in sorted(keywords())]


def _spelled(name: str, is_quoted: bool) -> str:
    from bayesloom.engine.store.quoting import quote

    return name if name.isidentifier() and not is_quoted else quote(name)
