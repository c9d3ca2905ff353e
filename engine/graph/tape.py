"""Storage for the arrays of one pass through the network."""

from dataclasses import dataclass, field

from ..common.shapes import Array
from ..rules.expressions import Tensor


@dataclass(frozen=True)
class Perturbation:
    """A change by `amount` to the element `index` of `tensor` as it is computed, for a finite difference."""

    tensor: Tensor
    index: tuple[int, ...]
    amount: float

    def perturb_array(self, array: Array) -> Array:
        """Return a copy of `array` with `amount` added at `index`."""
        perturbed = array.copy()
        perturbed[self.index] += self.amount
        return perturbed


@dataclass(slots=True)
class Tape:
    """The inputs of one pass, and the values, δ and gradients that it records by tensor name."""

    params: dict[str, Array]
    seed: int
    step_index: int
    decoder_input: Array | None = None
    perturbation: Perturbation | None = None
    values: dict[str, Array] = field(default_factory=dict)
    deltas: dict[str, Array] = field(default_factory=dict)
    grads: dict[str, Array] = field(default_factory=dict)
    exact_deltas: dict[str, Array] = field(default_factory=dict)
    """δ that the loss computes more accurately than the chain rule: that of the logits under a cross-entropy.

    For a recurrent layer's z it is only the loss's direct term, to which BPTT adds the term from later time steps.
    """

    def record_value(self, tensor: Tensor, array: Array) -> Array:
        """Store `array` as the value of `tensor`, with any perturbation and with 0 at padded steps, and return it."""
        if self.perturbation and self.perturbation.tensor is tensor:
            array = self.perturbation.perturb_array(array)
        array = self.values[tensor.name] = tensor.shape.mask_padding(array)
        return array

    def record_delta(self, tensor: Tensor, array: Array) -> Array:
        """Store `array` as ∂L/∂`tensor`, unless `exact_deltas` has it, and return that δ with padded steps set to 0."""
        array = self.deltas[tensor.name] = tensor.shape.mask_padding(self.exact_deltas.get(tensor.name, array))
        return array

    def get_param(self, parameter: Tensor) -> Array:
        """Return the value of `parameter`."""
        return self.params[parameter.name]

    def record_grad(self, parameter: Tensor, array: Array) -> None:
        """Store `array` as ∂L/∂`parameter`."""
        self.grads[parameter.name] = array
