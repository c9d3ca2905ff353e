"""The smallest layers and requests, for tests of validation."""

from support.networks import create_example_layer

CROSS_ENTROPY = {"loss": {"type": "cross_entropy"}}
RAGGED = [[[1], [2], [3]], [[4]]]


def create_minimal_layer(kind, **options):
    """A layer with one unit or filter."""
    layer = create_example_layer(kind)
    return layer | dict.fromkeys(layer.keys() & {"units", "filters", "kernel"}, 1) | options


def create_request(layers, x=((1,),), y=((1,),), **fields):
    return {"layers": layers if isinstance(layers, list) else [layers], "input": x, "target": y, **fields}


SOFTMAX = create_minimal_layer("dense", units=2, activation="softmax")


def create_parallel(*branches):
    return {"type": "parallel", "branches": list(branches)}


def create_residual(*layers):
    return {"type": "residual", "layers": list(layers)}
