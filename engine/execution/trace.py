"""One training step and all arrays that it computed."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ..common.errors import ErrorCode, FieldPath, RefusalError
from ..common.messages import create_message
from ..common.shapes import Array, format_shape
from ..graph.order import Stage, list_stages
from ..rules.expressions import ArrayRef, Term
from .prepared_step import PreparedStep, ignore_float_errors

_ELEMENT_ADDRESS = re.compile(r"(.+)\[([0-9]{1,9}(?:, ?[0-9]{1,9})*)\]")


class Trace:
    """Runs `prepared_step`. `trace["hidden.z.delta"]` is a read-only array, and `trace.loss` a float."""

    def __init__(self, prepared_step: PreparedStep) -> None:
        self.prepared_step, self.plan, self.context = prepared_step, prepared_step.plan, prepared_step.context
        params, self.optimizer_state = prepared_step.create_initial_params(), prepared_step.updater.parse_state()
        with ignore_float_errors():
            self.loss, self.tape, backward = prepared_step.forward(params)
            backward()
            self.update = prepared_step.updater.compute_update(params, self.tape.grads, self.optimizer_state)
            self.loss_after, after, _ = prepared_step.forward(self.update.params)
        self._values_after = after.values[self.plan.output.name], after.values[prepared_step.objective.terms.name]
        self._arrays = {
            "value": self.tape.values | params,
            "delta": self.tape.deltas,
            "grad": self.tape.grads,
            "updated": self.update.params,
        }

    def __getitem__(self, address: str) -> Array:
        name, _, kind = address.rpartition(".")
        try:
            return _create_read_only_view(self._arrays[kind][name])
        except KeyError:
            raise KeyError(address) from None

    def __iter__(self) -> Iterator[str]:
        """Iterate over the addresses in the order of computation."""
        return iter(self.array_refs)

    def __contains__(self, address: object) -> bool:
        return address in self.array_refs

    @property
    def output_after(self) -> Array:
        """The network's output with the updated parameters."""
        return _create_read_only_view(self._values_after[0])

    @property
    def terms_after(self) -> Array:
        """`loss.terms` with the updated parameters."""
        return _create_read_only_view(self._values_after[1])

    @cached_property
    def stages(self) -> list[Stage]:
        """The arrays grouped in the order of computation."""
        return list_stages(self.plan)

    @cached_property
    def array_refs(self) -> dict[str, ArrayRef]:
        """The reference to each array, by address, in the order of computation."""
        return {array_ref.address: array_ref for stage in self.stages for array_ref in stage.array_refs}

    @cached_property
    def rules(self) -> dict[str, list[Term]]:
        """Each array's terms, by address. An array without terms is not computed, or is 0."""
        rules = defaultdict(list)
        with ignore_float_errors():
            loss_terms, replaced = self.prepared_step.objective.create_rules(self.tape.values, self)
            # In reverse order, so that the terms from later layers are listed first.
            for node in reversed(self.plan.nodes.values()):
                for term in node.layer.create_rules(node, self):
                    if term.target != replaced:
                        rules[term.target.address].append(term)
            for term in (*loss_terms, *self.prepared_step.updater.create_rules(self.optimizer_state, self.update)):
                rules[term.target.address].append(term)
        return {address: rules[address] for address in self.array_refs}

    def get_array_ref(self, address: str, path: FieldPath) -> ArrayRef:
        """Return the reference to the array at `address`, or raise `RefusalError` at `path`."""
        if address not in self.array_refs:
            message = create_message(
                "There is no array “{address}”. Expected an address such as {example}.",
                address=address,
                example=self.plan.output.delta.address,
            )
            raise RefusalError(message, path, ErrorCode.UNKNOWN_NAME)
        return self.array_refs[address]

    def parse_element_address(self, address: str, path: FieldPath) -> tuple[ArrayRef, tuple[int, ...]]:
        """Split an `address` such as `out.z.delta[0,1]` into array and index, or raise `RefusalError` at `path`."""
        match = _ELEMENT_ADDRESS.fullmatch(address)
        if not match:
            raise RefusalError(
                create_message(
                    "“{address}” is not an element. Expected an address with indices, such as hidden.z.delta[0,1].",
                    address=address,
                ),
                path,
                ErrorCode.INVALID_VALUE,
            )
        array_ref, index = self.get_array_ref(match[1], path), tuple(map(int, match[2].split(",")))
        sizes = array_ref.tensor.shape.sizes
        if len(index) != len(sizes) or any(i >= size for i, size in zip(index, sizes, strict=True)):
            message = create_message(
                "{address} has shape {sizes}, so the index {index} is out of range. Indices start at 0.",
                address=array_ref.address,
                sizes=format_shape(sizes),
                index=list(index),
            )
            raise RefusalError(message, path, ErrorCode.INDEX_OUT_OF_RANGE)
        return array_ref, index


def _create_read_only_view(array: Array) -> Array:
    """Unlike a view with its writeable flag cleared, one of a read-only buffer cannot be made writeable again."""
    return np.asarray(array.data.toreadonly())


def format_element_address(array_ref: ArrayRef, index: tuple[int, ...]) -> str:
    """Return the address of the element `index` of `array_ref`, such as `hidden.z.delta[0,1]`."""
    return f"{array_ref.address}[{','.join(map(str, index))}]"
