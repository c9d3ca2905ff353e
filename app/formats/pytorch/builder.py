"""Accumulates a script's parts, layer by layer. Users' names enter only as validated identifiers or string literals."""

import itertools
import keyword
import re
import unicodedata
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from pydantic_core import to_json

from ....engine.common.shapes import IMAGES, Array, Shape
from ....engine.execution.trace import Trace
from ....engine.graph.plan import Node
from .helpers import HELPER_SOURCES

# The attribute names of nn.Module.
_RESERVED = re.compile(
    r"(_|named_|register_|get_|set_|load_).*|add_module|apply|bfloat16|buffers|call_super_init|children|compile|cpu"
    r"|cuda|double|dump_patches|eval|extra_repr|float|forward|half|ipu|modules|mtia|parameters|requires_grad_"
    r"|share_memory|state_dict|T_destination|to|to_empty|train|training|type|xpu|zero_grad"
)


class Variables(NamedTuple):
    """The names of the script's variables for a tensor and, if it is ragged, for its sequence lengths."""

    x: str
    lengths: str | None


@dataclass
class ScriptBuilder:
    """The lines, helpers and identifiers of the script for `trace`."""

    trace: Trace
    logits_node: Node | None
    """The last layer, if its activation is fused into the loss."""
    module_lines: list[str] = field(default_factory=list)
    forward_lines: list[str] = field(default_factory=list)
    constant_lines: list[str] = field(default_factory=list)
    parameter_slices: dict[str, tuple[str, slice | None]] = field(default_factory=dict)
    """For each parameter name, the PyTorch parameter and the rows that store it."""
    redundant_biases: list[tuple[str, slice | None]] = field(default_factory=list)
    """The `bias_hh` parameters and rows that have no counterpart, and must stay 0."""
    helper_names: set[str] = field(default_factory=set)
    _used_identifiers: set[str] = field(default_factory=lambda: set(HELPER_SOURCES))

    def reserve_identifier(self, name: str) -> str:
        """Reserve and return `name`, with a numeric suffix if it is already in use."""
        candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
        identifier = next(candidate for candidate in candidates if candidate not in self._used_identifiers)
        self._used_identifiers.add(identifier)
        return identifier

    def create_identifier(self, node: Node, part: str = "") -> str:
        """Return an unused identifier for `part` of `node`: from the layer's name if valid, else from its type."""
        suffix = f"_{part}" if part else ""
        name = node.name + suffix
        is_valid = name.isidentifier() and unicodedata.is_normalized("NFKC", name) and not keyword.iskeyword(name)
        return self.reserve_identifier(
            name if is_valid and not _RESERVED.fullmatch(name) else f"{node.layer.type}{suffix}"
        )

    def add_module(self, node: Node, code: str, part: str = "", **parameters: str) -> str:
        """Add the module that `code` constructs, and return its attribute, such as `self.dense1`.

        `parameters` maps the layer's parameter names to PyTorch's. Those that the layer lacks are ignored.
        """
        name = self.create_identifier(node, part)
        self.module_lines.append(f"self.{name} = {code}")
        for name_in_layer, torch_name in parameters.items():
            if name_in_layer in node.tensors:
                self.parameter_slices[node[name_in_layer].name] = (f"{name}.{torch_name}", None)
        return f"self.{name}"

    def add_constant(self, node: Node, part: str, array: Array) -> str:
        """Add `array` as a global tensor for `part` of `node`, and return its identifier."""
        name = self.create_identifier(node, part)
        self.constant_lines.append(f"{name} = torch.tensor({format_array(array)})")
        return name

    def add_helpers(self, *helpers: str) -> str:
        """Include `helpers` (keys of `HELPER_SOURCES`) in the script, and return the first."""
        self.helper_names.update(helpers)
        return helpers[0]

    def add_assignment(self, variables: Variables, code: str) -> Variables:
        """Append `variables.x = code` to the forward pass, and return `variables`."""
        self.forward_lines.append(f"{variables.x} = {code}")
        return variables


def format_call(function: str, *arguments: object, **options: tuple[object, object]) -> str:
    """Return the code of a call. Each option is (value, default), and is omitted if the two are equal."""
    keywords = [f"{name}={value}" for name, (value, default) in options.items() if value != default]
    return f"{function}({', '.join([*map(str, arguments), *keywords])})"


def format_activation(name: str, code: str, shape: Shape) -> str:
    """Return the code that applies the activation `name` to the expression `code`, which has `shape`."""
    if name == "softmax":
        return f"torch.softmax({code}, dim={1 if shape.axes == IMAGES else -1})"
    return code if name == "linear" else f"{'F' if name == 'leaky_relu' else 'torch'}.{name}({code})"


def is_ragged(shape: Shape) -> bool:
    """Return whether the sequences of `shape` differ in length."""
    return len(set(shape.lengths)) > 1


def trim_padding(array: Array, shape: Shape) -> Array:
    """Return `array` (batch, time, ...) without the time steps that are padding in every sample."""
    return array[:, : max(shape.lengths)] if shape.lengths else array


def format_array(array: np.ndarray, indent: str = "") -> str:
    """Return `array` as a list literal in full precision, on one line if it is short."""
    text = to_json(array.tolist()).decode().replace(",", ", ")
    if array.ndim == 1 or len(text) <= 80:
        return text
    row_indent = indent + "    "
    if len(array) > 1000:  # Formatting this many rows recursively would be slow.
        return text.replace("], [", f"],\n{row_indent}[")
    return "[\n" + "".join(f"{row_indent}{format_array(row, row_indent)},\n" for row in array) + f"{indent}]"
