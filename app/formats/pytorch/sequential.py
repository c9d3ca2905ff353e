"""Checks that a state_dict is that of a flat nn.Sequential of Linear and convolutional modules with biases."""

import itertools
import re
from collections.abc import Mapping

from ....engine.common.errors import ErrorCode, RefusalError
from ....engine.common.messages import LocalizedMessage, create_message
from ....engine.common.shapes import Array, format_shape
from .modules import Module, Sizes, parse_state_dict

LAYER_TYPES = {2: "dense", 3: "conv1d", 4: "conv2d"}
"""The layer type for each rank of `weight`."""


def read_sequential(arrays: Mapping[str, Array]) -> dict[int, Module]:
    """Return the saved modules in the order of their indices. Raises RefusalError for any other state_dict."""
    state_dict = parse_state_dict(arrays)
    if not (state_dict.modules or state_dict.unsupported_keys):
        raise create_file_error(create_message("These arrays are not a state_dict: no name ends in weight."))
    for key in state_dict.unsupported_keys + state_dict.standalone_keys:
        raise create_file_error(
            create_message("{key} is not the weight or bias of a plain nn.Linear, nn.Conv1d or nn.Conv2d.", key=key)
        )
    for module in state_dict.modules:
        _check_module(module, is_alone=len(state_dict.modules) == 1)
    modules = {int(module.path or 0): module for module in state_dict.modules}
    modules = dict(sorted(modules.items()))
    for previous, module in itertools.pairwise(modules.values()):
        before, after = get_weight_shape(previous), get_weight_shape(module)
        is_flattened = len(before) > len(after) == 2
        if not (after[1] % before[0] == 0 if is_flattened else (len(after), after[1]) == (len(before), before[0])):
            cause = create_message(
                "{key} ({shape}) does not match the output of {previous_key} ({previous_shape}).",
                key=module.keys["weight"],
                shape=format_shape(after),
                previous_key=previous.keys["weight"],
                previous_shape=format_shape(before),
            )
            raise create_file_error(cause)
    return modules


def get_weight_shape(module: Module) -> Sizes:
    """Return the shape of the module's `weight`: (out, in, *kernel)."""
    return module.signature.weight_shapes[0]


def create_file_error(cause: LocalizedMessage) -> RefusalError:
    """Return the error for a file that no choice of the caller can turn into a network."""
    message = create_message(
        "{cause} Build the layers yourself, then import the weights into them (in the API, with /api/match).",
        cause=cause,
    )
    return RefusalError(message, ("arrays",), ErrorCode.UNSUPPORTED)


def _check_module(module: Module, is_alone: bool) -> None:
    rank = len(get_weight_shape(module))
    if not (re.fullmatch(r"0|[1-9][0-9]{0,5}", module.path) or (is_alone and not module.path)):
        cause = create_message(
            "{key} is not a key of a flat nn.Sequential, such as 0.weight, so the file doesn't record "
            "the order of the modules or how they are connected."
        )
    elif "weight_ih" in module.keys:
        cause = create_message(
            "{key} belongs to a recurrent module, and the file doesn't record which of its outputs is used."
        )
    elif rank == 1:
        cause = create_message(
            "{key} is a vector, as in BatchNorm, LayerNorm, GroupNorm and PReLU, whose settings are not saved."
        )
    elif rank not in LAYER_TYPES or module.keys.keys() - {"weight", "bias"}:
        cause = create_message("{key} is not the weight or bias of a plain nn.Linear, nn.Conv1d or nn.Conv2d.")
    elif not module.signature.has_bias:
        cause = create_message("{key} has no bias, so it could also be an embedding or a transposed convolution.")
    else:
        return
    raise create_file_error(cause.with_values(key=module.keys.get("weight") or next(iter(module.keys.values()))))
