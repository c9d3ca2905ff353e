"""The rows of each gate in PyTorch's stacked recurrent parameters."""

from collections.abc import Iterator

from ....engine.layers.recurrent.unrolled import UnrolledRnn

# PyTorch calls the GRU's r, u and g by the letters r, z and n.
GATE_ORDER = {"rnn": ("",), "gru": ("r", "u", "g"), "lstm": ("i", "f", "g", "o")}


def iterate_gate_rows(unrolled_rnn: UnrolledRnn, family: str) -> Iterator[tuple[str, slice]]:
    """Yield each gate's parameter name in `family` (W_x, W_h or b), with its rows in PyTorch's stacked array."""
    layer = unrolled_rnn.layer
    members = dict(zip(layer.gates, layer.list_family_names(family), strict=True))
    for index, gate in enumerate(GATE_ORDER[layer.type]):
        yield f"{unrolled_rnn.name}.{members[gate]}", slice(index * layer.units, (index + 1) * layer.units)


def get_candidate_rows(unrolled_rnn: UnrolledRnn) -> slice:
    """Return the rows of a GRU's `bias_hh` that store b_hg, which the reset gate multiplies."""
    return slice(2 * unrolled_rnn.layer.units, 3 * unrolled_rnn.layer.units)
