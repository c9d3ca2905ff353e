"""Seeded random networks, from all layer types and options."""

import random
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nablascope.engine import RefusalError, run
from nablascope.engine.execution.trace import format_element_address
from nablascope.engine.layers.registry import LAYER_TYPES
from support.calculus import assert_explains, assert_finite_differences_agree, assert_rules_hold, sample_indices
from support.networks import LAYOUTS, create_example_layer, create_plan, create_random_request, list_option_values

SEEDS = range(66)
HEADS = {"cross_entropy": "softmax", "binary_cross_entropy": "sigmoid"}


def create_random_layer(rng, kind, depth=0):
    layer = create_example_layer(kind)
    layer |= {name: rng.choice(values) for name, values in list_option_values(kind).items() if rng.random() < 0.4}
    for name in layer.keys() & {"kernel", "size", "k", "chunks", "filters"}:
        layer[name] = rng.choice([1, 2, 3, [2, 1], [2, 3]])

    def create_branch():
        kinds = [kind for kind in LAYER_TYPES if depth < 1 or kind not in ("residual", "parallel")]
        return [create_random_layer(rng, rng.choice(kinds), depth + 1) for _ in range(rng.randint(1, 2))]

    if kind == "residual":
        layer["layers"] = create_branch()
    if kind == "parallel":
        layer["branches"] = [create_branch(), create_branch()]
    return layer


@cache
def create_network(seed):
    """Return a request that contains the seed's layer type, and its layout. Layers are rejection-sampled."""
    rng, required_type = random.Random(seed), list(LAYER_TYPES)[seed % len(LAYER_TYPES)]
    lengths = rng.choice([(6, 4, 5), (5, 5), (3, 7)] if required_type != "flatten" else [(4, 4)])

    def try_create_request(layers, layout, **fields):
        try:
            request = create_random_request(layers, layout, lengths, seed, **fields)
        except RefusalError:
            return None
        return request if create_plan(request).input.shape.axes == LAYOUTS[layout] else None

    layout, layers = None, []
    while not layers or not try_create_request(layers, layout):
        layout, layers = rng.choice(list(LAYOUTS)), [create_random_layer(rng, required_type)]
    for _ in range(12):
        extended = layers.copy()
        extended.insert(rng.randint(0, len(layers)), create_random_layer(rng, rng.choice(list(LAYER_TYPES))))
        layers = extended if len(extended) <= 4 and try_create_request(extended, layout) else layers
    loss = rng.choice(["half_squared_error", "mse", "upstream", *HEADS])
    layers += [{"type": "activation", "activation": HEADS[loss]}] if loss in HEADS else []
    return try_create_request(layers, layout, loss={"type": loss, "reduction": rng.choice(["sum", "mean"])}), layout


@pytest.mark.parametrize("seed", SEEDS)
def test_gradients_rules_and_explanations(seed):
    trace = run(create_network(seed)[0])
    assert_finite_differences_agree(trace, element_count=2)
    assert_rules_hold(trace)
    for address, array_ref in trace.array_refs.items():
        if array_ref.tensor.role == "output":
            assert_explains(trace, format_element_address(array_ref, sample_indices(trace[address], 1)[0]))


def list_sequence_requests():
    requests = [request for request, layout in map(create_network, SEEDS) if "time" in LAYOUTS[layout]]
    assert len(requests) > len(SEEDS) / 3
    return requests


def get_unpadded_sample(trace, address, sample):
    shape = trace.array_refs[address].tensor.shape
    valid_slices = (slice(shape.lengths[sample] if axis in ("time", "key") else None) for axis in shape.axes[1:])
    return trace[address][sample, *valid_slices]


def test_more_padding_changes_no_number():
    for request in list_sequence_requests():
        trace = run(request)
        x, lengths = trace["input.a.value"], trace.plan.input.shape.lengths
        padded = np.full((len(x), x.shape[1] + 3, *x.shape[2:]), -77.7)
        for sample, length in enumerate(lengths):
            padded[sample, :length] = x[sample, :length]
        padded_trace = run(request | {"input": padded, "lengths": list(lengths)})
        assert (padded_trace.loss, padded_trace.loss_after) == pytest.approx((trace.loss, trace.loss_after), rel=1e-9)
        for address in trace:
            expected = np.zeros(padded_trace[address].shape)
            expected[*map(slice, trace[address].shape)] = trace[address]
            assert_allclose(
                padded_trace[address], expected, rtol=1e-8, atol=1e-10, err_msg=f"{request['layers']} {address}"
            )


def test_a_sample_has_the_same_values_in_a_batch_of_one():
    for request in list_sequence_requests():
        trace = run(request)
        if any(node.layer.type in ("batch_norm", "dropout") for node in trace.plan.nodes.values()):
            continue
        sample_fields = {field: request[field][-1:] for field in ("input", "decoder_input") if field in request}
        single_trace = run(
            request | sample_fields | {"target": get_unpadded_sample(trace, "loss.target.value", -1)[None]}
        )
        for address, array_ref in trace.array_refs.items():
            if array_ref.kind == "value" and not array_ref.tensor.is_parameter and address != "loss.terms.value":
                assert_allclose(
                    get_unpadded_sample(trace, address, -1), single_trace[address][0], atol=1e-10, err_msg=address
                )
