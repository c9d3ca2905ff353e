"""Losses, each with its derivative and its rules. `objective.py` reduces them over a batch."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field

from ..common.messages import LocalizedMessage, create_message
from ..common.schema_types import StrictModel
from ..common.shapes import Array
from ..rules.expressions import MINUS_ONE, Arrays, Constant, ElementRef, Factor, Function, Tensor
from .activations import log_softmax, sigmoid

type LossTerm = tuple[LocalizedMessage, tuple[Factor, ...]]
"""A term's label and factors, before the reduction over the batch."""

_RESIDUAL_LABEL = create_message("The prediction minus the target")


class Criterion(ABC):
    """The loss of one output element a with the target y. `z` arguments are the logits, if the loss uses them."""

    latex: str
    averages_units = False

    @abstractmethod
    def compute_loss(self, a: Array, y: Array) -> Array:
        """Return the elementwise loss of the output `a` for the target `y` (same shape)."""

    @abstractmethod
    def compute_delta(self, a: Array, y: Array) -> Array:
        """Return the elementwise derivative of the loss with respect to `a`, for the target `y`."""

    @abstractmethod
    def create_loss_terms(self, a: Tensor, y: Tensor, arrays: Arrays, z: Array | None) -> Iterator[LossTerm]:
        """Yield the terms of the loss of `a` for the target `y`."""

    @abstractmethod
    def create_delta_terms(self, a: Tensor, y: Tensor, arrays: Arrays, z: Array | None) -> Iterator[LossTerm]:
        """Yield the terms of the loss's derivative with respect to `a`."""


class SquaredError(Criterion):
    """½ Σ (a − y)² if `half`, and otherwise the mean squared error."""

    def __init__(self, half: bool) -> None:
        self.scale, self.averages_units = (0.5, False) if half else (1.0, True)
        self.latex = r"\frac{1}{2} \sum_j (a_j - y_j)^2" if half else r"\mathrm{mean}_j (a_j - y_j)^2"

    def compute_loss(self, a: Array, y: Array) -> Array:
        return self.scale * np.square(a - y)

    def compute_delta(self, a: Array, y: Array) -> Array:
        return 2 * self.scale * (a - y)

    def create_loss_terms(self, a: Tensor, y: Tensor, arrays: Arrays, z: Array | None) -> Iterator[LossTerm]:
        square = Function("(#1 - #2)^2", lambda a, y: np.square(a - y), (a[...], y[...]))
        yield (
            create_message("The squared error"),
            (square,) if self.averages_units else (Constant(r"\frac{1}{2}", 0.5), square),
        )

    def create_delta_terms(self, a: Tensor, y: Tensor, arrays: Arrays, z: Array | None) -> Iterator[LossTerm]:
        residual = Function("(#1 - #2)", np.subtract, (a[...], y[...]))
        yield _RESIDUAL_LABEL, (Constant("2", 2.0), residual) if self.averages_units else (residual,)


class Upstream(Criterion):
    """L = Σ y·a, so that the target is the output's δ, like PyTorch's `grad_output`."""

    latex = r"\sum_j y_j a_j"

    def compute_loss(self, a: Array, y: Array) -> Array:
        return y * a

    def compute_delta(self, a: Array, y: Array) -> Array:
        return y

    def create_loss_terms(self, a: Tensor, y: Tensor, arrays: Arrays, z: Array | None) -> Iterator[LossTerm]:
        yield create_message("The output times the upstream δ"), (y[...], a[...])

    def create_delta_terms(self, a: Tensor, y: Tensor, arrays: Arrays, z: Array | None) -> Iterator[LossTerm]:
        yield create_message("The upstream δ, from the target"), (y[...],)


class EntropyCriterion(Criterion):
    """A loss of probabilities a. Computed from the logits z, it and its δ stay accurate where a rounds to 0 or 1."""

    activation: str

    @abstractmethod
    def compute_loss_from_logits(self, z: Array, y: Array, axis: int) -> Array:
        """Return the elementwise loss of the logits `z` for the target `y`, with classes along `axis`."""

    @abstractmethod
    def compute_deltas_from_logits(self, z: Array, y: Array, axis: int) -> tuple[Array, Array]:
        """Return the loss's derivatives with respect to a and to `z`, for the target `y`, with classes along `axis`."""

    @abstractmethod
    def create_logit_terms(self, a: ElementRef, y: ElementRef, arrays: Arrays) -> Iterator[LossTerm]:
        """Yield the terms of the δ of the logit whose probability is `a` and whose target is `y`."""

    @abstractmethod
    def is_saturated(self, z: Array) -> bool:
        """Whether the chain rule through a would overflow or lose precision at the logits `z` (…, unit)."""

    def compute_delta(self, a: Array, y: Array) -> Array:
        raise NotImplementedError("an entropy's δ always comes from its logits")

    def _create_logit_factor(self, latex: str, values: Array, a: Tensor, y: Tensor) -> Function:
        """Return a factor that is displayed as a function of `a` and `y`, although its `values` are computed from z."""
        return Function(latex, lambda _a, _y, exact: exact, (a[...], y[...], Constant("", values, a.shape.axes)))


class CrossEntropy(EntropyCriterion):
    """Categorical cross-entropy of a softmax."""

    latex = r"-\sum_j y_j \ln a_j"
    activation = "softmax"

    def compute_loss(self, a: Array, y: Array) -> Array:
        return -_multiply_by_target(y, np.log(a))

    def compute_loss_from_logits(self, z: Array, y: Array, axis: int) -> Array:
        return -_multiply_by_target(y, log_softmax(z, axis))

    def compute_deltas_from_logits(self, z: Array, y: Array, axis: int) -> tuple[Array, Array]:
        log_a = log_softmax(z, axis)
        a = np.exp(log_a)
        # a − y, arranged so that a − 1 keeps its precision.
        return _multiply_by_target(y, -1 / a), (y.sum(axis, keepdims=True) - y) * a + y * np.expm1(log_a)

    def create_loss_terms(self, a: Tensor, y: Tensor, arrays: Arrays, z: Array | None) -> Iterator[LossTerm]:
        assert z is not None
        log_a = self._create_logit_factor(r"\ln #1", log_softmax(z, a.shape.feature_axis), a, y)
        yield create_message("The target times the log of its probability"), (MINUS_ONE, y[...], log_a)

    def create_delta_terms(self, a: Tensor, y: Tensor, arrays: Arrays, z: Array | None) -> Iterator[LossTerm]:
        ratio = Function(r"\frac{#1}{#2}", lambda y, a: _multiply_by_target(y, 1 / a), (y[...], a[...]))
        yield create_message("The target divided by its probability"), (MINUS_ONE, ratio)

    def create_logit_terms(self, a: ElementRef, y: ElementRef, arrays: Arrays) -> Iterator[LossTerm]:
        shape = y.array_ref.tensor.shape
        total = arrays[y.array_ref.address].sum(shape.feature_axis, keepdims=True)
        is_unnormalized = not np.array_equal(total, shape.mask_padding(np.ones_like(total)))
        yield (
            create_message("The prediction"),
            (a, *([Constant(r"(\Sigma y)", total, shape.axes)] if is_unnormalized else [])),
        )
        yield create_message("Minus the target"), (MINUS_ONE, y)

    def is_saturated(self, z: Array) -> bool:
        # Softmax's backward pass computes a − 1 with a relative error of up to 1e-16 · exp(max z − min z).
        return bool((np.ptp(z, axis=-1) > 14).any())


class BinaryCrossEntropy(EntropyCriterion):
    """Binary cross-entropy of a sigmoid."""

    latex = r"-\mathrm{mean}_j [y_j \ln a_j + (1 - y_j) \ln (1 - a_j)]"
    activation = "sigmoid"
    averages_units = True

    def compute_loss(self, a: Array, y: Array) -> Array:
        return -_multiply_by_target(y, np.log(a)) - _multiply_by_target(1 - y, np.log1p(-a))

    def compute_loss_from_logits(self, z: Array, y: Array, axis: int) -> Array:
        return np.asarray(y * np.logaddexp(0.0, -z) + (1 - y) * np.logaddexp(0.0, z))

    def compute_deltas_from_logits(self, z: Array, y: Array, axis: int) -> tuple[Array, Array]:
        a, complement = sigmoid(z), sigmoid(-z)
        return _multiply_by_target(1 - y, 1 / complement) - _multiply_by_target(y, 1 / a), (1 - y) * a - y * complement

    def create_loss_terms(self, a: Tensor, y: Tensor, arrays: Arrays, z: Array | None) -> Iterator[LossTerm]:
        assert z is not None
        log_a = self._create_logit_factor(r"\ln #1", -np.logaddexp(0.0, -z), a, y)
        log_complement = self._create_logit_factor(r"\ln (1 - #1)", -np.logaddexp(0.0, z), a, y)
        yield create_message("The positive class's term"), (MINUS_ONE, y[...], log_a)
        yield (
            create_message("The negative class's term"),
            (MINUS_ONE, Function("(1 - #1)", lambda y: 1 - y, (y[...],)), log_complement),
        )

    def create_delta_terms(self, a: Tensor, y: Tensor, arrays: Arrays, z: Array | None) -> Iterator[LossTerm]:
        assert z is not None
        delta = self.compute_deltas_from_logits(z, arrays[y.value.address], -1)[0]
        yield (
            create_message("The derivative of the cross-entropy"),
            (self._create_logit_factor(r"\frac{#1 - #2}{#1 (1 - #1)}", delta, a, y),),
        )

    def create_logit_terms(self, a: ElementRef, y: ElementRef, arrays: Arrays) -> Iterator[LossTerm]:
        yield _RESIDUAL_LABEL, (Function("(#1 - #2)", np.subtract, (a, y)),)

    def is_saturated(self, z: Array) -> bool:
        # ∂L/∂a grows like exp |z|, which overflows at 709.8.
        return bool((np.abs(z) > 700).any())


def _multiply_by_target(y: Array, factor: Array) -> Array:
    """Return `y` · `factor`, where 0 · ∞ is 0."""
    return np.where(y == 0, 0.0, y * factor)


CRITERIA: dict[str, Criterion] = {
    "half_squared_error": SquaredError(half=True),
    "mse": SquaredError(half=False),
    "cross_entropy": CrossEntropy(),
    "binary_cross_entropy": BinaryCrossEntropy(),
    "upstream": Upstream(),
}


class Loss(StrictModel):
    """The loss function and its reduction over the batch."""

    type: Literal["half_squared_error", "mse", "cross_entropy", "binary_cross_entropy", "upstream"] = Field(
        "half_squared_error", title="Loss"
    )
    reduction: Literal["mean", "sum"] = Field("mean", title="Reduction")
    only_step: int | None = Field(None, ge=0, description="Count only this output step's loss Lₜ (from 0).")
