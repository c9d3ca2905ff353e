"""The schema of a request, which is the entire state of one training step."""

from typing import Annotated

from pydantic import BeforeValidator, ConfigDict, Field

from ..common.limits import MAX_NESTING_DEPTH
from ..common.schema_types import Count, NumericData, StrictModel
from ..datasets.base import Labels
from ..datasets.registry import AnyDataset
from ..graph.layer_tree import create_nesting_error
from ..layers.registry import Layers
from ..nn.losses import Loss
from ..nn.optimizers import Optimizer

NonNegativeInteger = Annotated[int, Field(ge=0, lt=2**53)]
_CONTAINER_TYPES = (dict, list)


def _check_nesting_depth(layers: object) -> object:
    """Reject deep nesting first: each pydantic error carries its whole path, so many deep errors take gigabytes."""
    level = [layers] if isinstance(layers, _CONTAINER_TYPES) else []
    # A container has three levels: its object, its branches and each branch.
    for _ in range(3 * (MAX_NESTING_DEPTH + 3)):
        level = [
            part
            for each in level
            for part in (each.values() if isinstance(each, dict) else each)
            if isinstance(part, _CONTAINER_TYPES)
        ]
        if not level:
            return layers
    raise ValueError(create_nesting_error(MAX_NESTING_DEPTH))


class Step(StrictModel):
    """A network, a batch, a loss and an optimizer."""

    model_config = ConfigDict(defer_build=False)

    layers: Annotated[Layers, BeforeValidator(_check_nesting_depth)]
    input: NumericData = None
    target: NumericData = None
    lengths: list[Count] | None = Field(
        None, fail_fast=True, description="Each padded sample's number of valid time steps."
    )
    decoder_input: NumericData = None
    labels: Labels | None = None
    data: AnyDataset | None = Field(None, description="A built-in task, in place of input and target.")
    params: dict[str, NumericData] = Field(
        default_factory=dict, description="Parameters by name. The others are initialized from the seed."
    )
    loss: Loss = Loss()
    optimizer: Optimizer = Optimizer()
    seed: NonNegativeInteger = Field(0, title="Seed")
    step_index: NonNegativeInteger = Field(0, description="Selects the task's batch and the dropout masks.")
