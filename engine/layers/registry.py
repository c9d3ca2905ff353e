"""The registry of layer types. A new type is one file and one line in `_LAYER_CLASS_NAMES`."""

from pkgutil import resolve_name
from typing import Annotated, Union, get_args

from pydantic import Field, GetPydanticSchema

from ..graph.plan import Layer
from .containers import Parallel, Residual

# "module:class", in the order of the editor's menu.
_LAYER_CLASS_NAMES = (
    "dense:Dense",
    "spatial.convolution:Conv2d",
    "spatial.convolution:Conv1d",
    "spatial.pooling:MaxPool",
    "spatial.pooling:AvgPool",
    "spatial.global_pooling:GlobalMaxPool",
    "spatial.global_pooling:GlobalAvgPool",
    "spatial.text_pooling:KMaxPool",
    "spatial.text_pooling:ChunkMaxPool",
    "flatten:Flatten",
    "embedding:Embedding",
    "recurrent.rnn:Rnn",
    "recurrent.gru:Gru",
    "recurrent.lstm:Lstm",
    "recurrent.encoder_decoder:EncoderDecoder",
    "attention:Attention",
    "activation:Activation",
    "normalization:BatchNorm",
    "normalization:LayerNorm",
    "dropout:Dropout",
    "containers:Residual",
    "containers:Parallel",
)
_LAYER_CLASSES = tuple(resolve_name(f"{__package__}.{name}") for name in _LAYER_CLASS_NAMES)

LAYER_TYPES: dict[str, type[Layer]] = {
    get_args(layer_class.model_fields["type"].annotation)[0]: layer_class for layer_class in _LAYER_CLASSES
}
"""The layer classes by the value of their `type` field."""

_ANY_LAYER = GetPydanticSchema(
    lambda _, handler: handler(Annotated[Union[*_LAYER_CLASSES], Field(discriminator="type")])
)
Layers = Annotated[list[Annotated[Layer, _ANY_LAYER]], Field(min_length=1, fail_fast=True)]

# Containers hold any layer type, including their own. Rebuilding them here resolves their annotation `Layers`.
Residual.model_rebuild()
Parallel.model_rebuild()
