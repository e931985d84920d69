"""The parts of CREATE and ALTER POPULATION that are about rules."""

from collections.abc import Callable

from bayesloom.engine.bql.items import tokens_of
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.statement import Statement
from bayesloom.engine.errors import located
from bayesloom.engine.store.catalog import Population
from bayesloom.engine.workspace import Workspace

RuleChange = Callable[[Statement, Population], None]

_MOST_SHOWN = 3


def read_rule_change(cursor: Cursor) -> RuleChange:
    """Read `ADD/DROP RULE (rule)` or `DROP/FIND RULES`. The rule may also be 'text', or a parameter."""
    phrase = cursor.expect("ADD/DROP RULE", "DROP/FIND RULES")
    if phrase.endswith("RULES"):
        return lambda statement, population: statement.workspace.rules.reset(population, finds=phrase == "FIND RULES")
    if is_bracketed := cursor.sees_brackets():
        with cursor.brackets():
            if not (tokens := tokens_of(cursor.rest())):
                raise cursor.expected("a rule")
    else:
        tokens = [cursor.token("'text'", "STRING", "PARAMETER")]

    def change(statement: Statement, population: Population) -> None:
        rules, start = statement.workspace.rules, tokens[0].start_pos
        text = statement.source[start : tokens[-1].end_pos] if is_bracketed else statement.value(tokens[0])
        with located(start):
            (rules.add if phrase == "ADD RULE" else rules.drop)(population, text)

    return change


def remark_on_rules(workspace: Workspace, population: Population) -> None:
    """Name the first few rules in a note. Blanks that will stay blank come first, as the likeliest to surprise."""
    rules = sorted(workspace.rules.of(population), key=lambda rule: rule.kind != "blank")
    if shown := [rule.words(workspace.catalog.variables(population)) for rule in rules[:_MOST_SHOWN]]:
        more = f"; and {len(rules) - len(shown):,} more" if len(rules) > len(shown) else ""
        workspace.notify(
            f"Rules that answers will keep: {'; '.join(shown)}{more}. See LIST RULES OF {population.name}."
        )
