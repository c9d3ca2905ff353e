"""Accepted forms of a request, and what its trace holds."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nablascope.engine import RefusalError, run
from nablascope.engine.execution.trace import format_element_address
from support.calculus import assert_explains, assert_finite_differences_agree, assert_rules_hold
from support.minimal_requests import (
    CROSS_ENTROPY,
    RAGGED,
    SOFTMAX,
    create_minimal_layer,
    create_parallel,
    create_request,
    create_residual,
)
from support.networks import create_random_request

EQUIVALENT_REQUESTS = {
    "one vector": (
        create_request(create_minimal_layer("dense"), [1, 2], [3]),
        create_request(create_minimal_layer("dense"), [[1, 2]], [[3]]),
    ),
    "one class": (
        create_request(SOFTMAX, [1], 1, **CROSS_ENTROPY),
        create_request(SOFTMAX, [[1]], [[0, 1]], **CROSS_ENTROPY),
    ),
    "one sequence": (
        create_request(create_minimal_layer("gru"), [[1], [2]], [[3], [4]]),
        create_request(create_minimal_layer("gru"), [[[1], [2]]], [[[3], [4]]]),
    ),
    "one sentence": (
        create_request(create_minimal_layer("embedding"), [1, 2], [[3], [4]]),
        create_request(create_minimal_layer("embedding"), [[1, 2]], [[[3], [4]]]),
    ),
    "one image": (
        create_request(create_minimal_layer("conv2d"), [[1, 2]], [[3, 4]]),
        create_request(create_minimal_layer("conv2d"), [[[[1, 2]]]], [[[[3, 4]]]]),
    ),
    "one pair of sequences": (
        create_request(create_minimal_layer("encoder_decoder"), [[1], [2]], [[3]], decoder_input=[[4, 5]]),
        create_request(create_minimal_layer("encoder_decoder"), [[[1], [2]]], [[[3]]], decoder_input=[[[4, 5]]]),
    ),
    "padding with arbitrary values": (
        create_request(
            SOFTMAX, [[[1], [2], [3]], [[4], [1e308], [7]]], [[1, 0, 1], [0, -100, 9]], lengths=[3, 1], **CROSS_ENTROPY
        ),
        create_request(SOFTMAX, RAGGED, [[1, 0, 1], [0]], **CROSS_ENTROPY),
    ),
    "flat target": (
        create_request(create_minimal_layer("dense"), [[1], [2]], [3, 4]),
        create_request(create_minimal_layer("dense"), [[1], [2]], [[3], [4]]),
    ),
    "row target": (
        create_request(SOFTMAX, [[1], [2]], [[3, 4, 5, 6]]),
        create_request(SOFTMAX, [[1], [2]], [[3, 4], [5, 6]]),
    ),
    "column of classes": (
        create_request(SOFTMAX, np.ones((2, 2, 1)), [[1], [0], [0], [1]], **CROSS_ENTROPY),
        create_request(SOFTMAX, np.ones((2, 2, 1)), [[1, 0], [0, 1]], **CROSS_ENTROPY),
    ),
    "flat target with padding": (
        create_request(create_minimal_layer("rnn"), RAGGED, [1, 2, 3, 4, 9, 9]),
        create_request(create_minimal_layer("rnn"), RAGGED, RAGGED),
    ),
    "one row per time step": (
        create_request(SOFTMAX, [[[1], [2]]], [[3, 4], [5, 6]]),
        create_request(SOFTMAX, [[[1], [2]]], [[[3, 4], [5, 6]]]),
    ),
    "NumPy in settings": (
        create_request(
            create_minimal_layer("rnn", units=np.int64(1)), np.ones((2, 3, 1)), RAGGED, lengths=np.array([3, 1])
        ),
        create_request(create_minimal_layer("rnn"), [[[1]] * 3, [[1]]], RAGGED),
    ),
    "a tuple for a kernel": (
        create_request(create_minimal_layer("conv2d", kernel=(1, 1))),
        create_request(create_minimal_layer("conv2d")),
    ),
}


@pytest.mark.parametrize("name", EQUIVALENT_REQUESTS)
def test_equivalent_requests_give_identical_arrays(name):
    first, second = map(run, EQUIVALENT_REQUESTS[name])
    assert list(first) == list(second)
    for address in first:
        assert_array_equal(first[address], second[address], err_msg=address, strict=True)


@pytest.mark.parametrize(
    ("layout", "layers"),
    [
        (
            "tokens",
            [
                create_parallel(
                    [create_minimal_layer("embedding"), create_minimal_layer("gru")],
                    [create_parallel([create_minimal_layer("embedding")], [create_minimal_layer("embedding")])],
                )
            ],
        ),
        (
            "sequences",
            [
                create_parallel(
                    [create_minimal_layer("encoder_decoder")],
                    [create_minimal_layer("rnn"), create_minimal_layer("encoder_decoder", cell="lstm")],
                )
            ],
        ),
        (
            "sequences",
            [
                create_residual(
                    create_minimal_layer("conv1d", padding=2), create_minimal_layer("conv1d", filters=4, kernel=5)
                )
            ],
        ),
        (
            "vectors",
            [
                create_minimal_layer("dense", name="a b{x}<i>\\"),
                create_minimal_layer("dense", name="隐藏\u3000层"),
                create_minimal_layer("dense", name="delta"),
            ],
        ),
    ],
)
def test_unusual_networks(layout, layers):
    trace = run(create_random_request(layers, layout))
    assert_finite_differences_agree(trace)
    assert_rules_hold(trace)
    assert_explains(trace, format_element_address(trace.plan.output.delta, (0,) * len(trace.plan.output.shape.axes)))


def test_default_names_are_numbered_through_containers_and_skip_used_names():
    trace = run(
        create_request(
            [
                create_minimal_layer("dense"),
                create_residual(create_minimal_layer("dense"), create_minimal_layer("dense", name="dense2")),
                create_minimal_layer("dense"),
            ]
        )
    )
    assert list(trace.plan.nodes) == ["dense1", "residual1", "dense3", "dense2", "dense4"]


def test_a_trace_keeps_its_own_copy_of_the_arrays():
    x, W = np.ones((1, 1)), np.ones((1, 1))
    trace = run(create_request(create_minimal_layer("dense"), x, params={"dense1.W": W}))
    x[:] = W[:] = 7
    assert trace["input.a.value"] == trace["dense1.W.value"] == 1


def test_a_trace_keeps_its_own_copy_of_the_request():
    x, y, h = [np.ones((2, 1))], [[[1.0], [1.0]]], np.ones(1)
    request = run(create_request(create_minimal_layer("rnn", initial_state={"h": h}), x, y)).prepared_step.request
    expected = run(request).loss
    x[0][:] = y[0][0][0] = h[:] = 7
    assert run(request).loss == expected


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([[[1], [2]], [[3], [4, 5], [6]]], "input[1, 1] has length 2, expected 1"),
        ([np.ones((2, 1)), np.ones((1, 3))], "input[1, 0] has length 3, expected 1"),
        ([[1], 2], "rectangular"),
        ([1, [2]], "rectangular"),
        ([[10**400]], "float64"),
    ],
)
def test_a_ragged_row_is_located(x, message):
    with pytest.raises(RefusalError) as error:
        run(create_request(create_minimal_layer("rnn"), x))
    assert message in str(error.value)


def test_tensor_sources():
    trace = run(
        create_random_request(
            [
                create_minimal_layer("lstm"),
                create_minimal_layer("dropout"),
                create_minimal_layer("encoder_decoder", name="e"),
            ],
            "sequences",
        )
    )
    expected = {
        "request": ["input.a", "e.decoder.x", "loss.target", *trace.plan.parameters],
        "constant": ["lstm1.h0", "lstm1.c0", "dropout1.mask", "e.encoder.h0"],
    }
    for name, tensor in trace.plan.tensors.items():
        assert tensor.source == next((source for source, names in expected.items() if name in names), "computed")
        assert bool(trace.rules[f"{name}.value"]) == (tensor.source == "computed"), name


def test_a_trace_is_read_only():
    trace = run(
        create_random_request(
            [create_minimal_layer("conv1d"), create_minimal_layer("lstm"), create_minimal_layer("dense")], "sequences"
        )
    )
    for array in (trace.output_after, trace.terms_after, *(trace[address] for address in trace)):
        with pytest.raises(ValueError, match="read-only"):
            array *= -1
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.setflags(write=True)
