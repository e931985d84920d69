"""The parts of CREATE and ALTER POPULATION that are about rules."""

from typing import Any

from lark import Token

from bayesloom.engine.bql.statement import Statement
from bayesloom.engine.errors import located
from bayesloom.engine.store.catalog import Population
from bayesloom.engine.workspace import Workspace

RULE_CHANGES = ("add_rule", "drop_rule", "drop_rules", "find_rules")
_MOST_SHOWN = 3


def change_rules(statement: Statement, population: Population, change: Any) -> None:
    rules = statement.workspace.rules
    if not change.children:
        return rules.reset(population, finds=change.data == "find_rules")
    [written] = change.children[0].children
    if isinstance(written, Token):
        text, offset = statement.value(written), written.start_pos
    else:
        text, offset = statement.source[written.meta.start_pos : written.meta.end_pos], written.meta.start_pos
    with located(offset):
        return (rules.add if change.data == "add_rule" else rules.drop)(population, text)


def remark_on_rules(workspace: Workspace, population: Population) -> None:
    """Blanks that will stay blank are named first, since they are the likeliest to surprise."""
    rules = sorted(workspace.rules.of(population), key=lambda rule: rule.kind != "blank")
    if shown := [rule.words(workspace.catalog.variables(population)) for rule in rules[:_MOST_SHOWN]]:
        more = f"; and {len(rules) - len(shown):,} more" if len(rules) > len(shown) else ""
        workspace.notify(
            f"Rules that answers will keep: {'; '.join(shown)}{more}. See LIST RULES OF {population.name}."
        )
