"""The base class of rnn, gru and lstm: direction, initial state and output."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from ...common.arrays import parse_array
from ...common.errors import ErrorCode, override_error_code
from ...common.messages import LocalizedMessage, create_message
from ...common.schema_types import NumericData, StrictModel
from ...common.shapes import Array, Shape, format_shape
from ...graph.plan import Backward, Node, Values
from ...graph.tape import Tape
from ...rules.expressions import Arrays, Role, Tensor, Term
from ...rules.index import BATCH, TIME, UNIT
from .cell import concatenate_arrays
from .rules import create_unrolled_rules, get_boundary_step
from .unrolled import States, UnrollableLayer, UnrolledRnn, get_unrolled_rnns

HIDDEN_STATE, CANDIDATE, DIRECT = (
    create_message("hidden state"),
    create_message("candidate"),
    create_message("direct path"),
)


def describe_preactivation(gate: LocalizedMessage) -> tuple[Role, LocalizedMessage, None]:
    """Return the role, title and activation of the pre-activation of `gate`."""
    return "preactivation", create_message("weighted input of the {gate}", gate=gate), None


class InitialState(StrictModel):
    """Initial states: (unit) for all samples, or (batch, unit)."""

    h: NumericData = None
    c: NumericData = None


class RecurrentLayer(UnrollableLayer):
    """Runs its cell over the input, in one or both directions."""

    initial_state: InitialState | None = Field(None, title="Initial state")

    def declare_tensors(self, node: Node) -> Shape:
        self._parse_initial_states(node)
        for part in ("forward", "reverse") if self.bidirectional else ("",):
            UnrolledRnn(node, self, node.x, part, reverse=part == "reverse")
        units = self.units * len(get_unrolled_rnns(node))
        return node.x.shape.to_vector_shape(units) if self.output == "last" else node.x.shape.with_feature_count(units)

    def forward(self, node: Node, tape: Tape, x: Array) -> tuple[Array, Backward]:
        sizes, is_last_only = (len(x), self.units), self.output == "last"
        given = self._parse_initial_states(node)
        initial = {name: np.full(sizes, given[name]) if name in given else np.zeros(sizes) for name in self.state_names}
        runs = [unrolled.run(tape, x, initial) for unrolled in get_unrolled_rnns(node)]
        a = concatenate_arrays([final["h"] if is_last_only else h for h, final, _ in runs], axis=-1)

        def backward(delta_a: Array) -> Array:
            delta_x = np.zeros(x.shape)
            for index, (_, _, backward_fn) in enumerate(runs):
                part = delta_a[..., index * self.units : (index + 1) * self.units]
                delta_x += (backward_fn(None, {"h": part}) if is_last_only else backward_fn(part, {}))[0]
            return delta_x

        return a, backward

    def create_rules(self, node: Node, arrays: Arrays) -> Iterator[Term]:
        for index, unrolled in enumerate(get_unrolled_rnns(node)):
            yield from create_output_rules(node, unrolled, index * self.units, self.output == "last")
            yield from create_unrolled_rules(unrolled, arrays)

    def get_delta_tensor(self, node: Node) -> Tensor:
        return node.tensors.get("z") or get_unrolled_rnns(node)[0]["z" if node.entropy else "h"]

    def explain_finite_difference_mismatch(
        self, node: Node, values_plus: Values, values_minus: Values
    ) -> LocalizedMessage | None:
        has_changed = any(
            not np.array_equal(values_plus[unrolled["h"].name], values_minus[unrolled["h"].name])
            for unrolled in get_unrolled_rnns(node)
        )
        if self.truncate and self.truncate < max(node.x.shape.lengths) and has_changed:
            return create_message(
                "“{layer}” uses truncated BPTT (truncate = {steps}). The perturbation crosses the truncation "
                "boundaries; δ does not.",
                layer=node.name,
                steps=self.truncate,
            )
        return super().explain_finite_difference_mismatch(node, values_plus, values_minus)

    @override_error_code(ErrorCode.INVALID_INITIAL_STATE)
    def _parse_initial_states(self, node: Node) -> States:
        states = {}
        for name, given in self.initial_state or ():
            if given is None:
                continue
            if name not in self.state_names:
                raise node.create_error(
                    create_message("has no cell state c. Only an lstm has one."), "initial_state", name
                )
            state = states[name] = parse_array(given, (*node.path, "initial_state", name))
            per_sample_sizes = (node.x.shape.batch_size, self.units)
            if state.shape not in ((self.units,), per_sample_sizes):
                problem = create_message(
                    "has initial_state.{state} of shape {actual}, expected {units} (shared) "
                    "or {per_sample} (per sample).",
                    state=name,
                    actual=format_shape(state.shape),
                    units=self.units,
                    per_sample=format_shape(per_sample_sizes),
                )
                raise node.create_error(problem, "initial_state", name)
        return states


def create_output_rules(
    node: Node, unrolled: UnrolledRnn, start: int = 0, is_last_only: bool = False
) -> Iterator[Term]:
    """Yield the terms that copy `unrolled`'s h to `node`'s output from unit `start`, at every time step or the last."""
    h, a = unrolled["h"], node.a
    time_step = get_boundary_step(unrolled, last=True) if is_last_only else TIME
    yield a.value.create_term(create_message("Passed on unchanged"), h[BATCH, time_step, UNIT - start])
    yield h.delta.create_term(
        create_message("From the layer above"),
        a.delta[..., UNIT + start],
        condition=TIME.equals(time_step) if is_last_only else None,
    )
