"""Tensors, and the expressions over their elements from which rules are built.

A rule is a list of terms, and a term is a product of factors. Einstein's convention applies: a variable that is not an
axis of the result is summed over. A term is absent wherever one of its elements is out of bounds or padding.

Each factor's `evaluate` returns its values at the index `bindings`, and a mask of where it is present. Its
`iterate_elements` yields the elements that it reads.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from types import EllipsisType
from typing import Literal, Protocol

import numpy as np

from ..common.messages import LocalizedMessage
from ..common.shapes import Array, Integers, Mask, Shape
from .index import Index, IndexBindings, get_index_variable

Role = Literal[
    "input",
    "preactivation",
    "gate",
    "candidate",
    "state",
    "initial_state",
    "inner",
    "output",
    "weight",
    "bias",
    "target",
    "loss",
]
Source = Literal["request", "constant", "computed"]
ArrayKind = Literal["value", "delta", "grad", "updated"]
type Indices = Index | EllipsisType | tuple[Index | EllipsisType, ...]


class Arrays(Protocol):
    """Arrays by address, such as a trace."""

    def __getitem__(self, address: str, /) -> Array: ...


class ParameterInitializer(Protocol):
    """Creates a parameter's initial value."""

    def create_array(self, sizes: tuple[int, ...], seed: int, name: str) -> Array:
        """Return an array of the shape `sizes` that depends only on `seed` and the parameter's `name`."""


@dataclass(frozen=True, slots=True, eq=False)
class Tensor:
    """The declaration of an activation or a parameter. It holds no array."""

    name: str
    layer: str
    symbol: str
    """The textbook symbol, with a subscript after `_`."""
    shape: Shape
    role: Role
    title: LocalizedMessage
    activation: str | None = None
    """The activation function that produced it, if any."""
    has_delta: bool = True
    is_constant: bool = False
    """Whether the layer creates the value without reading another array."""
    unrolled_name: str | None = None
    """The unrolled RNN that computes it one time step at a time, such as `lstm1.reverse`."""
    reverse: bool = False
    """Whether that RNN runs from the last time step to the first."""
    initializer: ParameterInitializer | None = None
    family: str = ""
    """The name that corresponding parameters of different gates share, such as `W_h`."""
    position: int = 0
    """Its index in the order of the forward pass."""

    @property
    def is_parameter(self) -> bool:
        """Whether the optimizer can update it."""
        return self.initializer is not None

    @property
    def source(self) -> Source:
        """Where the value comes from. Another program needs all but the "computed" values to reproduce a step.

        "request": an input, the target or a parameter, which a request can set element by element.
        "constant": an initial state or a dropout mask, which depends on no other array.
        "computed": a function of other arrays.
        """
        if self.is_parameter or self.role in ("input", "target"):
            return "request"
        return "constant" if self.is_constant else "computed"

    @property
    def value(self) -> ArrayRef:
        """Its value in the forward pass."""
        return ArrayRef(self, "value")

    @property
    def delta(self) -> ArrayRef:
        """∂L/∂(an activation)."""
        return ArrayRef(self, "delta")

    @property
    def grad(self) -> ArrayRef:
        """∂L/∂(a parameter)."""
        return ArrayRef(self, "grad")

    @property
    def updated(self) -> ArrayRef:
        """A parameter's value after the update."""
        return ArrayRef(self, "updated")

    def __getitem__(self, indices: Indices) -> ElementRef:
        return self.value[indices]


@dataclass(frozen=True, slots=True)
class ArrayRef:
    """One array of a trace: a tensor's value, δ, gradient or updated value."""

    tensor: Tensor
    kind: ArrayKind

    @property
    def address(self) -> str:
        """The array's key in a trace, such as `hidden.z.delta`."""
        return f"{self.tensor.name}.{self.kind}"

    def get_element(self, **indices: Index) -> ElementRef:
        """Return the element at `indices` by axis name. Each other axis is indexed by the variable of its name."""
        return ElementRef(self, tuple(indices.get(axis) or get_index_variable(axis) for axis in self.tensor.shape.axes))

    def __getitem__(self, indices: Indices) -> ElementRef:
        """Index as in NumPy: `W[j, k]`, or `x[..., k]` with the default variables on the leading axes."""
        given = [index for index in (indices if isinstance(indices, tuple) else (indices,)) if isinstance(index, Index)]
        axes = self.tensor.shape.axes
        return self.get_element(**dict(zip(axes[len(axes) - len(given) :], given, strict=True)))

    def create_term(
        self,
        label: LocalizedMessage,
        *factors: Factor,
        condition: Index | None = None,
        dependencies: tuple[ElementRef, ...] = (),
        ranges: Mapping[str, tuple[str, int]] | None = None,
        tag: str = "",
    ) -> Term:
        """Return the term of this array that is the product of `factors`. See `Term` for the other parameters."""
        return Term(self, label, factors, condition, dependencies, ranges or {}, tag)


@dataclass(frozen=True)
class ElementRef:
    """The element of an array at symbolic `indices`."""

    array_ref: ArrayRef
    indices: tuple[Index, ...]

    def iterate_elements(self) -> Iterator[ElementRef]:
        yield self

    def evaluate(self, bindings: IndexBindings, arrays: Arrays) -> tuple[Array, Mask]:
        shape = self.array_ref.tensor.shape
        present, clipped = np.asarray(True), list[Integers]()
        for axis, size, index in zip(shape.axes, shape.sizes, self.indices, strict=True):
            position = index.compute(bindings)
            is_time_axis = shape.lengths and axis in ("time", "key")
            end = np.array(shape.lengths)[clipped[0]] if is_time_axis else size
            present = present & (position >= 0) & (position < end)
            clipped.append(np.minimum(np.maximum(position, 0), size - 1))
        return arrays[self.array_ref.address][tuple(clipped)], present


@dataclass(frozen=True)
class Fallback:
    """`first` where it exists, and otherwise `second`: hₜ₋₁, or h₀ at the first time step."""

    first: ElementRef
    second: ElementRef

    def iterate_elements(self) -> Iterator[ElementRef]:
        yield self.first
        yield self.second

    def evaluate(self, bindings: IndexBindings, arrays: Arrays) -> tuple[Array, Mask]:
        first, has_first = self.first.evaluate(bindings, arrays)
        second, has_second = self.second.evaluate(bindings, arrays)
        return np.where(has_first, first, second), has_first | has_second


@dataclass(frozen=True)
class Constant:
    """A factor that is not an element of the trace: a constant, or a statistic such as a batch's mean."""

    latex: str
    value: Array | float
    axes: tuple[str, ...] = ()

    def iterate_elements(self) -> Iterator[ElementRef]:
        yield from ()

    def evaluate(self, bindings: IndexBindings, arrays: Arrays) -> tuple[Array, Mask]:
        value = np.asarray(self.value, dtype=np.float64)
        # An axis of size 1 is broadcast.
        index = tuple(bindings[axis] if size > 1 else 0 for axis, size in zip(self.axes, value.shape, strict=True))
        return value[index], np.asarray(True)


@dataclass(frozen=True)
class Function:
    """An elementwise function of other factors. In `latex`, #1 and #2 stand for them."""

    latex: str
    function: Callable[..., Array]
    arguments: tuple[Factor, ...]

    def iterate_elements(self) -> Iterator[ElementRef]:
        for argument in self.arguments:
            yield from argument.iterate_elements()

    def evaluate(self, bindings: IndexBindings, arrays: Arrays) -> tuple[Array, Mask]:
        values, present = [], np.asarray(True)
        for argument in self.arguments:
            value, has_value = argument.evaluate(bindings, arrays)
            values.append(value)
            present = present & has_value
        return self.function(*values), present


@dataclass(frozen=True)
class Derivative(Function):
    """An activation's derivative at its one argument, z."""

    activation: str


type Factor = ElementRef | Fallback | Constant | Function

MINUS_ONE = Constant("-", -1.0)


@dataclass(frozen=True)
class Term:
    """One summand of the array `target`: the product of `factors`."""

    target: ArrayRef
    label: LocalizedMessage
    factors: tuple[Factor, ...]
    condition: Index | None = None
    """The term is present only where this is true."""
    dependencies: tuple[ElementRef, ...] = ()
    """Elements that determine the term without being factors, such as the other candidates of a maximum."""
    ranges: Mapping[str, tuple[str, int]] = field(default_factory=dict)
    """The axis and size of each summed variable that is not a bare index of any element."""
    tag: str = ""
    """Identifies a category of term across layers, so that an analysis can find it."""

    def iterate_elements(self) -> Iterator[ElementRef]:
        """Yield the elements that the factors read."""
        for factor in self.factors:
            yield from factor.iterate_elements()
