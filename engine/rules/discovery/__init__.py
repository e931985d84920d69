"""Finding a table's rules. Each needs evidence that independent columns would not give."""

from bayesloom.engine.rules.discovery.blanks import find_blanks
from bayesloom.engine.rules.discovery.equations import find_equations
from bayesloom.engine.rules.discovery.evidence import Sample
from bayesloom.engine.rules.discovery.labels import find_pairings
from bayesloom.engine.rules.discovery.orders import find_orders
from bayesloom.engine.rules.kinds import Equation, Order, Rule
from bayesloom.engine.running.threads import one_blas_thread


@one_blas_thread()
def find_rules(sample: Sample) -> list[Rule]:
    """Find all of a table's rules, of every kind."""
    equations = find_equations(sample)
    orders = [order for order in find_orders(sample) if not any(_implies(each, order) for each in equations)]
    return [*equations, *orders, *find_pairings(sample), *find_blanks(sample)]


def _implies(equation: Equation, order: Order) -> bool:
    """Whether an equation makes an order go without saying, as a sum of amounts is at least each of them.

    That one of two dates comes first is still worth saying.
    """
    if not set(order.members) <= set(equation.members):
        return False
    is_total = not equation.is_product and min(equation.weights) >= 1 and equation.constant >= 0
    are_amounts = all(scale.end(-1) >= 0 and scale.kind != "moment" for scale in equation.scales)
    return len(equation.members) == 2 or (is_total and are_amounts and order.members[1] == equation.members[0])
