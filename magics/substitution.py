"""What a magic does to its text before the parser sees it: `x <<` is taken off, and `{{x}}` is filled in."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import pandas as pd

from bayesloom.engine.bql.tokens import tokenize, unquote
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.facade import quote

_TARGET = re.compile(r"\s*([^\W\d]\w*)\s*<<")
_PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
# A name that a placeholder is all or part of.
_BARE_NAME = re.compile(rf"\w*(?:{_PLACEHOLDER.pattern}\w*)+")
_SINGLE_BRACES = re.compile(r"(?<!\{)\{\s*([^\W\d]\w*)(?:[.\[][^{}:]*)?\s*\}")


def split_target(text: str) -> tuple[str | None, str]:
    """The x of a leading `x <<`, and the text with that blanked out, so that errors keep their place."""
    if match := _TARGET.match(text):
        return match[1], re.sub(r"\S", " ", match[0]) + text[match.end() :]
    return None, text


def expand_names(text: str, variables: Mapping[str, Any]) -> str:
    """Replace each `{{x}}` outside strings and comments by what x holds, quoted so that it can only be a name."""
    if "{{" not in text:
        return text
    pieces, position = [], 0
    try:
        for token in tokenize(text):
            start = token.start_pos or 0
            bare = _BARE_NAME.match(text, start)
            if start >= position and (bare or (token.type == "QUOTED" and _PLACEHOLDER.search(token))):
                pieces += [text[position:start], _fill_template(bare[0] if bare else unquote(token), variables, start)]
                position = bare.end() if bare else start + len(token)
    except Error as error:
        raise error.within(text) from None
    return "".join([*pieces, text[position:]])


@contextmanager
def explain_single_braces(text: str, variables: Mapping[str, Any]) -> Iterator[None]:
    """BayesDB's magics let IPython paste `{x}` into their text. If one here fails, say what to write."""
    try:
        yield
    except Error as error:
        for match in _SINGLE_BRACES.finditer(text) if error.source == text else ():
            if (name := match[1]) in variables:
                advice = f"{match[0]} is not filled in. Write {{{{{name}}}}} for a name, or :{name} for a value."
                raise Error(f"{error.message}\n{advice}", match.start()).within(text) from None
        raise


def _fill_template(template: str, variables: Mapping[str, Any], offset: int) -> str:
    def value_of(placeholder: re.Match[str], allowed: Any = str | Integral) -> Any:
        if (name := placeholder[1]) not in variables:
            raise unknown("Python variable", name, (known for known in variables if known[:1] != "_"), offset)
        if not isinstance(variables[name], allowed):
            raise Error(
                f"{placeholder[0]} needs a name, a list of names or a whole number. For a value, write :{name}.", offset
            )
        return variables[name]

    if alone := _PLACEHOLDER.fullmatch(template):
        value = value_of(alone, str | Integral | list | tuple | pd.Index | pd.Series)
        if isinstance(value, Integral):
            return f"({value})" if value < 0 else str(value)
        return ", ".join(quote(str(name)) for name in ([value] if isinstance(value, str) else value))
    return quote(_PLACEHOLDER.sub(lambda placeholder: str(value_of(placeholder)), template))
