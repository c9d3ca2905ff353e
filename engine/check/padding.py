"""Hypotheses that padding is not masked: the request is rerun with every sequence at the padded length."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from ..common.arrays import parse_padded_array
from ..common.messages import create_message
from ..common.shapes import Array
from ..execution.prepared_step import PreparedStep
from ..execution.trace import Trace
from ..rules.expressions import Constant
from .budget import CostBudget
from .derivative_mutations import list_fused_loss_terms
from .hypotheses import ArrayGetter, Hypothesis
from .replay import BackwardReplay, TermEdit, find_sources
from .reruns import create_rerun_editor


def create_padding_hypotheses(trace: Trace, budget: CostBudget) -> Iterator[Hypothesis]:
    """Yield a rerun of `trace`, charged to `budget`, for each plausible padding value and loss divisor."""
    if not any(tensor.shape.is_padded for tensor in trace.plan.tensors.values()):
        return
    advice = create_message(
        "Padding is not masked: time steps past a sample's length are treated as valid. Exclude them from the state, "
        "the loss and its mean, and every gradient."
    )
    for x, y, is_mean_over_valid_steps in product(
        _list_input_variants(trace), _list_target_variants(trace), (False, True)
    ):
        yield Hypothesis(
            "padding_not_masked", advice, partial(_run_unmasked, trace, x, y, is_mean_over_valid_steps, budget)
        )


def _list_input_variants(trace: Trace) -> Iterator[Array]:
    """Yield the input padded with zeros, and with the request's own padding values."""
    x, given = trace.prepared_step.x, trace.prepared_step.request.input
    yield x
    unmasked = x if given is None else parse_padded_array(given, ("input",), limits=trace.context.limits)[0]
    if unmasked.shape == x.shape and (unmasked != x).any():
        yield unmasked


def _list_target_variants(trace: Trace) -> Iterator[Array]:
    """Yield the target padded with zeros, with the request's own padding values, and with class 0."""
    y, given, shape = trace.prepared_step.y, trace.prepared_step.request.target, trace.plan.output.shape
    yield y
    if not shape.is_padded:
        return
    unmasked = y if given is None else parse_padded_array(given, ("target",), limits=trace.context.limits)[0]
    if unmasked.shape == y.shape and (unmasked != y).any():
        yield unmasked
    if trace.prepared_step.request.loss.type == "cross_entropy":
        classes = unmasked[..., None] if unmasked.shape == y.shape[:2] else 0
        yield np.where(shape.valid_mask, y, np.arange(shape.feature_count) == classes)


def _run_unmasked(trace: Trace, x: Array, y: Array, is_mean_over_valid_steps: bool, budget: CostBudget) -> ArrayGetter:
    # Validation rejects a target row of zeros, so validate with a uniform target and then substitute `y`.
    uniform_target = np.full(y.shape, 1 / trace.plan.output.shape.feature_count)
    editor = create_rerun_editor(trace, budget)
    editor.data.update(input=x, target=uniform_target, decoder_input=trace.prepared_step.decoder_input)
    editor.data.update(lengths=None, data=None, labels=None)
    prepared_step = PreparedStep(editor.build_request(), context=trace.context)
    prepared_step.y = y
    if is_mean_over_valid_steps:
        prepared_step.objective = copy.replace(
            prepared_step.objective, reduction_count=trace.prepared_step.objective.reduction_count
        )
    rerun = Trace(prepared_step)
    fused_terms = (
        list_fused_loss_terms(rerun) if trace.plan.output.shape.is_padded and y is trace.prepared_step.y else []
    )
    if not fused_terms:
        return rerun.__getitem__
    # Handwritten code computes δz = a − y even where y is all zeros, whereas the engine's rule is Σy·a − y.
    edits = []
    for term in fused_terms:
        factors = tuple(factor for factor in term.factors if not (isinstance(factor, Constant) and factor.axes))
        edits.append(TermEdit(term, (replace(term, factors=factors),)))
    return BackwardReplay(rerun, find_sources(rerun, rerun.rules), edits, budget).compute_array
