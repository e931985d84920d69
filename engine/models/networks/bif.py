"""The Bayesian Interchange Format."""

import re
from collections.abc import Hashable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from bayesloom.engine.errors import Error
from bayesloom.engine.models.distributions.tables import MOST_CELLS, ConditionalCategorical, Table

_TOKENS = re.compile(r'//[^\n]*|/\*.*?\*/|("[^"]*"|[{}();]|[^\s,|{}();"]+)', re.DOTALL)
_BARE = re.compile(r'(?!//|/\*)[^\s,|{}();"]+')


def _blocks(text: str) -> list[tuple[list[str], list[list[str]]]]:
    """Each top-level block's heading and statements, as words. Commas and bars only separate."""
    blocks: list[tuple[list[str], list[list[str]]]] = []
    words: list[str] = []
    depth = 0
    for token in filter(None, _TOKENS.findall(text)):
        depth += (token == "{") - (token == "}")
        if token == "{" and depth == 1:
            blocks.append((words, []))
        elif token == ";":
            blocks[-1][1].append(words)
        elif token != "}" or depth:
            words.append(token)
            continue
        words = []
    if depth or words or not blocks:
        raise ValueError("its braces do not balance")
    return blocks


def _inside(words: list[str], opening: str, closing: str) -> list[str]:
    return [word.strip('"') for word in words[words.index(opening) + 1 : words.index(closing)]]


def _table(axes: list[list[str]], statements: list[list[str]]) -> Table:
    shape = tuple(map(len, axes))
    if np.prod(shape, dtype=float) > MOST_CELLS:
        raise ValueError(f"a table has more than {MOST_CELLS:,} cells")
    cells = np.full(shape, np.nan)
    for words in sorted(statements, key=lambda words: words[0] != "default"):
        if words[0] == "default":
            cells[...] = np.array(words[1:], float).reshape(shape[-1])
        elif words[0] == "table":
            # The node's own label varies slowest.
            cells[...] = np.moveaxis(np.array(words[1:], float).reshape(shape[-1], *shape[:-1]), 0, -1)
        elif words[0] == "(":
            case = tuple(axis.index(label) for axis, label in zip(axes[:-1], _inside(words, "(", ")"), strict=True))
            cells[case] = np.array(words[words.index(")") + 1 :], float).reshape(shape[-1])
    if np.isnan(cells).any():
        raise ValueError("a combination of its parents' labels has no probabilities")
    return ConditionalCategorical(cells, axes)


def parse(text: str) -> tuple[dict[Hashable, Table], dict[Hashable, list[str]]]:
    """Each node's table and parents."""
    labels: dict[str, list[str]] = {}
    tables, parents, place = {}, dict[Hashable, list[str]](), "the file"
    try:
        for heading, statements in sorted(_blocks(text), key=lambda block: block[0][0] != "variable"):
            place = repr(" ".join(heading))
            if heading[0] == "variable":
                (declaration,) = (words for words in statements if words[0] == "type")
                labels[heading[1].strip('"')] = _inside(declaration, "{", "}")
            elif heading[0] == "probability":
                name, *parents[name] = _inside(heading, "(", ")")
                tables[name] = _table([labels[each] for each in (*parents[name], name)], statements)
        place = "the file"
        return {name: tables[name] for name in labels}, parents
    except KeyError as error:
        raise Error(f"Cannot read {place} as BIF: {error} needs both a variable and a probability block.") from None
    except (ValueError, IndexError, Error) as error:
        raise Error(f"Cannot read {place} as BIF: {str(error).rstrip('.')}.") from None


def _word(value: Any) -> str:
    if '"' in (text := str(value)):
        raise Error(f"BIF cannot hold {text!r}, which contains a double quote. Use save instead.")
    return text if _BARE.fullmatch(text) else f'"{text}"'


def _listed(values: Any) -> str:
    return ", ".join(map(_word, values))


def write(tables: Mapping[Hashable, Table], parents: Mapping[Hashable, Sequence[Hashable]]) -> str:
    lines = ["network unknown {", "}"]
    for name, table in tables.items():
        if len(set(map(str, own := table.axes[-1]))) < len(own):
            raise Error(f"BIF holds labels as text, which would merge some of those of {name!r}. Use save instead.")
        lines += [f"variable {_word(name)} {{", f"  type discrete [ {len(own)} ] {{ {_listed(own)} }};", "}"]
    for name, table in tables.items():
        lines.append(f"probability ( {_word(name)}{' | ' * bool(parents[name])}{_listed(parents[name])} ) {{")
        for case, row in zip(product(*table.axes[:-1]), table.probabilities.reshape(-1, table.shape[-1]), strict=True):
            lines.append(f"  {f'({_listed(case)})' if case else 'table'} {_listed(row.tolist())};")
        lines.append("}")
    return "\n".join(lines) + "\n"
