"""From gradients to updated parameters: clipping, weight decay, then SGD or Adam, as PyTorch defines them."""

import math
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from ..common.arrays import parse_array_with_shape
from ..common.errors import ErrorCode, RefusalError, override_error_code
from ..common.limits import Limits, check_limit
from ..common.messages import create_message
from ..common.norms import compute_norm
from ..common.schema_types import NumericData, StrictModel
from ..common.shapes import Array
from ..rules.expressions import MINUS_ONE, Constant, Factor, Function, Tensor, Term

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8
_MIN_STORED_ROOT = 1e154
"""An element of v that would overflow is stored as −√v, whose magnitude is then above this bound."""

_PATTERNS, _USE_WILDCARDS = create_message("frozen patterns"), create_message("Match several parameters with *.")

type Moments = dict[str, Array]


class OptimizerStateSpec(StrictModel):
    """The optimizer's state between steps. An omitted parameter starts from 0."""

    steps: int = Field(0, ge=0, le=10**12, description="Updates so far, for Adam's bias correction.")
    m: dict[str, NumericData] = Field({}, description="SGD's momentum buffer, or Adam's first moment.")
    v: dict[str, NumericData] = Field({}, description="Adam's second moment; −√v where v exceeds 1.8e308.")


Pattern = Annotated[str, Field(max_length=100)]


class Optimizer(StrictModel):
    """The optimizer, with gradient clipping, weight decay and frozen parameters."""

    type: Literal["sgd", "adam"] = Field("sgd", title="Optimizer")
    lr: float | None = Field(None, ge=0, title="Learning rate", description="0.1 for sgd and 0.001 for adam.")
    momentum: float = Field(0.0, ge=0, lt=1, title="Momentum")
    clip_norm: float | None = Field(None, gt=0, title="Clip gradient norm")
    clip_value: float | None = Field(None, gt=0, title="Clip gradient value")
    weight_decay: float = Field(0.0, ge=0, title="Weight decay")
    frozen: list[Pattern] = Field([], fail_fast=True, title="Frozen", examples=[["*.b"]])
    state: OptimizerStateSpec | None = None

    @property
    def learning_rate(self) -> float:
        """`lr`, or the default of the optimizer's type."""
        return self.lr if self.lr is not None else 0.001 if self.type == "adam" else 0.1


def match_names(pattern: str, names: Iterable[str]) -> list[str]:
    """Return the `names` that `pattern` matches. Only * is a wildcard."""
    literal = pattern.replace("[", "[[]").replace("?", "[?]")
    return [name for name in names if fnmatchcase(name, literal)]


@dataclass(frozen=True)
class OptimizerState:
    """`OptimizerStateSpec` as arrays."""

    steps: int
    m: Moments
    v: Moments


class ClipScale(NamedTuple):
    """min(1, c/‖g‖) as `factor` · 2^`exponent`. `exponent` is 0 unless ‖g‖ overflows or the ratio underflows."""

    factor: float = 1.0
    exponent: int = 0

    def scale_gradient(self, grad: Array) -> Array:
        """Return `grad` times the scale."""
        if self.exponent:
            return np.ldexp(grad * self.factor, self.exponent)
        return grad if self.factor == 1 else grad * self.factor


_NO_CLIPPING = ClipScale()


@dataclass(frozen=True)
class Update:
    """The parameters and the optimizer state after one update."""

    params: dict[str, Array]
    state: OptimizerState
    clip_scale: ClipScale
    adam_scales: dict[str, Array]
    """For each parameter that Adam updated, the factor that converts m to its step."""


class Updater:
    """Applies `optimizer` to `parameters`. Raises `RefusalError` if its settings are inconsistent with them."""

    def __init__(self, optimizer: Optimizer, parameters: dict[str, Tensor], limits: Limits) -> None:
        self.optimizer, self.parameters = optimizer, parameters
        self.is_adam = optimizer.type == "adam"
        if self.is_adam and optimizer.momentum:
            raise RefusalError(
                create_message(
                    "momentum is {momentum}, but adam does not use it. Set it to 0, or use sgd.",
                    momentum=optimizer.momentum,
                ),
                ("optimizer", "momentum"),
                ErrorCode.CONFLICTING_FIELDS,
            )
        check_limit(len(optimizer.frozen), limits.layers, _PATTERNS, _USE_WILDCARDS, ("optimizer", "frozen"))
        self.frozen: set[str] = set()
        for pattern in optimizer.frozen:
            if not (names := match_names(pattern, parameters)):
                message = create_message(
                    "The frozen pattern “{pattern}” matches no parameter. The parameters are: {names}",
                    pattern=pattern,
                    names=", ".join(parameters),
                )
                raise RefusalError(message, ("optimizer", "frozen"), ErrorCode.UNKNOWN_NAME)
            self.frozen.update(names)

    @override_error_code(ErrorCode.INVALID_OPTIMIZER_STATE)
    def parse_state(self) -> OptimizerState:
        """Return the request's optimizer state as arrays, or raise `RefusalError`."""
        state = self.optimizer.state
        if state is None:
            return OptimizerState(0, {}, {})
        for field, used in (("m", self.is_adam or self.optimizer.momentum), ("v", self.is_adam)):
            if getattr(state, field) and not used:
                message = create_message("This optimizer has no state {field}. Remove optimizer.state.", field=field)
                raise RefusalError(message, ("optimizer", "state", field), ErrorCode.INVALID_OPTIMIZER_STATE)
        m, v = (
            parse_parameter_arrays(getattr(state, key), self.parameters, ("optimizer", "state", key)) for key in "mv"
        )
        if any(((moment < 0) & (moment > -_MIN_STORED_ROOT)).any() for moment in v.values()):
            raise RefusalError(
                create_message("optimizer.state.v is a mean of squares, so it must not be negative."),
                ("optimizer", "state", "v"),
                ErrorCode.INVALID_OPTIMIZER_STATE,
            )
        return OptimizerState(state.steps, m, v)

    def compute_update(self, params: dict[str, Array], grads: dict[str, Array], state: OptimizerState) -> Update:
        """Return the update of `params` by `grads` (both by name) from `state`, without modifying any of them."""
        optimizer, learning_rate, step_count = self.optimizer, np.array(self.optimizer.learning_rate), state.steps + 1
        trainable_names = [name for name in params if name not in self.frozen]
        scale = _NO_CLIPPING
        if optimizer.clip_norm:
            scale = _compute_clip_scale([grads[name] for name in trainable_names], optimizer.clip_norm)
        updated, m, v, adam_scales = dict(params), dict(state.m), dict(state.v), {}
        for name in trainable_names:
            direction = scale.scale_gradient(grads[name])
            if optimizer.clip_value:
                direction = direction.clip(-optimizer.clip_value, optimizer.clip_value)
            if optimizer.weight_decay:
                direction = direction + optimizer.weight_decay * params[name]
            if self.is_adam:
                m[name] = BETA_1 * m.get(name, 0.0) + (1 - BETA_1) * direction
                v[name], adam_scales[name] = _update_second_moment(v.get(name, 0.0), direction, step_count)
                direction = m[name] * adam_scales[name]
            elif optimizer.momentum:
                direction = m[name] = optimizer.momentum * m.get(name, 0.0) + direction
            change = learning_rate * direction
            updated[name] = np.subtract(params[name], change, change)
        return Update(updated, OptimizerState(step_count, m, v), scale, adam_scales)

    def create_rules(self, previous_state: OptimizerState, update: Update) -> Iterator[Term]:
        """Yield the terms of each parameter's updated value, for the `update` that started from `previous_state`."""
        for name, theta in self.parameters.items():
            if name in self.frozen:
                yield theta.updated.create_term(create_message("Frozen: not updated"), theta[...])
                continue
            yield theta.updated.create_term(create_message("The value before the update"), theta[...])
            yield from self._create_step_rules(theta, previous_state, update)

    def _create_step_rules(self, theta: Tensor, previous_state: OptimizerState, update: Update) -> Iterator[Term]:
        optimizer, axes = self.optimizer, theta.shape.axes
        rate_factors: list[Factor] = [MINUS_ONE, Constant(r"\eta", optimizer.learning_rate)]
        gradient_weights, momentum_weight = [], Constant(r"\mu", optimizer.momentum)
        if self.is_adam:
            scale = update.adam_scales[theta.name]
            rate_factors.append(Constant(r"\frac{1}{(1-\beta_1^t)(\sqrt{\hat{v}}+\epsilon)}", scale, axes))
            gradient_weights, momentum_weight = [Constant(r"(1-\beta_1)", 1 - BETA_1)], Constant(r"\beta_1", BETA_1)

        label, gradient = create_message("Gradient descent step"), list[Factor]([theta.grad[...]])
        if update.clip_scale != _NO_CLIPPING:
            label = create_message("Descent step with the clipped gradient")
            if update.clip_scale.exponent:  # c/‖g‖ is not representable as a separate factor.
                gradient = [Function(r"\frac{c\,#1}{\|g\|}", update.clip_scale.scale_gradient, tuple(gradient))]
            else:
                gradient.append(Constant(r"\frac{c}{\|g\|}", update.clip_scale.factor))
        if limit := optimizer.clip_value:
            label, product = (
                create_message("Descent step with the clipped gradient"),
                r"\,".join(["#1", "#2"][: len(gradient)]),
            )
            clip = lambda grad, scale=1.0: np.clip(grad * scale, -limit, limit)  # noqa: E731
            gradient = [Function(rf"\mathrm{{clip}}({product})", clip, tuple(gradient))]
        yield theta.updated.create_term(label, *rate_factors, *gradient_weights, *gradient)
        if optimizer.weight_decay:
            decay = Constant(r"\lambda", optimizer.weight_decay)
            yield theta.updated.create_term(
                create_message("Weight decay"), *rate_factors, *gradient_weights, decay, theta[...]
            )
        if theta.name in previous_state.m:
            yield theta.updated.create_term(
                create_message("Momentum from earlier steps"),
                *rate_factors,
                momentum_weight,
                Constant("m", previous_state.m[theta.name], axes),
            )


def parse_parameter_arrays(
    data_by_name: dict[str, object], parameters: dict[str, Tensor], path: tuple[str, ...]
) -> dict[str, Array]:
    """Convert `data_by_name` to arrays of the shapes of `parameters`, or raise `RefusalError` under `path`."""
    arrays = {}
    for name, data in data_by_name.items():
        if name not in parameters:
            layer = name.partition(".")[0]
            suggested_names = [known for known, tensor in parameters.items() if tensor.layer == layer] or parameters
            message = create_message(
                "There is no parameter “{name}”. Expected one of: {names}", name=name, names=", ".join(suggested_names)
            )
            raise RefusalError(message, (*path, name), ErrorCode.UNKNOWN_NAME)
        arrays[name] = parse_array_with_shape(data, parameters[name].shape.sizes, (*path, name))
    return arrays


def _compute_clip_scale(grads: list[Array], max_norm: float) -> ClipScale:
    """Return min(1, `max_norm`/‖g‖), where g is the concatenation of `grads`."""
    total_norm = math.hypot(*map(compute_norm, grads))
    if not total_norm > max_norm:
        return _NO_CLIPPING
    if max_norm / total_norm >= sys.float_info.min:
        return ClipScale(max_norm / total_norm)
    _, grad_exponent = math.frexp(max(np.abs(grad).max() for grad in grads))
    scaled_norm = math.hypot(*(compute_norm(np.ldexp(grad, -grad_exponent)) for grad in grads))
    mantissa, exponent = math.frexp(max_norm)
    factor, factor_exponent = math.frexp(mantissa / scaled_norm)
    return ClipScale(factor, exponent + factor_exponent - grad_exponent)


def _update_second_moment(previous_v: Array | float, grad: Array, step_count: int) -> tuple[Array, Array]:
    """Return Adam's new v, and the factor that converts m to the step: both bias corrections and 1/(√v̂ + ε)."""
    v = BETA_2 * previous_v + (1 - BETA_2) * grad * grad
    correction = 1 - BETA_2**step_count
    root = np.sqrt(v / correction)
    scale = 1 / ((1 - BETA_1**step_count) * (root + EPSILON))
    if np.vdot(grad, grad) + np.vdot(previous_v, previous_v) < 1e300:
        return v, scale
    # v̂ may overflow, or `previous_v` may hold −√v. hypot updates √v without squaring either.
    previous_root = np.where(previous_v < 0, -previous_v, np.sqrt(np.abs(previous_v)))
    root_of_v = np.hypot(math.sqrt(BETA_2) * previous_root, math.sqrt(1 - BETA_2) * grad)
    # √v̂ can overflow too, so its bias correction goes in the numerator.
    corrected_scale = math.sqrt(correction) / (1 - BETA_1**step_count) / (root_of_v + EPSILON * math.sqrt(correction))
    is_accurate = np.isfinite(root) & (previous_v >= 0)
    v = np.where(is_accurate, v, np.square(root_of_v))
    return np.where(np.isfinite(v), v, -root_of_v), np.where(is_accurate, scale, corrected_scale)
