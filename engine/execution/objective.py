"""The loss of a whole batch, and the δ that starts the backward pass."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..common.errors import ErrorCode, RefusalError
from ..common.freezing import Freezable
from ..common.messages import create_message
from ..common.shapes import Array, Shape
from ..graph.plan import Plan
from ..graph.tape import Tape
from ..layers.recurrent.rnn import Rnn
from ..nn.activations import ACTIVATIONS
from ..nn.losses import CRITERIA, EntropyCriterion, Loss, LossTerm
from ..rules.expressions import ArrayRef, Arrays, Constant, ElementRef, Tensor, Term
from ..rules.index import TIME, create_lookup_index

_TARGET, _LOSS_TERMS = create_message("target"), create_message("loss term")
_SET_ACTIVATION = create_message(
    "The loss {loss} needs a last layer with {activation}. Set the activation of “{layer}”, or choose another loss."
)
_ADD_ACTIVATION = create_message(
    "The loss {loss} needs a last layer with {activation}. Add one after “{layer}”, or choose another loss."
)


class Objective(Freezable):
    """The loss of `plan`'s output, reduced over the batch. It adds `loss.target` and `loss.terms` to `plan`."""

    def __init__(self, loss: Loss, plan: Plan) -> None:
        self.criterion, self.only_step = CRITERIA[loss.type], loss.only_step
        self.last_node, self.output = plan.layers[-1], plan.output
        shape = self.output.shape
        kept_axis_count = 2 if shape.lengths else 1
        self._summed_axes = tuple(range(kept_axis_count, len(shape.axes)))
        self.reduction_count = (sum(shape.lengths) or shape.batch_size) if loss.reduction == "mean" else 1
        self.unit_count = math.prod(shape.sizes[kept_axis_count:]) if self.criterion.averages_units else 1
        terms_shape = Shape(shape.axes[:kept_axis_count], shape.sizes[:kept_axis_count], shape.lengths, shape.timeline)
        activation = self.criterion.activation if isinstance(self.criterion, EntropyCriterion) else None
        self.target = plan.add_tensor("loss.target", "loss", "y", shape, "target", _TARGET, activation, has_delta=False)
        self.terms = plan.add_tensor("loss.terms", "loss", "L", terms_shape, "loss", _LOSS_TERMS, has_delta=False)
        self._check_loss(loss)

    def _check_loss(self, loss: Loss) -> None:
        if isinstance(self.criterion, EntropyCriterion):
            self.last_node.entropy = self.criterion
            if self.output.activation != self.criterion.activation:
                message = _SET_ACTIVATION if self.output.activation else _ADD_ACTIVATION
                message = message.with_values(
                    loss=loss.type, activation=self.criterion.activation, layer=self.last_node.name
                )
                raise RefusalError(message, ("loss", "type"), ErrorCode.INCOMPATIBLE_LOSS)
        time_step_count = max(self.output.shape.lengths, default=0)
        if self.only_step is not None and self.only_step >= time_step_count:
            message = create_message(
                "only_step is {step}, but must be less than the output's number of time steps, {steps}.",
                step=self.only_step,
                steps=time_step_count,
            )
            raise RefusalError(message, ("loss", "only_step"), ErrorCode.INVALID_LOSS_STEP)

    def compute_loss(self, tape: Tape, a: Array, y: Array) -> float:
        """Return the loss of the output `a` for the target `y` (same shape), and record its terms on `tape`."""
        if isinstance(self.criterion, EntropyCriterion):
            z, _ = self.last_node.layer.get_logits(self.last_node, tape.values)
            axis = self.output.shape.feature_axis
            element_losses = self.criterion.compute_loss_from_logits(z, y, axis)
            if tape.perturbation and self._is_after_logits(tape.perturbation.tensor):
                # Only the perturbed output differs from the activation of z. The others may have rounded to 0 or 1.
                offset = a - ACTIVATIONS[self.criterion.activation].forward(z, axis)
                element_losses = np.where(
                    np.abs(offset) > abs(tape.perturbation.amount) / 2,
                    self.criterion.compute_loss(a, y),
                    element_losses,
                )
        else:
            element_losses = self.criterion.compute_loss(a, y)
        tape.values[self.target.name] = y
        return float(tape.record_value(self.terms, self._apply_reduction(element_losses).sum(self._summed_axes)).sum())

    def _is_after_logits(self, tensor: Tensor) -> bool:
        """Whether `tensor` is the last layer's output or state, whose perturbation does not affect the logits."""
        return tensor.layer == self.last_node.name and tensor.role in ("output", "state")

    def compute_delta(self, tape: Tape, a: Array, y: Array) -> Array:
        """Return ∂L/∂a for the output `a` and the target `y`. A cross-entropy also stores the logits' δ on `tape`."""
        if not isinstance(self.criterion, EntropyCriterion):
            return self._apply_reduction(self.criterion.compute_delta(a, y))
        z, logits = self.last_node.layer.get_logits(self.last_node, tape.values)
        delta_a, delta_z = self.criterion.compute_deltas_from_logits(z, y, self.output.shape.feature_axis)
        if logits:
            tape.exact_deltas[logits.name] = self._apply_reduction(delta_z)
        elif isinstance(self.last_node.layer, Rnn) and self.criterion.is_saturated(z):
            tape.exact_deltas |= self.last_node.layer.scatter_logit_delta(
                self.last_node, self._apply_reduction(delta_z)
            )
        return self._apply_reduction(delta_a)

    def _apply_reduction(self, array: Array) -> Array:
        if self.only_step is not None:
            array = np.where((np.arange(array.shape[1]) == self.only_step)[:, None], array, 0.0)
        divisor = self.reduction_count * self.unit_count
        return array / divisor if divisor > 1 else array

    def create_rules(self, values: dict[str, Array], arrays: Arrays) -> tuple[list[Term], ArrayRef | None]:
        """Return the loss's terms, and the logits' δ if these terms replace the chain rule's for it."""
        criterion, a, y = self.criterion, self.output, self.target
        z, logits = (
            self.last_node.layer.get_logits(self.last_node, values)
            if isinstance(criterion, EntropyCriterion)
            else (None, None)
        )
        divisor = self.reduction_count * self.unit_count
        reduction_factors = [Constant(rf"\frac{{1}}{{{divisor}}}", 1 / divisor)] if divisor > 1 else []
        step_condition = None
        if self.only_step is not None:
            step_condition = create_lookup_index(
                f"t={self.only_step + 1}", np.arange(a.shape.sizes[1]) == self.only_step, TIME
            )

        def create_terms(array_ref: ArrayRef, loss_terms: Iterator[LossTerm], *dependencies: ElementRef) -> list[Term]:
            return [
                array_ref.create_term(
                    label, *factors, *reduction_factors, condition=step_condition, dependencies=dependencies
                )
                for label, factors in loss_terms
            ]

        terms = create_terms(self.terms.value, criterion.create_loss_terms(a, y, arrays, z))
        terms += create_terms(a.delta, criterion.create_delta_terms(a, y, arrays, z))
        if isinstance(criterion, EntropyCriterion) and isinstance(self.last_node.layer, Rnn):
            for unrolled, target, condition in self.last_node.layer.get_saturated_outputs(self.last_node, arrays, y):
                direct_terms = create_terms(
                    unrolled["z"].delta, criterion.create_logit_terms(unrolled["h"][...], target, arrays)
                )
                time_range = {"time": ("time", unrolled.shape.sizes[1])}
                terms += [
                    replace(term, condition=condition, ranges=time_range) if condition else term
                    for term in direct_terms
                ]
        if not (isinstance(criterion, EntropyCriterion) and logits):
            return terms, None
        # Logits of the preceding layer receive their δ through the output's, so the explanation links to it.
        dependencies = [a.delta[...]] if logits.layer != a.layer else []
        return terms + create_terms(
            logits.delta, criterion.create_logit_terms(a[...], y[...], arrays), *dependencies
        ), logits.delta
