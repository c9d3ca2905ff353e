"""Mutations of gradient accumulation: `=` instead of `+=`, and δ routed to every tied maximum."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce

import numpy as np

from ..common.messages import LocalizedMessage, create_message
from ..common.shapes import Integers, Shape
from ..execution.trace import Trace
from ..graph.plan import Node
from ..layers.spatial.convolution import Convolution
from ..layers.spatial.global_pooling import GlobalMaxPool
from ..layers.spatial.pooling import MaxPool, Pool
from ..layers.spatial.selection import SelectionLayer
from ..layers.spatial.window import WindowAxis, get_position_axes, get_position_sizes, get_window
from ..rules.evaluate import find_summed_variables
from ..rules.expressions import ElementRef, Function, Term
from ..rules.index import BATCH, INVALID_INDEX, TIME, Index, create_lookup_index, get_index_variable
from .mutations import RuleMutation, find_upstream_delta, get_term_layer, iterate_backward_terms
from .replay import TermEdit

type ConditionFactory = Callable[[Shape], Index]
"""Given the shape of a δ, returns the condition that selects some of its samples or time steps."""


def create_accumulation_mutations(trace: Trace) -> Iterator[RuleMutation]:
    """Yield the `not_accumulated` and `tied_maxima` mutations of the rules of `trace`."""
    yield from _create_overwritten_gradient_mutations(trace)
    overwrite_advice = create_message("overlapping windows overwrite each other's δ. Accumulate with += instead of =.")
    windows = [
        (term, trace.plan.nodes[get_term_layer(term)])
        for term in iterate_backward_terms(trace, "delta")
        if term.tag in ("window", "winner")
    ]
    overlapping = [(term, node) for term, node in windows if _has_overlapping_windows(node)]
    yield RuleMutation(
        "not_accumulated",
        overwrite_advice,
        [_restrict_term(term, *_create_last_window_conditions(term, node)) for term, node in overlapping],
    )
    yield RuleMutation(
        "not_accumulated",
        overwrite_advice,
        [
            _restrict_term(term, _create_last_argmax_condition(trace, term, node))
            for term, node in overlapping
            if term.tag == "winner"
        ],
    )
    yield RuleMutation(
        "tied_maxima",
        create_message(
            "δ is routed to every element that equals the maximum. Route it to the first only: use argmax instead of x"
            " == max."
        ),
        [
            _create_tied_maxima_edit(term, node)
            for term, node in windows
            if isinstance(node.layer, MaxPool | GlobalMaxPool)
        ],
    )
    yield from _create_repeated_token_mutations(trace)


def _restrict_term(term: Term, *conditions: Index) -> TermEdit:
    """Return the edit that keeps `term` only where all `conditions` hold."""
    all_conditions = [*conditions, *([term.condition] if term.condition else [])]
    condition = Index(
        "", lambda coordinates: reduce(np.multiply, (each.compute(coordinates) for each in all_conditions))
    )
    return TermEdit(term, (replace(term, condition=condition),), term.target.tensor.family or term.target.tensor.role)


def _get_upstream_delta(term: Term) -> ElementRef:
    delta = find_upstream_delta(term)
    assert delta is not None
    return delta


def _create_equality_condition(index: Index, value: int) -> Index:
    return index.equals(Index("", lambda coordinates: np.asarray(value)))


def _create_overwritten_gradient_mutations(trace: Trace) -> Iterator[RuleMutation]:
    """A gradient that is overwritten in a loop keeps only the last iteration's contribution."""
    first_step = (lambda shape: _create_equality_condition(TIME, 0)), "time"
    last_step = (lambda shape: TIME.equals(create_lookup_index("", np.array(shape.lengths) - 1, BATCH))), "time"
    last_sample = (lambda shape: _create_equality_condition(BATCH, shape.batch_size - 1)), "batch"
    first_sample = (lambda shape: _create_equality_condition(BATCH, 0)), "batch"
    contributions: list[tuple[LocalizedMessage, list[tuple[ConditionFactory, str]]]] = [
        (create_message("the first time step"), [first_step]),
        (create_message("the last time step"), [last_step]),
        (create_message("the last sample"), [last_sample]),
        (create_message("the first sample"), [first_sample]),
        (create_message("the last sample's first time step"), [last_sample, first_step]),
    ]
    terms = [(term, find_summed_variables(term)) for term in iterate_backward_terms(trace, "grad")]
    for contribution, selectors in contributions:
        edits = []
        for term, summed in terms:
            if all(axis in summed and summed[axis].size > 1 for _, axis in selectors):
                shape = _get_upstream_delta(term).array_ref.tensor.shape
                edits.append(_restrict_term(term, *(create_condition(shape) for create_condition, _ in selectors)))
        advice = create_message(
            "the gradient contains only the contribution of {contribution}. Accumulate over all samples and time steps"
            " with += instead of =.",
            contribution=contribution,
        )
        yield RuleMutation("not_accumulated", advice, edits)


def _has_overlapping_windows(node: Node) -> bool:
    has_window = isinstance(node.layer, Convolution | Pool)
    return has_window and any(axis.span > axis.stride for axis in get_window(node).axes)


def _create_last_window_conditions(term: Term, node: Node) -> Iterator[Index]:
    """Yield, for each window axis, the condition that the window is the last one to cover the input element."""
    delta, output = _get_upstream_delta(term), node.a.shape
    window_indices = dict(zip(output.axes, delta.indices, strict=True))
    for window_axis in get_window(node).axes:
        window_counts = np.array(
            output.lengths or [window_axis.compute_output_length(window_axis.length)] * output.batch_size
        )
        yield window_indices[window_axis.axis].equals(
            create_lookup_index(
                "", _find_last_window_indices(window_axis, window_counts), BATCH, get_index_variable(window_axis.axis)
            )
        )


def _find_last_window_indices(window_axis: WindowAxis, window_counts: Integers) -> Integers:
    """Return the last window that covers each (batch, position), given `window_counts` of shape (batch,)."""
    last_indices = np.full((len(window_counts), window_axis.length), INVALID_INDEX)
    for offset in range(window_axis.kernel):
        window_index, remainder = np.divmod(
            np.arange(window_axis.length) + window_axis.padding_before - offset * window_axis.dilation,
            window_axis.stride,
        )
        last_indices = np.maximum(
            last_indices,
            np.where((remainder == 0) & (window_index < window_counts[:, None]), window_index, INVALID_INDEX),
        )
    return last_indices


def _create_last_argmax_condition(trace: Trace, term: Term, node: Node) -> Index:
    """Return the condition that the window is the last one whose argmax is the input element."""
    assert isinstance(node.layer, SelectionLayer)
    x, a = node.x.shape, node.a.shape
    argmax_indices = node.layer.find_argmax_indices(node, trace[node.x.value.address])
    features, window_indices, samples = np.ix_(*map(np.arange, argmax_indices.shape))
    valid_mask = window_indices < np.array(a.lengths or argmax_indices.shape[1])
    last_indices = np.full((x.feature_count, math.prod(get_position_sizes(x)), x.batch_size), INVALID_INDEX)
    np.maximum.at(
        last_indices, (features, argmax_indices, samples), np.where(valid_mask, window_indices, INVALID_INDEX)
    )
    input_indices = map(get_index_variable, (x.axes[x.feature_axis], *get_position_axes(x), "batch"))
    indices = dict(zip(a.axes, _get_upstream_delta(term).indices, strict=True))
    flat_indices = np.arange(argmax_indices.shape[1]).reshape(get_position_sizes(a))
    window_index = create_lookup_index("", flat_indices, *(indices[axis] for axis in get_position_axes(a)))
    return window_index.equals(
        create_lookup_index(
            "", last_indices.reshape(x.feature_count, *get_position_sizes(x), x.batch_size), *input_indices
        )
    )


def _create_tied_maxima_edit(term: Term, node: Node) -> TermEdit:
    delta, ranges = _get_upstream_delta(term), term.ranges
    if isinstance(node.layer, MaxPool):
        delta, ranges = (
            node.a.delta.get_element(**get_window(node).get_output_indices()),
            get_window(node).offset_ranges,
        )
    is_maximum = Function("", np.equal, (node.x[...], replace(delta, array_ref=node.a.value)))
    return TermEdit(term, (replace(term, factors=(delta, is_maximum), condition=None, ranges=ranges),))


def _create_repeated_token_mutations(trace: Trace) -> Iterator[RuleMutation]:
    terms = [term for term in iterate_backward_terms(trace, "grad") if term.tag == "token"]
    if not terms:
        return
    shape, ids = trace.plan.input.shape, trace[trace.plan.input.value.address].astype(np.intp)
    samples, steps = np.nonzero(shape.valid_mask)
    tokens = ids[samples, steps]
    advice = create_message(
        "a repeated token keeps the δ of only one occurrence. Use np.add.at(dW, ids, δ): both dW[ids] = δ and dW[ids] "
        "+= δ drop repeated indices."
    )
    # The code is vectorized, or loops over samples or time steps. In each iteration the last write to a row remains.
    reverse_order, time_major_order = np.arange(len(tokens))[::-1], np.lexsort((-samples, steps))
    for iteration, order in (
        (0, reverse_order),
        (0, time_major_order),
        (samples, reverse_order),
        (steps, reverse_order),
    ):
        _, last_write_indices = np.unique((iteration * (tokens.max() + 1) + tokens)[order], return_index=True)
        kept_mask = np.zeros(shape.sizes, dtype=bool)
        kept_mask[samples[order[last_write_indices]], steps[order[last_write_indices]]] = True
        yield RuleMutation(
            "not_accumulated",
            advice,
            [_restrict_term(term, create_lookup_index("", kept_mask, BATCH, TIME)) for term in terms],
        )
