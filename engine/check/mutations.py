"""A mistake in the backward pass is a mutation: a list of edits to the rules, tested in each plausible scope."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, zip_longest
from typing import NamedTuple

from ..common.grouping import group_by
from ..common.messages import LocalizedMessage, create_message
from ..execution.trace import Trace
from ..rules.expressions import ElementRef, Factor, Term
from .budget import CostBudget
from .comparison import Comparison
from .hypotheses import ArrayGetter, Hypothesis
from .replay import BackwardReplay, DependencyGraph, TermEdit, find_reachable, find_sources

_MAX_LISTED_NAME_COUNT = 3


class RuleMutation(NamedTuple):
    """`edits` introduce the mistake `kind` everywhere it can occur. `advice` tells the user how to correct it."""

    kind: str
    advice: LocalizedMessage
    edits: list[TermEdit]
    is_divisible: bool = True
    """Whether a subset of `edits` can be applied without the others."""


def iterate_backward_terms(trace: Trace, *kinds: str) -> Iterator[Term]:
    """Yield the terms of every array of `trace` whose kind is in `kinds`, starting at the last layer."""
    for address, array_ref in trace.array_refs.items():
        if array_ref.kind in kinds:
            yield from trace.rules[address]


def find_upstream_delta(term: Term) -> ElementRef | None:
    """Return the δ that `term` propagates, or None if the term comes directly from the loss."""
    return next((element for element in term.iterate_elements() if element.array_ref.kind == "delta"), None)


def get_term_layer(term: Term) -> str:
    """Return the layer whose backward pass computes `term`. For an input's δ, this is not the target's layer."""
    delta = find_upstream_delta(term)
    return (delta.array_ref if delta else term.target).tensor.layer


def substitute_factors(terms: Iterable[Term], substitute: Callable[[Factor], Factor]) -> list[TermEdit]:
    """Return an edit for each of `terms` in which `substitute` replaces a factor."""
    edits = []
    for term in terms:
        factors = tuple(map(substitute, term.factors))
        if any(new is not old for new, old in zip(factors, term.factors, strict=True)):
            edits.append(TermEdit(term, (replace(term, factors=factors),), term.target.tensor.family or term.tag))
    return edits


def create_replay_hypotheses(comparison: Comparison, mutations: Iterable[RuleMutation]) -> Iterator[Hypothesis]:
    """Return a hypothesis for each of `mutations` in each scope that affects the first wrong array."""
    trace, submitted_arrays = comparison.trace, comparison.comparable_arrays
    sources, budget = find_sources(trace, trace.rules), CostBudget(trace.context)
    first_wrong_dependencies = find_reachable([comparison.get_first_wrong().address], sources)
    submitted_dependencies = find_reachable((submitted.address for submitted in submitted_arrays), sources)
    correct_addresses = {submitted.address for submitted in submitted_arrays if submitted.is_correct}

    def create_scoped_hypotheses(mutation: RuleMutation) -> Iterator[Hypothesis]:
        edits = [edit for edit in mutation.edits if edit.term.target.address in submitted_dependencies]
        seen_scopes = set()
        for scope in _list_scopes(edits, correct_addresses) if mutation.is_divisible else [mutation.edits]:
            key = frozenset(map(id, scope))
            if key not in seen_scopes and any(edit.term.target.address in first_wrong_dependencies for edit in scope):
                seen_scopes.add(key)
                advice = create_message(
                    "In “{scope}”: {advice}", scope=_format_scope(scope, edits), advice=mutation.advice
                )
                yield Hypothesis(mutation.kind, advice, partial(_replay_edits, trace, sources, scope, budget))

    # Round-robin order, so that each mutation is tested in its most likely scopes before the budget is exhausted.
    return filter(None, chain.from_iterable(zip_longest(*map(create_scoped_hypotheses, mutations))))


def _replay_edits(trace: Trace, sources: DependencyGraph, edits: list[TermEdit], budget: CostBudget) -> ArrayGetter:
    return BackwardReplay(trace, sources, edits, budget).compute_array


def _list_scopes(edits: list[TermEdit], correct_addresses: set[str]) -> Iterator[list[TermEdit]]:
    """Yield subsets of `edits`: all; all but the last layer; the wrong arrays; each layer, group and array."""
    layers = list(group_by(edits, lambda edit: get_term_layer(edit.term)).values())
    yield edits
    yield [edit for layer in layers[1:] for edit in layer]
    yield [edit for edit in edits if edit.term.target.address not in correct_addresses]
    yield from layers
    yield from group_by(edits, lambda edit: edit.group).values()
    yield from group_by(edits, lambda edit: (get_term_layer(edit.term), edit.group)).values()
    yield from group_by(edits, lambda edit: edit.term.target.address).values()


def _format_scope(scope: list[TermEdit], edits: list[TermEdit]) -> str:
    """Name the layers of `scope` if it includes all of their `edits`, and otherwise its arrays."""
    layers = dict.fromkeys(get_term_layer(edit.term) for edit in scope)
    covers_layers = sum(get_term_layer(edit.term) in layers for edit in edits) <= len(scope)
    return format_names(list(layers if covers_layers else dict.fromkeys(edit.term.target.address for edit in scope)))


def format_names(names: Sequence[str]) -> str:
    """Join `names` for a message, abbreviating a long list to its first and last."""
    return ", ".join(names if len(names) <= _MAX_LISTED_NAME_COUNT else [names[0], "…", names[-1]])
