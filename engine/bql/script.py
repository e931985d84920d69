"""Cutting a script into statements and dot commands."""

import re
from typing import NamedTuple

from bayesloom.engine.bql.dot_registry import DOT_COMMANDS, OPTION, DotCall, read_options, split_words
from bayesloom.engine.bql.statement import Statement
from bayesloom.engine.bql.tokens import Token, tokenize
from bayesloom.engine.errors import unknown
from bayesloom.engine.limits import MAX_STATEMENT_LENGTH, require_at_most

_DOT_NAME = re.compile(r"\.([A-Za-z_]\w*)(?![^\s;])")
# To the end of the line, or to a semicolon or comment outside quotes.
_DOT_LINE = re.compile(r"""(?:'[^'\n]*'|"[^"\n]*"|(?!--(?:\s|$))[^;\n])*""")
_BLANKS = re.compile(r"\s*")


class DotHeader(NamedTuple):
    """A dot command's name and options, and its words if it takes no query."""

    name: str
    offset: int
    options: dict[str, str]
    words: list[str]


class ScriptStep(NamedTuple):
    """A statement, or a dot command with its query."""

    tokens: list[Token]
    dot: DotHeader | None = None

    def run(self, statement: Statement) -> object:
        with statement.cleanup:
            if self.dot is None:
                return statement.run(self.tokens)
            name, offset, options, words = self.dot
            return DOT_COMMANDS[name].run(DotCall(statement, offset, options, words, self.tokens))


def split_script(text: str) -> list[ScriptStep]:
    """Cut a script at each semicolon outside brackets, and before each line that starts with a dot command."""
    require_at_most(len(text), MAX_STATEMENT_LENGTH, "The text has {} characters", "Pass data as a DataFrame.")
    steps, position = [], 0
    while (first := next(tokenize(text, position), None)) is not None:
        position = first.start_pos or 0
        if dot := _DOT_NAME.match(text, position):
            step, position = _read_dot(text, dot)
        else:
            tokens, _, position = _read_statement(text, position, has_options=False)
            step = ScriptStep(tokens)
        if step.tokens or step.dot:
            steps.append(step)
    return steps


def _read_dot(text: str, dot: re.Match[str]) -> tuple[ScriptStep, int]:
    if (name := dot[1].lower()) not in DOT_COMMANDS:
        raise unknown("dot command", dot[0], (f".{known}" for known in DOT_COMMANDS), dot.start())
    if DOT_COMMANDS[name].takes_query:
        tokens, options, end = _read_statement(text, dot.end(), has_options=True)
        return ScriptStep(tokens, DotHeader(name, dot.start(), read_options(options), [])), end
    end = next(_DOT_LINE.finditer(text, dot.end())).end()
    options = list(OPTION.finditer(text, dot.end(), end))
    return ScriptStep(
        [], DotHeader(name, dot.start(), read_options(options), split_words(text[dot.end() : end], dot.start()))
    ), end


def _read_statement(text: str, position: int, has_options: bool) -> tuple[list[Token], list[re.Match[str]], int]:
    """The tokens and options of the statement that starts at `position`, and where the next one starts."""
    tokens: list[Token] = []
    options, depth, stream = [], 0, tokenize(text, position)
    while True:
        # An option looks like a comment, so it must be taken before the next token is.
        if has_options and (option := OPTION.match(text, next(_BLANKS.finditer(text, position)).end())):
            options.append(option)
            stream = tokenize(text, position := option.end())
            continue
        if (token := next(stream, None)) is None:
            return tokens, options, len(text)
        start, gap_start, position = token.start_pos or 0, position, token.end_pos or 0
        if token.type == "SYMBOL":
            depth += (token in "([{") - (token in ")]}")
            if token == ";" and depth <= 0:
                return tokens, options, position
            dot = token == "." and depth <= 0 and "\n" in text[gap_start:start] and _DOT_NAME.match(text, start)
            if dot and dot[1].lower() in DOT_COMMANDS:
                return tokens, options, start
        tokens.append(token)
