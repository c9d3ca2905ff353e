"""Train a network for a fixed number of updates, and measure its gradient norms and its loss."""

import math
from collections import deque

import numpy as np

from ...analysis.remedies.candidates import list_weighted_nodes
from ...analysis.remedies.trial_results import Measurement
from ...common.norms import compute_norm, compute_norms
from ...common.shapes import Array
from ...execution.plan_cache import get_plan
from ...execution.prepared_step import PreparedStep, ignore_float_errors
from ...execution.trace import Trace
from ...graph.plan import Node
from ...graph.tape import Tape
from ...layers.recurrent.unrolled import get_unrolled_rnns
from ...request.schema import Step
from ..batches import advance_step, has_resampled_batches

INITIAL_LOSS_BATCH_COUNT = 8
"""`initial_loss` averages this many batches, since the loss of one small batch is noisy."""


def measure_network(trace: Trace, original: Step, update_count: int) -> Measurement:
    """Train the network of `trace` for `update_count` updates with its own optimizer, data and seed.

    Losses are those of `original.loss`, so they stay comparable when a remedy replaces the loss function.
    """
    prepared_step, losses = trace.prepared_step, []
    initial_params = params = prepared_step.create_initial_params()
    optimizer_state = prepared_step.updater.parse_state()
    batch_count = INITIAL_LOSS_BATCH_COUNT if has_resampled_batches(prepared_step.request) else 1
    last_batches: deque[PreparedStep] = deque(maxlen=batch_count)
    with ignore_float_errors():
        for update_index in range(update_count + 1):
            last_batches.append(prepared_step)
            loss, tape, backward = prepared_step.forward(params)
            losses.append(_compute_original_loss(prepared_step, original, tape, loss))
            if losses[-1] == math.inf or update_index == update_count:
                break
            backward()
            update = prepared_step.updater.compute_update(params, tape.grads, optimizer_state)
            params, optimizer_state = update.params, update.state
            prepared_step = advance_step(prepared_step)
        initial_losses = []
        for prepared_step in last_batches:
            loss, tape, _ = prepared_step.forward(initial_params)
            initial_losses.append(_compute_original_loss(prepared_step, original, tape, loss))
        return Measurement(
            min((_compute_min_delta_norm(trace, node) for node in list_weighted_nodes(trace)), default=0.0),
            _compute_gradient_norm(trace),
            float(np.mean(initial_losses)),
            float(select_final_losses(losses).mean()),
            losses,
        )


def select_final_losses(losses: list[float]) -> Array:
    """Return the last quarter of `losses`, and at least one value."""
    return np.array(losses[-max(len(losses) // 4, 1) :])


def _compute_original_loss(prepared_step: PreparedStep, original: Step, tape: Tape, loss: float) -> float:
    """Return the value of `original.loss` for the forward pass on `tape`, whose own loss is `loss`; ∞ on overflow."""
    if math.isfinite(loss) and prepared_step.request.loss != original.loss:
        layers, plan = prepared_step.request.layers, prepared_step.plan
        _, objective = get_plan(layers, original.loss, plan.input.shape, plan.decoder_shape, prepared_step.context)
        loss = objective.compute_loss(tape, tape.values[plan.output.name], prepared_step.y)
    return loss if math.isfinite(loss) else math.inf


def _compute_min_delta_norm(trace: Trace, node: Node) -> float:
    """Time steps with δ = 0 are skipped: padding or truncation blocks them."""
    if not get_unrolled_rnns(node):
        return _replace_nan(compute_norm(trace.tape.deltas[node.delta_tensor.name]))
    states = (trace.tape.deltas[rnn[rnn.layer.state_names[-1]].name] for rnn in get_unrolled_rnns(node))
    step_norms = np.concatenate([compute_norms(delta, axis=(0, 2)) for delta in states])
    return _replace_nan(float(step_norms[step_norms != 0].min())) if step_norms.any() else 0.0


def _compute_gradient_norm(trace: Trace) -> float:
    limit, frozen = trace.prepared_step.request.optimizer.clip_value or math.inf, trace.prepared_step.updater.frozen
    gradients = (gradient for name, gradient in trace.tape.grads.items() if name not in frozen)
    clipped = (trace.update.clip_scale.scale_gradient(gradient).clip(-limit, limit) for gradient in gradients)
    return _replace_nan(math.hypot(*map(compute_norm, clipped)))


def _replace_nan(value: float) -> float:
    """NaN results from an overflow, so it compares as ∞."""
    return math.inf if math.isnan(value) else value
