"""The plan of a network: each layer's name, tensors and cost, determined before any array is allocated.

A `Layer` declares its tensors on a `Node`, which registers them in the `Plan`.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Protocol

import numpy as np

from ..common.errors import ErrorCode, FieldPath, RefusalError
from ..common.freezing import Freezable
from ..common.limits import Limits, check_limit, check_time_step_count
from ..common.messages import LocalizedMessage, create_message
from ..common.shapes import IMAGES, SEQUENCES, TOKENS, VECTORS, Array, Axes, Shape
from ..rules.expressions import Arrays, ParameterInitializer, Role, Tensor, Term
from .layer_tree import NamedLayer, assign_layer_names, check_layer_tree, get_nesting_depth
from .layout_mismatch import describe_layout_mismatch
from .tape import Tape

LOOP_ITERATION_COST = 20_000
"""The cost of one iteration of a Python loop, in multiplications."""

type Backward = Callable[[Array], Array]
"""Takes ∂L/∂(a layer's output), records the layer's δ and gradients, and returns ∂L/∂(its input)."""

type Values = Mapping[str, Array]
"""The values of one forward pass, by tensor name."""

_INPUT, _OUTPUT = create_message("input"), create_message("output")
_MATRIX: tuple[Role, LocalizedMessage] = ("weight", create_message("weights"))
_VECTOR: tuple[Role, LocalizedMessage] = ("bias", create_message("bias"))
_LAYERS_PATH = ("layers",)
_PARAMETERS, _USE_FEWER_UNITS = create_message("parameters"), create_message("Use fewer units or filters.")
_TRACE_ELEMENTS, _WORKING_ELEMENTS = create_message("trace elements"), create_message("elements of working memory")
_MULTIPLICATIONS = create_message("multiplications")
_USE_SMALLER_NETWORK = create_message("Use a smaller batch, fewer time steps, or fewer or narrower layers.")


class Layer(NamedLayer):
    """The interface of a layer type. Its pydantic fields are the layer's settings in a request."""

    accepted_layouts: ClassVar[tuple[Axes, ...]] = (VECTORS, SEQUENCES, IMAGES)
    """The axes that its input may have."""
    couples_samples: ClassVar[bool] = False
    """Whether one sample's output depends on the other samples in the batch."""

    @abstractmethod
    def declare_tensors(self, node: Node) -> Shape:
        """Declare parameters, intermediate tensors (in order of computation) and cost. Return the output's shape."""

    @abstractmethod
    def forward(self, node: Node, tape: Tape, x: Array) -> tuple[Array, Backward]:
        """Return the output for the input `x` and the backward function. Record intermediate tensors on `tape`."""

    @abstractmethod
    def create_rules(self, node: Node, arrays: Arrays) -> Iterator[Term]:
        """Yield the terms of the layer's own arrays, and those that it adds to its input's δ."""

    @abstractmethod
    def get_equations(self) -> tuple[str, str]:
        """Return the main equations of the forward pass and of the backward pass, in LaTeX."""

    @property
    def child_branches(self) -> Sequence[Sequence[Layer]]:
        """The lists of layers that are nested in this one."""
        return ()

    @property
    def output_activation(self) -> str | None:
        """The name of the activation function that produces the output, if any."""
        return None

    def get_logits(self, node: Node, values: Values) -> tuple[Array, Tensor | None]:
        """Return the argument of `output_activation`, and its tensor if it is exactly one tensor."""
        raise NotImplementedError

    def get_delta_tensor(self, node: Node) -> Tensor:
        """Return the tensor whose δ represents the layer: the pre-activation z if there is one, or else the output."""
        return node.tensors.get("z", node.a)

    def explain_finite_difference_mismatch(
        self, node: Node, values_plus: Values, values_minus: Values
    ) -> LocalizedMessage | None:
        """Return why a finite difference between the two passes may differ from backpropagation in this layer."""
        for tensor in node.tensors.values():
            is_piecewise_linear = tensor.activation in ("relu", "leaky_relu")
            if is_piecewise_linear and not np.array_equal(values_plus[tensor.name] > 0, values_minus[tensor.name] > 0):
                return create_message(
                    "The perturbation crosses 0 in a ReLU of “{layer}”, where it is not differentiable: the finite "
                    "difference averages the two one-sided derivatives, and backpropagation uses one of them.",
                    layer=node.name,
                )
        return None


class LogitLoss(Protocol):
    """A loss that is computed from the last layer's logits."""

    def is_saturated(self, z: Array) -> bool:
        """Whether the chain rule through the output would lose precision at the logits `z` (…, unit)."""


class Node(Freezable):
    """A layer at its position in a network, with input `x` and output `a`. `node["W"]` is its tensor of that name."""

    a: Tensor
    entropy: LogitLoss | None = None
    """The loss, if this is the last layer and the loss is computed from its logits."""

    def __init__(self, plan: Plan, layer: Layer, name: str, path: FieldPath, x: Tensor) -> None:
        self.plan, self.layer, self.name, self.path, self.x = plan, layer, name, path, x
        self.tensors: dict[str, Tensor] = {}
        self.branches: list[list[Node]] = []
        self.components: list[object] = []
        """What the layer derives from its input's shape for later passes, such as a window's geometry."""

    def __getitem__(self, name: str) -> Tensor:
        return self.tensors[name]

    @property
    def delta_tensor(self) -> Tensor:
        """The tensor whose δ represents the layer."""
        return self.layer.get_delta_tensor(self)

    def declare_tensor(
        self, name: str, shape: Shape, role: Role, title: LocalizedMessage, symbol: str = "", **attributes: Any
    ) -> Tensor:
        """Declare and return the tensor `LAYER.name`. `attributes` are further fields of `Tensor`."""
        symbol = symbol or name.rpartition(".")[2]
        tensor = self.plan.add_tensor(f"{self.name}.{name}", self.name, symbol, shape, role, title, **attributes)
        self.tensors[name] = tensor
        return tensor

    def declare_parameter(
        self,
        name: str,
        axes: Axes,
        sizes: tuple[int, ...],
        initializer: ParameterInitializer,
        title: LocalizedMessage | None = None,
        **attributes: Any,
    ) -> Tensor:
        """Declare and return the parameter `LAYER.name`, with the named `axes` of the given `sizes`."""
        role, default_title = _MATRIX if len(sizes) > 1 else _VECTOR
        shape, title = Shape(axes, sizes), title or default_title
        return self.declare_tensor(name, shape, role, title, initializer=initializer, has_delta=False, **attributes)

    def declare_branch(self, layers: Sequence[Layer], *path: str | int) -> Shape:
        """Declare the nested `layers` at `path` within this layer, with the input `x`. Return their output's shape."""
        branch = self.plan.declare_chain(layers, self.x, (*self.path, *path))
        self.branches.append(branch)
        return branch[-1].a.shape

    def add_cost(self, multiplication_count: int, working_element_count: int = 0) -> None:
        """Count the forward pass's multiplications, and the elements that it allocates besides its tensors."""
        self.plan.multiplication_count += multiplication_count
        self.plan.working_element_count += working_element_count

    def create_error(
        self, problem: LocalizedMessage, *fields: str, code: ErrorCode = ErrorCode.INCOMPATIBLE_LAYER
    ) -> RefusalError:
        """Return the error "Layer NAME (TYPE) `problem`" at the path `fields` within this layer."""
        message = create_message(
            "Layer “{name}” ({type}) {problem}", name=self.name, type=self.layer.type, problem=problem
        )
        return RefusalError(message, (*self.path, *fields), code)


class Plan(Freezable):
    """The nodes and tensors of `layers` on an input of `input_shape`. Raises `RefusalError` if they cannot run."""

    multiplication_count = working_element_count = parameter_count = element_count = _time_step_count = 0

    def __init__(
        self,
        layers: Sequence[Layer],
        input_shape: Shape,
        decoder_shape: Shape | None = None,
        *,
        limits: Limits,
    ) -> None:
        self.decoder_shape = decoder_shape
        self.tensors: dict[str, Tensor] = {}
        """Activations and parameters, in the order of the forward pass."""
        self.parameters: dict[str, Tensor] = {}
        self.nodes: dict[str, Node] = {}
        """All layers, including nested ones, each container before its branches."""
        self._limits, self._nesting_depth = limits, get_nesting_depth(layers)
        self._names = assign_layer_names(layers, limits=limits)
        has_delta = input_shape.axes != TOKENS
        self.input = self.add_tensor("input.a", "input", "x", input_shape, "input", _INPUT, has_delta=has_delta)
        self.layers = self.declare_chain(layers, self.input, _LAYERS_PATH)
        self.output = self.layers[-1].a
        self.check_limits(limits)

    def add_tensor(self, *fields: Any, **attributes: Any) -> Tensor:
        """Append and return the `Tensor` with these `fields` and `attributes`, and count its elements."""
        attributes["position"] = len(self.tensors)
        tensor = Tensor(*fields, **attributes)
        self.tensors[tensor.name] = tensor
        _, sizes, lengths, _ = tensor.shape
        if tensor.initializer:
            self.parameters[tensor.name] = tensor
            self.parameter_count += math.prod(sizes)
        else:
            self.element_count += math.prod(sizes)
        if lengths and sizes[1] > self._time_step_count:
            self._time_step_count = sizes[1]
        return tensor

    def declare_chain(self, layers: Sequence[Layer], x: Tensor, path: FieldPath) -> list[Node]:
        """Declare the consecutive `layers` at the request's `path`, of which the first reads `x`."""
        nodes = []
        for index, layer in enumerate(layers):
            node = Node(self, layer, self._names[len(self.nodes)], (*path, index), x)
            if node.name in self.nodes:
                problem = create_message("has the same name as an earlier layer. Rename one of them.")
                raise node.create_error(problem, "name", code=ErrorCode.DUPLICATE_NAME)
            self.nodes[node.name] = node
            if x.shape.axes not in layer.accepted_layouts:
                raise node.create_error(describe_layout_mismatch(x.shape, layer.accepted_layouts))
            shape = layer.declare_tensors(node)
            x = node.a = node.declare_tensor("a", shape, "output", _OUTPUT, activation=layer.output_activation)
            nodes.append(node)
            if len(self.nodes) * x.shape.batch_size > self._limits.trace_cells:
                self.check_limits(self._limits)  # Fail early: planning a layer takes time for each sample's length.
        return nodes

    def check_limits(self, limits: Limits) -> None:
        """Raise `RefusalError` if one step of this network exceeds `limits`."""
        check_layer_tree(len(self.nodes), self._nesting_depth, limits)
        check_limit(self.parameter_count, limits.parameters, _PARAMETERS, _USE_FEWER_UNITS, _LAYERS_PATH)
        check_time_step_count(self._time_step_count, limits, _LAYERS_PATH)
        for amount, limit, quantity in (
            (self.element_count, limits.trace_cells, _TRACE_ELEMENTS),
            (self.working_element_count, limits.working_cells, _WORKING_ELEMENTS),
            (self.multiplication_count, limits.multiplications, _MULTIPLICATIONS),
        ):
            check_limit(amount, limit, quantity, _USE_SMALLER_NETWORK, _LAYERS_PATH)
