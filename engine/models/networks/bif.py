"""The Bayesian Interchange Format."""

import re
from collections.abc import Hashable, Mapping, Sequence
from itertools import product
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from bayesloom.engine.errors import Error
from bayesloom.engine.models.distributions.tables import MOST_CELLS, ConditionalCategorical, ProbabilityTable

_TOKENS = re.compile(r'//[^\n]*|/\*.*?\*/|("[^"]*"|[{}();]|[^\s,|{}();"]+)', re.DOTALL)
# The words that other readers take. Any other is written as one of these, with its true spelling in a property.
_NAME = re.compile(r"(?!\d+[eE]\d)\d*[A-Za-z_][\w.-]*", re.ASCII)
_LABEL = re.compile(rf"{_NAME.pattern}|-?\d{{1,9}}", re.ASCII)
_KEYWORDS = frozenset({"network", "variable", "probability", "property", "type", "discrete", "default", "table"})
_SPELLINGS = "bayesloom_spellings"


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
        raise ValueError("its braces do not balance" if depth or words else "it is empty")
    return blocks


def _inside(words: list[str], opening: str, closing: str) -> list[str]:
    return [word.strip('"') for word in words[words.index(opening) + 1 : words.index(closing)]]


def _table(axes: list[list[str]], spellings: list[list[str]], statements: list[list[str]]) -> ProbabilityTable:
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
    return ConditionalCategorical(cells, spellings)


def _true_spellings(words: list[str], statements: list[list[str]]) -> list[str]:
    """Of a variable's name and then its labels."""
    for statement in statements:
        if statement[:2] == ["property", _SPELLINGS] and len(statement[3:]) == len(words):
            return [unquote(word.strip('"')) for word in statement[3:]]
    return words


def parse(text: str) -> tuple[dict[Hashable, ProbabilityTable], dict[Hashable, list[str]]]:
    """Each node's table and parents."""
    # By the file's word for each variable: its labels there, and its true name and labels.
    words: dict[str, list[str]] = {}
    spelt: dict[str, list[str]] = {}
    tables, parents, place = {}, dict[Hashable, list[str]](), "the file"
    try:
        for heading, statements in sorted(_blocks(text), key=lambda block: block[0][0] != "variable"):
            place = repr(" ".join(heading))
            if heading[0] == "variable":
                if len(declarations := [statement for statement in statements if statement[0] == "type"]) != 1:
                    raise ValueError("it needs one statement that starts with the word type")
                words[name := heading[1].strip('"')] = _inside(declarations[0], "{", "}")
                spelt[name] = _true_spellings([name, *words[name]], statements)
            elif heading[0] == "probability":
                name, *given = _inside(heading, "(", ")")
                family = [*given, name]
                tables[name] = _table([words[n] for n in family], [spelt[n][1:] for n in family], statements)
                parents[spelt[name][0]] = [spelt[parent][0] for parent in given]
        place = "the file"
        return {spelt[name][0]: tables[name] for name in words}, parents
    except KeyError as error:
        raise Error(f"Cannot read {place} as BIF: {error} needs both a variable and a probability block.") from None
    except (ValueError, IndexError, Error) as error:
        raise Error(f"Cannot read {place} as BIF: {str(error).rstrip('.')}.") from None


def _words(values: Sequence[Any], pattern: re.Pattern[str], owner: str) -> list[str]:
    """Distinct words that fit the pattern, each as like its value as it can be."""
    if len(set(texts := list(map(str, values)))) < len(texts):
        raise Error(f"BIF holds names and labels as text, which would merge some of {owner}. Use save instead.")
    kept = {text for text in texts if pattern.fullmatch(text) and text not in _KEYWORDS}
    taken, words = {*kept, *_KEYWORDS}, []
    for word in texts:
        if word not in kept:
            word = re.sub(r"[^\w.-]", "_", word, flags=re.ASCII)
            while word in taken or not pattern.fullmatch(word):
                word = f"_{word}"
            taken.add(word)
        words.append(word)
    return words


def write(tables: Mapping[Hashable, ProbabilityTable], parents: Mapping[Hashable, Sequence[Hashable]]) -> str:
    lines, labels = ["network unknown {", "}"], {}
    names = dict(zip(tables, _words(list(tables), _NAME, "the nodes"), strict=True))
    for name, table in tables.items():
        own = _words(table.axes[-1], _LABEL, f"those of {name!r}")
        labels[name] = dict(zip(table.axes[-1], own, strict=True))
        lines += [f"variable {names[name]} {{", f"  type discrete [ {len(own)} ] {{ {', '.join(own)} }};"]
        if (texts := list(map(str, [name, *table.axes[-1]]))) != [names[name], *own]:
            spellings = " ".join('"' + quote(text, safe="") + '"' for text in texts)
            lines.append(f"  property {_SPELLINGS} = {spellings};")
        lines.append("}")
    for name, table in tables.items():
        given = ", ".join(names[parent] for parent in parents[name])
        lines.append(f"probability ( {names[name]}{' | ' * bool(given)}{given} ) {{")
        axes = [
            [labels[parent][label] for label in axis] for parent, axis in zip(parents[name], table.axes, strict=False)
        ]
        for case, row in zip(product(*axes), table.probabilities.reshape(-1, table.shape[-1]), strict=True):
            head = f"({', '.join(case)})" if case else "table"
            lines.append(f"  {head} {', '.join(map(str, row.tolist()))};")
        lines.append("}")
    return "\n".join(lines) + "\n"
