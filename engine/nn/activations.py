"""Activation functions, each with its derivative and its rules."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..common.messages import create_message
from ..common.shapes import Array
from ..rules.expressions import MINUS_ONE, Arrays, Constant, Derivative, ElementRef, Function, Tensor, Term
from ..rules.index import K

ActivationName = Literal["linear", "sigmoid", "tanh", "relu", "leaky_relu", "softmax"]

LEAKY_RELU_SLOPE = 0.01
ZERO, ONE = np.zeros(()), np.ones(())
"""On small arrays NumPy is faster with these than with 0.0 and 1.0, which it would have to convert each time."""


def sigmoid(z: Array, out: Array | None = None) -> Array:
    """Return 1 / (1 + exp(−`z`)) elementwise, written to `out` if given."""
    return np.reciprocal(ONE + np.exp(-z), out=out)


def relu(z: Array, out: Array | None = None) -> Array:
    """Return max(`z`, 0) elementwise, written to `out` if given."""
    return np.maximum(z, ZERO, out=out)


def leaky_relu(z: Array, out: Array | None = None) -> Array:
    """Return max(`z`, 0.01·`z`) elementwise, written to `out` if given."""
    return np.maximum(z, LEAKY_RELU_SLOPE * z, out=out)


def log_softmax(z: Array, axis: int) -> Array:
    """Return ln softmax(`z`) along `axis`."""
    shifted = z - z.max(axis, keepdims=True)
    # logaddexp preserves the precision of ln(1 + tiny), which is the entire loss of a confident prediction.
    return np.asarray(shifted - np.logaddexp.reduce(shifted, axis, keepdims=True))


@dataclass(frozen=True)
class ElementwiseActivation:
    """An activation a = σ(z) in which each output depends on one input. `axis` arguments are ignored."""

    name: str
    latex: str
    function: Callable[..., Array]
    """σ(z). As in NumPy's ufuncs, an optional second argument is the output array."""
    derivative: Callable[[Array, Array], Array]
    """σ′(z), given both z and a = σ(z)."""

    def forward(self, z: Array, axis: int) -> Array:
        """Return a = σ(`z`)."""
        return self.function(z)

    def backward(self, delta: Array, z: Array, a: Array, axis: int) -> Array:
        """Return ∂L/∂z = `delta` ⊙ σ′(`z`), where `delta` is ∂L/∂`a`. All arrays have the same shape."""
        return delta * self.derivative(z, a)

    def format_latex(self, latex: str) -> str:
        """Return the LaTeX of σ(`latex`)."""
        return f"{self.latex}({latex})"

    def create_factor(self, z: ElementRef) -> Function:
        """Return the rule factor σ(`z`)."""
        return Function(self.format_latex("#1"), self.function, (z,))

    def create_derivative_factor(self, z: ElementRef) -> Derivative:
        """Return the rule factor σ′(`z`)."""
        return Derivative(f"{self.latex}'(#1)", lambda z: self.derivative(z, self.function(z)), (z,), self.name)

    def create_rules(self, z: Tensor, a: Tensor, arrays: Arrays) -> Iterator[Term]:
        """Yield the terms of `a` and of the δ of `z`."""
        yield a.value.create_term(create_message("The activation function"), self.create_factor(z[...]))
        yield z.delta.create_term(
            create_message("Times the activation's derivative"),
            a.delta[...],
            self.create_derivative_factor(z[...]),
            tag="slope",
        )


class Linear(ElementwiseActivation):
    """The identity, which copies no array."""

    def forward(self, z: Array, axis: int) -> Array:
        return z

    def backward(self, delta: Array, z: Array, a: Array, axis: int) -> Array:
        return delta

    def format_latex(self, latex: str) -> str:
        return latex

    def create_rules(self, z: Tensor, a: Tensor, arrays: Arrays) -> Iterator[Term]:
        yield a.value.create_term(create_message("Passed on unchanged"), z[...])
        yield z.delta.create_term(create_message("Passed back unchanged"), a.delta[...], tag="slope")


class Softmax:
    """aⱼ = exp zⱼ / Σₖ exp zₖ. Each output depends on all inputs, so its Jacobian is not diagonal."""

    name = "softmax"

    def forward(self, z: Array, axis: int) -> Array:
        """Return the softmax of `z` along `axis`."""
        exponentials = np.exp(z - z.max(axis, keepdims=True))
        return np.asarray(exponentials / exponentials.sum(axis, keepdims=True))

    def backward(self, delta: Array, z: Array, a: Array, axis: int) -> Array:
        """Return ∂L/∂z = a ⊙ (δ − Σ a ⊙ δ) along `axis`, where `delta` is ∂L/∂`a`."""
        return np.asarray(a * (delta - (a * delta).sum(axis, keepdims=True)))

    def format_latex(self, latex: str) -> str:
        """Return the LaTeX of softmax(`latex`)."""
        return rf"\mathrm{{softmax}}({latex})"

    def create_rules(self, z: Tensor, a: Tensor, arrays: Arrays, additive_mask: Array | float = 0.0) -> Iterator[Term]:
        """Yield the terms of `a` and of the δ of `z`. `additive_mask` is added to z, and is −∞ at excluded elements."""
        axis = z.shape.feature_axis
        summed_indices = {z.shape.axes[axis]: K}
        with np.errstate(all="ignore"):
            probabilities = self.forward(arrays[z.value.address] + additive_mask, axis)
        softmax = Constant(rf"\frac{{\exp {z.symbol}}}{{\sum_k \exp {z.symbol}_k}}", probabilities, z.shape.axes)
        yield a.value.create_term(
            create_message("The normalized exponential"),
            softmax,
            dependencies=(z.value.get_element(**summed_indices),),
        )
        yield z.delta.create_term(create_message("Through its own output"), a[...], a.delta[...])
        yield z.delta.create_term(
            create_message("Through the softmax denominator"),
            MINUS_ONE,
            a[...],
            a.value.get_element(**summed_indices),
            a.delta.get_element(**summed_indices),
        )


LINEAR = Linear("linear", "", np.positive, lambda z, a: np.ones_like(z))
# a(1 − a), with 1 − a computed from z so that it keeps its precision where a rounds to 1.
SIGMOID = ElementwiseActivation("sigmoid", r"\sigma", sigmoid, lambda z, a: a / (ONE + np.exp(z)))
TANH = ElementwiseActivation("tanh", r"\tanh", np.tanh, lambda z, a: ONE - a * a)
RELU = ElementwiseActivation("relu", r"\mathrm{relu}", relu, lambda z, a: (z > ZERO).astype(np.float64))
LEAKY_RELU = ElementwiseActivation(
    "leaky_relu", r"\mathrm{leaky}", leaky_relu, lambda z, a: np.where(z > 0, 1.0, LEAKY_RELU_SLOPE)
)
SOFTMAX = Softmax()

Activation = ElementwiseActivation | Softmax
ACTIVATIONS: dict[str, Activation] = {
    "linear": LINEAR,
    "sigmoid": SIGMOID,
    "tanh": TANH,
    "relu": RELU,
    "leaky_relu": LEAKY_RELU,
    "softmax": SOFTMAX,
}
