"""The first element of a step that exceeds the range of float64."""

import math
from functools import partial

import numpy as np

from ...common.messages import create_message
from ...execution.trace import Trace
from ...graph.order import Stage
from ...rules.expressions import ArrayRef
from ..descriptions import describe_element
from ..remedies import candidates
from ..remedies.base import Remedy
from .base import Diagnosis, create_diagnosis, find_argmax_index


def diagnose_overflow(trace: Trace) -> Diagnosis | None:
    """Return the first overflow of `trace` in order of computation, or None if all of it is finite."""
    if _is_trace_finite(trace):
        return None
    terms = trace.prepared_step.objective.terms.value
    propose_rescaling = partial(_propose_rescaling, trace)
    propose_smaller_updates = partial(candidates.propose_smaller_updates, trace)
    for stage in trace.stages:
        if stage.phase == "backward" and not math.isfinite(trace.loss):
            message = create_message("The loss overflowed: its terms sum to more than 1.8e308, the float64 maximum.")
            index = find_argmax_index(trace[terms.address])
            return create_diagnosis("overflow", message, terms, index, None, propose_rescaling)
        if location := _find_first_nonfinite(trace, stage):
            array_ref, index = location
            message = create_message(
                "This is the first element to exceed 1.8e308, the float64 maximum. {where}.",
                where=describe_element(trace, array_ref, index),
            )
            propose = propose_smaller_updates if stage.phase == "update" else propose_rescaling
            return create_diagnosis("overflow", message, array_ref, index, None, propose)
    updated_refs = (theta.updated for theta in trace.plan.parameters.values())
    array_ref = max(updated_refs, key=lambda ref: abs(trace[ref.address]).max())
    index = find_argmax_index(trace[array_ref.address])
    message = create_message(
        "The loss overflows after the update, which sets a parameter of “{layer}” to {value}.",
        layer=array_ref.tensor.layer,
        value=float(trace[array_ref.address][index]),
    )
    return create_diagnosis("overflow", message, array_ref, index, None, propose_smaller_updates)


def _is_trace_finite(trace: Trace) -> bool:
    tape = trace.tape
    groups = (tape.values, tape.deltas, tape.grads, trace.update.params)
    if not (math.isfinite(trace.loss) and math.isfinite(trace.loss_after)):
        return False
    arrays = (array.ravel("K") for group in groups for array in group.values())
    # A sum of squares is the fastest test, but it can overflow although every element is finite.
    return all(math.isfinite(elements.dot(elements)) or np.isfinite(elements).all() for elements in arrays)


def _find_first_nonfinite(trace: Trace, stage: Stage) -> tuple[ArrayRef, tuple[int, ...]] | None:
    """A recurrent stage computes all of its arrays for one time step before any for the next."""
    masks = {ref: mask for ref in stage.array_refs if (mask := ~np.isfinite(trace[ref.address])).any()}
    if not masks:
        return None
    if stage.time_steps is None:
        array_ref = next(iter(masks))
        return array_ref, find_argmax_index(masks[array_ref])
    time_steps = {ref: set(mask.nonzero()[1].tolist()) for ref, mask in masks.items()}
    time_step, array_ref = next((t, ref) for t in stage.time_steps for ref in masks if t in time_steps[ref])
    sample, unit = find_argmax_index(masks[array_ref][:, time_step])
    return array_ref, (sample, time_step, unit)


def _propose_rescaling(trace: Trace) -> list[Remedy]:
    # Reinitializing the weights cannot help if the input's square overflows.
    if np.abs(trace.prepared_step.x).max() > 1e150:
        return candidates.propose_input_scaling(trace)
    return candidates.propose_stable_weights(trace, candidates.list_weighted_nodes(trace))
