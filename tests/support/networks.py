"""Small requests built from the layers' schemas, so that registering a layer type also tests it."""

from typing import Literal, get_args, get_origin

import numpy as np

from nablascope.engine import Limits, Step
from nablascope.engine.common.shapes import IMAGES, SEQUENCES, TOKENS, VECTORS
from nablascope.engine.graph.plan import Plan
from nablascope.engine.layers.registry import LAYER_TYPES
from nablascope.engine.request.inputs import infer_input_spec, parse_decoder_input, parse_input
from nablascope.engine.request.validation import parse_model

LIMITS = Limits()
LAYOUTS = {"vectors": VECTORS, "sequences": SEQUENCES, "images": IMAGES, "tokens": TOKENS}
FEATURE_COUNT = 4
"""The number of features of every input, and of the example in `residual`."""


def create_example_layer(kind, **options):
    """Return a layer of the type `kind`, with the schema's example for each required field."""
    fields = LAYER_TYPES[kind].model_fields
    required = {name: field.examples[0] for name, field in fields.items() if field.is_required() and name != "type"}
    return {"type": kind, **required, **options}


def list_layouts(kind):
    """Return the names of the input layouts that the example of `kind` accepts."""
    layer = parse_model(Step, {"layers": [create_example_layer(kind)]}).layers[0]
    layers = [layer, *(branch[0] for branch in layer.child_branches)]
    return [name for name, axes in LAYOUTS.items() if all(axes in each.accepted_layouts for each in layers)]


def list_option_values(kind):
    """Return each option of `kind` that affects a pass, with the schema's values other than the example's."""
    example, choices = create_example_layer(kind), {}
    for name, field in LAYER_TYPES[kind].model_fields.items():
        parts = (field.annotation, *get_args(field.annotation))
        values = [value for part in parts if get_origin(part) is Literal for value in get_args(part)]
        values += [False, True] if field.annotation is bool else []
        values += [value for value in field.examples or () if value not in values]
        values += [2] if name in ("stride", "dilation", "padding") else []
        values = [value for value in values if value != example.get(name, field.default)]
        if values and not name.endswith("init"):
            choices[name] = values
    return choices


def create_layer_request(kind, layout=None, **options):
    """Return a request with one layer of the type `kind`, named `it`. Sequence lengths differ if it allows that."""
    layout = layout or list_layouts(kind)[0]
    lengths = (4, 4) if kind == "flatten" else (4, 3)
    return create_random_request([create_example_layer(kind, name="it", **options)], layout, lengths)


def create_random_request(layers, layout, lengths=(4, 3), seed=0, image_size=5, **fields):
    """Return a request with random input, parameters and output δ, so that no factor is 0 or 1 by accident."""
    random, batch = np.random.default_rng(seed), len(lengths) + (layout == "vectors")
    request = {"layers": layers, "loss": {"type": "upstream", "reduction": "sum"}, "seed": seed}
    if layout == "tokens":
        request["input"] = [random.integers(3, size=length).tolist() for length in lengths]
    elif layout == "sequences":
        request["input"] = [random.normal(size=(length, FEATURE_COUNT)).tolist() for length in lengths]
    else:
        sizes = (batch, FEATURE_COUNT) if layout == "vectors" else (batch, 2, image_size, image_size + 1)
        request["input"] = random.normal(size=sizes).tolist()
    if "'encoder_decoder'" in repr(layers):
        request["decoder_input"] = [random.normal(size=(length - 1, 2)).tolist() for length in reversed(lengths)]
    request |= fields

    plan = create_plan(request)
    output = plan.output.shape
    request["params"] = {
        name: random.normal(0, 0.6, each.shape.sizes).tolist() for name, each in plan.parameters.items()
    }
    if request["loss"]["type"] == "cross_entropy":
        target = np.moveaxis(
            random.dirichlet(np.ones(output.feature_count), _get_position_sizes(output)), -1, output.feature_axis
        )
    else:
        target = (
            random.normal(size=output.sizes) if request["loss"]["type"] == "upstream" else random.random(output.sizes)
        )
    return {"target": target.tolist()} | request


def create_plan(request):
    """Return the plan of a `request` that has no target yet."""
    step_request = parse_model(Step, request)
    input_spec = infer_input_spec(step_request.layers)
    _, shape, is_unbatched = parse_input(step_request.input, step_request.lengths, input_spec.layout, limits=LIMITS)
    decoder = (
        step_request.decoder_input
        and parse_decoder_input(step_request.decoder_input, shape.batch_size, is_unbatched, limits=LIMITS)[1]
    )
    return Plan(step_request.layers, shape, decoder, limits=LIMITS)


def _get_position_sizes(shape):
    return [size for axis, size in enumerate(shape.sizes) if axis != shape.feature_axis]


def list_variants():
    """Return `create_layer_request`'s arguments for each layer type, accepted layout and option value, by test id."""
    found = {}
    for kind in LAYER_TYPES:
        for layout in list_layouts(kind):
            found[f"{kind}-{layout}"] = {"kind": kind, "layout": layout}
            for name, values in list_option_values(kind).items():
                found |= {
                    f"{kind}-{layout}-{name}={value}": {"kind": kind, "layout": layout, name: value} for value in values
                }
    return found
