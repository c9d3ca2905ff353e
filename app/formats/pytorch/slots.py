"""The groups of a network's parameters that one PyTorch module can fill."""

from collections.abc import Iterator
from dataclasses import dataclass

from ....engine.graph.plan import Node, Plan
from ....engine.layers.recurrent.unrolled import UnrolledRnn, get_unrolled_rnns
from ....engine.rules.expressions import Tensor
from .modules import Signature, Sizes


@dataclass(eq=False)
class Slot:
    """The parameters of a layer, or of one direction, half or projection of it."""

    node: Node
    part: str
    parameters: list[Tensor]
    weight_shapes: tuple[Sizes, ...]
    unrolled_rnn: UnrolledRnn | None = None

    @property
    def name(self) -> str:
        """Its identifier in `assignments`, such as `dense1`, `lstm1.reverse` or `attention1.q`."""
        return f"{self.node.name}.{self.part}" if self.part else self.node.name

    @property
    def is_reverse(self) -> bool:
        """Whether it is the reverse direction of a bidirectional layer."""
        return bool(self.unrolled_rnn and self.unrolled_rnn.reverse)

    def get_signatures(self) -> tuple[Signature, ...]:
        """Return the signatures of the modules that it can load."""
        layer_type = self.node.layer.type
        if self.unrolled_rnn and layer_type == "encoder_decoder" and self.unrolled_rnn.layer.type == "gru":
            return ()  # It applies the reset gate before the matrix, and nn.GRU applies it after.
        return tuple(
            Signature(self.weight_shapes, is_reverse, has_bias, has_statistics)
            # A reverse direction may be a separate module, whose keys lack `_reverse`.
            for is_reverse in {False, self.is_reverse}
            for has_bias in {False, layer_type not in ("embedding", "attention")}
            for has_statistics in {False, layer_type == "batch_norm"}
        )

    def is_identified_by(self, signature: Signature) -> bool:
        """Return whether `signature` is evidence enough, without a name, that a module is of this layer's type."""
        if signature not in self.get_signatures():
            return False
        match self.node.layer.type:
            case "batch_norm":
                return signature.has_statistics
            case "layer_norm":
                # nn.PReLU and nn.RMSNorm also save one vector; on images, nn.GroupNorm and nn.InstanceNorm2d save two.
                return signature.has_bias and "channel" not in self.node.x.shape.axes
            case _:
                return True


def iterate_slots(plan: Plan) -> Iterator[Slot]:
    """Yield the slots of `plan` in the order of the forward pass."""
    for node in plan.nodes.values():
        parameters = [tensor for tensor in node.tensors.values() if tensor.is_parameter]
        if get_unrolled_rnns(node):
            for unrolled_rnn in get_unrolled_rnns(node):
                units = unrolled_rnn.layer.units
                row_count = len(unrolled_rnn.layer.gates) * units
                shapes = ((row_count, unrolled_rnn.x.shape.feature_count), (row_count, units))
                sweep_parameters = [tensor for tensor in parameters if tensor.name.startswith(f"{unrolled_rnn.name}.")]
                yield Slot(node, unrolled_rnn.prefix[:-1], sweep_parameters, shapes, unrolled_rnn)
        elif node.layer.type == "attention":
            for part in "qkv":
                yield Slot(node, part, [node[f"W_{part}"]], (node[f"W_{part}"].shape.sizes,))
        elif parameters:
            yield Slot(node, "", parameters, (parameters[0].shape.sizes,))
