"""The cost budget of the search for a cause. Costs are estimated in advance, so results never depend on timing."""

import math
from collections.abc import Iterable

from ..common.context import ExecutionContext
from ..graph.plan import Plan
from ..layers.recurrent.unrolled import get_unrolled_rnns
from ..rules.evaluate import find_summed_variables
from ..rules.expressions import Term

CALL_COST = 6_000
"""The fixed overhead of evaluating a factor, independent of its element count."""


class BudgetExceededError(Exception):
    """The estimated cost of a computation exceeds the remaining budget."""


class CostBudget:
    """The remaining `limits.search_cost` of one hypothesis family. The unit is one factor of one evaluated product."""

    def __init__(self, context: ExecutionContext) -> None:
        self.context, self.remaining_cost = context, context.limits.search_cost

    def add_cost(self, cost: int) -> None:
        """Check for cancellation, and subtract `cost`. Raises `BudgetExceededError` if less than `cost` remains."""
        self.context.check_cancellation()
        if cost > self.remaining_cost:
            raise BudgetExceededError
        self.remaining_cost -= cost


def estimate_terms_cost(terms: Iterable[Term], call_count: int = 1) -> int:
    """Return the cost of evaluating `terms` in `call_count` calls, such as one per time step."""
    cost = 0
    for term in terms:
        product_count = term.target.tensor.shape.element_count * math.prod(
            size for _, size in find_summed_variables(term).values()
        )
        cost += (len(term.factors) + 1) * (product_count + call_count * CALL_COST)
    return cost


def estimate_run_cost(plan: Plan) -> int:
    """Return the cost of running `plan` with the layers' fused code, which is much faster than the rule evaluator."""
    time_step_count = sum(
        unrolled.shape.sizes[1] for node in plan.nodes.values() for unrolled in get_unrolled_rnns(node)
    )
    element_count = plan.element_count + plan.working_element_count + plan.parameter_count
    return plan.multiplication_count // 20 + 5 * element_count + 2 * CALL_COST * (time_step_count + len(plan.tensors))
