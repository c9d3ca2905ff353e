"""Hypotheses that the user's code omits a bias, γ, β or initial state."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ..common.grouping import group_by
from ..common.messages import LocalizedMessage, create_message
from ..common.shapes import Array
from ..execution.trace import Trace
from ..request.editor import set_at_path
from ..rules.expressions import Constant, ElementRef, Factor, Fallback, Tensor
from .budget import CostBudget
from .hypotheses import ArrayGetter, Hypothesis
from .mutations import RuleMutation, format_names, iterate_backward_terms, substitute_factors
from .neutral_values import get_neutral_value, get_request_path, is_neutral, list_optional_tensors
from .reruns import create_rerun_editor, run_edited_request
from .submission import SubmittedArray

_BIAS_ADVICE = create_message("The forward pass never adds {names}. Add the bias, as in z = W·x + b.")
_AFFINE_ADVICE = create_message("The forward pass omits {names}. After normalizing, compute γ ⊙ x̂ + β.")
_STATE_ADVICE = create_message(
    "Your code starts from a zero state instead of the given {names}. Use the given state, or remove the layer's "
    "initial state if your network has none."
)


def create_omission_hypotheses(trace: Trace, submitted_arrays: Sequence[SubmittedArray]) -> Iterator[Hypothesis]:
    """Yield a rerun of `trace` without each plausible group of the tensors that `submitted_arrays` depend on."""
    budget, tensors = (
        CostBudget(trace.context),
        [each for each in list_optional_tensors(trace) if not is_neutral(trace, each)],
    )
    if all(submitted.array_ref.kind == "value" for submitted in submitted_arrays):
        last_position = max(submitted.array_ref.tensor.position for submitted in submitted_arrays)
        tensors = [tensor for tensor in tensors if tensor.position < last_position]
    states = [tensor for tensor in tensors if not tensor.is_parameter]
    affine = [tensor for tensor in tensors if tensor.symbol in ("γ", "β")]
    biases = [tensor for tensor in tensors if tensor.is_parameter and tensor not in affine]
    kinds: list[tuple[str, LocalizedMessage, list[Tensor]]] = [
        ("missing_bias", _BIAS_ADVICE, biases),
        ("missing_affine", _AFFINE_ADVICE, affine),
        ("missing_initial_state", _STATE_ADVICE, states),
    ]
    for kind, advice, group in kinds:
        for scope in _list_scopes(group):
            message = advice.with_values(names=format_names([tensor.name for tensor in scope]))
            yield Hypothesis(kind, message, partial(_run_without_tensors, trace, scope, budget))
    if states and (parameters := [*biases, *affine]):
        # Correct code often uses a zero initial state, which must not mask an omitted bias.
        for scope in _list_scopes(parameters):
            advice = _BIAS_ADVICE if scope[0] in biases else _AFFINE_ADVICE
            message = create_message(
                "{first} {second}",
                first=advice.with_values(names=format_names([tensor.name for tensor in scope])),
                second=_STATE_ADVICE.with_values(names=format_names([tensor.name for tensor in states])),
            )
            kind = "missing_bias" if scope[0] in biases else "missing_affine"
            yield Hypothesis(kind, message, partial(_run_without_tensors, trace, [*scope, *states], budget))


def _list_scopes(tensors: list[Tensor]) -> list[tuple[Tensor, ...]]:
    """Return subsets of `tensors`: all; all but the last layer's; each symbol's; each layer's; and each alone."""
    layers = list(group_by(tensors, lambda tensor: tensor.layer).values())
    scopes = [
        tensors,
        [tensor for layer in layers[:-1] for tensor in layer],
        *group_by(tensors, lambda tensor: tensor.symbol).values(),
        *layers,
        *group_by(tensors, lambda tensor: (tensor.layer, tensor.symbol)).values(),
    ]
    return list(dict.fromkeys(tuple(scope) for scope in scopes if scope))


def _run_without_tensors(trace: Trace, tensors: Sequence[Tensor], budget: CostBudget) -> ArrayGetter:
    editor = create_rerun_editor(trace, budget)
    for tensor in tensors:
        value = np.full(tensor.shape.sizes, get_neutral_value(tensor)) if tensor.is_parameter else None
        set_at_path(editor.data, get_request_path(trace, tensor), value)
    rerun = run_edited_request(trace, editor)
    omitted = {tensor.name for tensor in tensors if tensor.is_parameter}

    def get_array(address: str) -> Array:
        name, _, kind = address.rpartition(".")
        if name in omitted and kind != "grad":  # the code still stores and updates the parameter
            return np.asarray(rerun[address] + (trace[f"{name}.value"] - editor.data["params"][name]))
        return rerun[address]

    return get_array


def create_omission_mutations(trace: Trace) -> Iterator[RuleMutation]:
    """Yield the mutations of `trace` that use γ or the initial state in the forward pass only."""
    yield RuleMutation(
        "missing_factor",
        create_message("δ is not multiplied by γ. To backpropagate from a to x̂, use δx̂ = δa ⊙ γ."),
        substitute_factors(iterate_backward_terms(trace, "delta"), _remove_gamma),
    )
    yield RuleMutation(
        "missing_term",
        create_message(
            "the backward pass uses 0 as the state before the first time step. Use the initial state there."
        ),
        substitute_factors(iterate_backward_terms(trace, "delta", "grad"), partial(_remove_initial_state, trace)),
    )


def _remove_gamma(factor: Factor) -> Factor:
    return Constant("1", 1.0) if isinstance(factor, ElementRef) and factor.array_ref.tensor.symbol == "γ" else factor


def _remove_initial_state(trace: Trace, factor: Factor) -> Factor:
    return factor.first if isinstance(factor, Fallback) and trace[factor.second.array_ref.address].any() else factor
