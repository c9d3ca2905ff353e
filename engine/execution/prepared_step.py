"""Preparation of a request for forward and backward passes."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ..common.context import ExecutionContext
from ..common.errors import ErrorCode, RefusalError
from ..common.messages import create_message
from ..common.randomness import create_random
from ..common.shapes import Array, Shape
from ..datasets.base import Labels
from ..graph.tape import Perturbation, Tape
from ..layers.base import run_chain
from ..nn.optimizers import Updater, parse_parameter_arrays
from ..request.inputs import create_batch, infer_input_spec, parse_decoder_input, parse_input
from ..request.schema import Step
from ..request.targets import create_random_target, parse_target
from .plan_cache import get_plan


class ForwardPass(NamedTuple):
    """The result of one forward pass."""

    loss: float
    tape: Tape
    backward: Callable[[], None]
    """Runs the backward pass, which records δ and gradients on `tape`."""


class PreparedStep:
    """A validated and planned `request` with its batch as arrays, ready to run with any parameters.

    `step_index` overrides the request's. Raises `RefusalError` if the request is inconsistent or exceeds
    `context.limits`.
    """

    def __init__(self, request: Step, step_index: int | None = None, *, context: ExecutionContext) -> None:
        self.request, self.context = request, context
        self.step_index = request.step_index if step_index is None else step_index
        limits = context.limits
        input_spec = infer_input_spec(request.layers)
        batch = create_batch(request, input_spec, self.step_index, limits=limits)
        self.x, shape, is_unbatched = parse_input(batch.input, request.lengths, input_spec.layout, limits=limits)
        self.decoder_input, decoder_shape = None, None
        if batch.decoder_input is not None:
            self.decoder_input, decoder_shape = parse_decoder_input(
                batch.decoder_input, shape.batch_size, is_unbatched, limits=limits
            )
        self.plan, self.objective = get_plan(request.layers, request.loss, shape, decoder_shape, context)
        self.updater = Updater(request.optimizer, self.plan.parameters, limits)
        output, loss = self.plan.output.shape, request.loss.type
        if request.data:
            batch = request.data.encode_target(batch, output, limits)
        if batch.target is None:
            self.y = create_random_target(create_random(request.seed, "target"), output, loss)
        else:
            self.y = parse_target(batch.target, output, loss, limits=limits)
        self.labels = batch.labels
        if batch.labels:
            _check_labels(batch.labels, shape, decoder_shape, output)

    def create_initial_params(self) -> dict[str, Array]:
        """Return all parameters by name: those in the request, and the others initialized from its seed."""
        given = parse_parameter_arrays(self.request.params, self.plan.parameters, ("params",))
        return {
            name: given[name]
            if name in given
            else tensor.initializer.create_array(tensor.shape.sizes, self.request.seed, name)
            for name, tensor in self.plan.parameters.items()
            if tensor.initializer
        }

    def forward(self, params: Mapping[str, Array], perturbation: Perturbation | None = None) -> ForwardPass:
        """Run the forward pass with `params` by name, and an optional `perturbation` of one element.

        Call this method and the result's `backward` inside `ignore_float_errors`.
        """
        self.context.check_cancellation()
        plan, tape = self.plan, Tape(dict(params), self.request.seed, self.step_index, self.decoder_input, perturbation)
        if perturbation and perturbation.tensor.is_parameter:
            tape.params[perturbation.tensor.name] = perturbation.perturb_array(params[perturbation.tensor.name])
        a, backward_fn = run_chain(plan.layers, tape, tape.record_value(plan.input, self.x))

        def backward() -> None:
            delta = backward_fn(self.objective.compute_delta(tape, a, self.y))
            if plan.input.has_delta:
                tape.record_delta(plan.input, delta)

        return ForwardPass(self.objective.compute_loss(tape, a, self.y), tape, backward)


def ignore_float_errors() -> np.errstate:
    """Return a context manager that silences NumPy's warnings. Overflow is a result to display."""
    return np.errstate(all="ignore")


def _check_labels(labels: Labels, x: Shape, decoder: Shape | None, output: Shape) -> None:
    for field, tokens, shape in (("tokens", labels.tokens, x), ("decoder_tokens", labels.decoder_tokens, decoder)):
        if tokens is not None and (shape is None or tuple(map(len, tokens)) != shape.lengths):
            message = create_message(
                "labels.{field} must have one name for each valid time step of each sample.", field=field
            )
            raise RefusalError(message, ("labels", field), ErrorCode.LABEL_COUNT_MISMATCH)
    for field, names, shape in (("features", labels.features, x), ("targets", labels.targets, output)):
        unit_count = shape.feature_count if "unit" in shape.axes else 0
        if names is not None and len(names) != unit_count:
            message = create_message(
                "labels.{field} has length {length}, expected {unit_count}: one name for each unit.",
                field=field,
                length=len(names),
                unit_count=unit_count,
            )
            raise RefusalError(message, ("labels", field), ErrorCode.LABEL_COUNT_MISMATCH)
    if labels.classes is not None and len(labels.classes) != output.feature_count:
        message = create_message(
            "The number of classes is {count}, but the last layer has output size {outputs}.",
            count=len(labels.classes),
            outputs=output.feature_count,
        )
        raise RefusalError(message, ("target",), ErrorCode.CLASS_COUNT_MISMATCH)
