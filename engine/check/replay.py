"""Recomputes the backward pass with the rule evaluator, with some terms edited."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..common.shapes import Array
from ..execution.trace import Trace
from ..graph.order import Stage
from ..rules.evaluate import evaluate_rule
from ..rules.expressions import ArrayRef, Tensor, Term
from .budget import CALL_COST, CostBudget, estimate_terms_cost

type DependencyGraph = Mapping[str, Iterable[str]]


class TermEdit(NamedTuple):
    """Replaces `term` of a correct rule with `replacements`."""

    term: Term
    replacements: tuple[Term, ...] = ()
    group: str = ""
    """Identifies the edits that one line of code would cause together, such as all those of a sigmoid."""


def find_reachable(roots: Iterable[str], graph: DependencyGraph) -> set[str]:
    """Return `roots` and every address that is reachable from them in `graph`."""
    reached = set(roots)
    pending = list(reached)
    while pending:
        new = set(graph.get(pending.pop(), ())) - reached
        reached |= new
        pending += new
    return reached


def find_sources(trace: Trace, rules: Mapping[str, Sequence[Term]]) -> dict[str, set[str]]:
    """Return, for each address in `rules`, the addresses of `trace` that its terms read."""
    sources = {}
    for address, terms in rules.items():
        sources[address] = {element.array_ref.address for term in terms for element in term.iterate_elements()}
        if (array_ref := trace.array_refs[address]).kind == "updated":
            sources[address] |= {tensor.grad.address for tensor in _list_coupled_parameters(trace, array_ref.tensor)}
    return sources


def _list_coupled_parameters(trace: Trace, parameter: Tensor) -> list[Tensor]:
    """Return the parameters whose gradients affect the update of `parameter`: all of them under `clip_norm`."""
    return list(trace.plan.parameters.values()) if trace.prepared_step.request.optimizer.clip_norm else [parameter]


class BackwardReplay:
    """The arrays of `trace` after `edits`, by address. Only requested arrays that the edits affect are recomputed."""

    def __init__(self, trace: Trace, sources: DependencyGraph, edits: Iterable[TermEdit], budget: CostBudget) -> None:
        budget.add_cost(len(trace.array_refs) * CALL_COST // 4)
        self.trace, self.budget = trace, budget
        self.rules: dict[str, list[Term]] = {}
        for term, replacements, _ in edits:
            terms = self.rules.get(term.target.address, trace.rules[term.target.address])
            self.rules[term.target.address] = [*(each for each in terms if each is not term), *replacements]
        self.sources = {**sources, **find_sources(trace, self.rules)}
        readers = defaultdict(list)
        for address, source_addresses in self.sources.items():
            for source in source_addresses:
                readers[source].append(address)
        self.stale_addresses = find_reachable(self.rules, readers)
        self.arrays: dict[str, Array] = {}

    def __getitem__(self, address: str) -> Array:
        """Return the current array at `address`, without recomputing its sources."""
        if address.endswith(".updated"):
            return self._compute_update(self.trace.array_refs[address].tensor)
        return self.arrays[address] if address in self.arrays else self.trace[address]

    def compute_array(self, address: str) -> Array:
        """Recompute and return the array at `address`. Raises `BudgetExceededError`."""
        if address in self.stale_addresses:
            self.budget.add_cost(len(self.trace.array_refs) * CALL_COST // 8)
            needed = find_reachable([address], self.sources) & self.stale_addresses
            pending_stages = [
                (stage, array_refs)
                for stage in self.trace.stages
                if stage.phase == "backward"
                and (array_refs := [each for each in stage.array_refs if each.address in needed])
            ]
            self.budget.add_cost(sum(self._estimate_cost(stage, array_refs) for stage, array_refs in pending_stages))
            for stage, array_refs in pending_stages:
                self._compute_stage(stage, array_refs)
            self.stale_addresses -= needed
        return self[address]

    def _compute_update(self, parameter: Tensor) -> Array:
        """Apply the request's optimizer to `parameter`, with the current gradients."""
        tensors = _list_coupled_parameters(self.trace, parameter)
        self.budget.add_cost(sum(CALL_COST + 5 * tensor.shape.element_count for tensor in tensors))
        params = {tensor.name: self.trace[tensor.value.address] for tensor in tensors}
        grads = {tensor.name: self[tensor.grad.address] for tensor in tensors}
        update = self.trace.prepared_step.updater.compute_update(params, grads, self.trace.optimizer_state)
        return update.params[parameter.name]

    def _get_terms(self, array_ref: ArrayRef) -> list[Term]:
        return self.rules.get(array_ref.address, self.trace.rules[array_ref.address])

    def _estimate_cost(self, stage: Stage, array_refs: list[ArrayRef]) -> int:
        call_count = len(stage.time_steps) if stage.time_steps else 1
        return sum(estimate_terms_cost(self._get_terms(array_ref), call_count) for array_ref in array_refs)

    def _compute_stage(self, stage: Stage, array_refs: list[ArrayRef]) -> None:
        if stage.time_steps is None:
            for array_ref in array_refs:
                self.arrays[array_ref.address] = evaluate_rule(array_ref, self._get_terms(array_ref), self)
            return
        for array_ref in array_refs:
            self.arrays[array_ref.address] = self.trace[array_ref.address].copy()
        for t in stage.time_steps:
            for array_ref in array_refs:
                self.arrays[array_ref.address][:, t : t + 1] = evaluate_rule(
                    array_ref, self._get_terms(array_ref), self, time=t
                )
