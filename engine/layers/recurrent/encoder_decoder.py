"""The sequence-to-sequence layer."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field

from ...common.messages import create_message
from ...common.schema_types import Count
from ...common.shapes import SEQUENCES, Array, Shape
from ...graph.plan import Backward, Node
from ...graph.tape import Tape
from ...rules.expressions import Arrays, Tensor, Term
from ...rules.index import BATCH, TIME, UNIT
from ..base import WeightedLayer
from .base import RecurrentLayer, create_output_rules
from .gru import Gru
from .lstm import Lstm
from .rnn import Rnn
from .rules import create_unrolled_rules, get_boundary_step
from .unrolled import UnrolledRnn, get_unrolled_rnns

_RECURRENT_LAYERS: dict[str, type[RecurrentLayer]] = {"rnn": Rnn, "gru": Gru, "lstm": Lstm}


class EncoderDecoder(WeightedLayer):
    """An encoder RNN reads the input. A decoder RNN starts from its final state and reads `decoder_input`."""

    type: Literal["encoder_decoder"]
    cell: Literal["rnn", "gru", "lstm"] = Field(title="Cell", examples=["gru"])
    units: Count = Field(title="Units", examples=[4])
    bias: bool = Field(True, title="Bias")

    accepted_layouts = (SEQUENCES,)

    @property
    def recurrent_layer(self) -> RecurrentLayer:
        """The settings that the encoder and the decoder share, as a recurrent layer."""
        shared = self.model_dump(include={"units", "bias", "init", "gain"})
        return _RECURRENT_LAYERS[self.cell](
            type=self.cell, recurrent_init=self.init, recurrent_gain=self.gain, **shared
        )

    def declare_tensors(self, node: Node) -> Shape:
        if node.plan.decoder_shape is None:
            raise node.create_error(create_message("requires decoder_input, a batch of sequences for its decoder."))
        layer = self.recurrent_layer
        UnrolledRnn(node, layer, node.x, "encoder")
        decoder_input = node.declare_tensor(
            "decoder.x", node.plan.decoder_shape, "input", create_message("decoder input")
        )
        return UnrolledRnn(node, layer, decoder_input, "decoder", is_decoder=True).shape

    def get_delta_tensor(self, node: Node) -> Tensor:
        return node["encoder.h"]

    def forward(self, node: Node, tape: Tape, x: Array) -> tuple[Array, Backward]:
        encoder, decoder = get_unrolled_rnns(node)
        assert tape.decoder_input is not None
        zeros = {name: np.zeros((len(x), self.units)) for name in encoder.layer.state_names}
        _, final_states, encoder_backward = encoder.run(tape, x, zeros)
        h, _, decoder_backward = decoder.run(tape, tape.record_value(decoder.x, tape.decoder_input), final_states)

        def backward(delta_a: Array) -> Array:
            delta_decoder_input, delta_final_states = decoder_backward(delta_a, {})
            tape.record_delta(decoder.x, delta_decoder_input)
            return encoder_backward(None, delta_final_states)[0]

        return h, backward

    def create_rules(self, node: Node, arrays: Arrays) -> Iterator[Term]:
        encoder, decoder = get_unrolled_rnns(node)
        last = get_boundary_step(encoder, last=True)
        for state in encoder.layer.state_names:
            final, initial = encoder[state], decoder[f"{state}0"]
            yield initial.value.create_term(create_message("The encoder's final state"), final[BATCH, last, UNIT])
            yield final.delta.create_term(
                create_message("From the decoder"), initial.delta[...], condition=TIME.equals(last)
            )
        yield from create_output_rules(node, decoder)
        for unrolled in get_unrolled_rnns(node):
            yield from create_unrolled_rules(unrolled, arrays)

    def get_equations(self) -> tuple[str, str]:
        return (
            r"h^{\text{dec}}_0 = h^{\text{enc}}_T",
            r"\delta h^{\text{enc}}_T = \delta h^{\text{dec}}_0",
        )
