"""Which requests and element types are rejected, and each error's path, code and message."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nablascope.engine import RefusalError, run
from support.minimal_requests import (
    CROSS_ENTROPY,
    RAGGED,
    SOFTMAX,
    create_minimal_layer,
    create_parallel,
    create_request,
    create_residual,
)

NON_NUMBERS = [
    ([1, "1_0"], "[1] is the string “1_0”"),
    ([1.5, True], "[1] is true"),
    ([1, None], "[1] is null"),
    ([1, 2j], "[1] is of type complex"),
    ([1, {}], "[1] is of type dict"),
    ([1, b"2"], "[1] is of type bytes"),
    ([1, np.True_], "[1] is of dtype bool"),
    ([1, np.ma.masked], "[1] is masked"),
    (np.array([True, False]), "[0] is of dtype bool"),
    (np.array([1, 2j]), "[0] is of dtype complex128"),
    (np.array(["1", "2"]), "[0] is of dtype <U1"),
    (np.array([1, "2"], dtype=object), "[1] is the string “2”"),
    (np.array([1, 2], dtype=object), "[0] is of dtype object"),
    (np.array([1, 2], dtype="datetime64[ns]"), "[0] is of dtype datetime64[ns]"),
    (np.array([1, 2], dtype="timedelta64[ns]"), "[0] is of dtype timedelta64[ns]"),
    (np.ma.array([1.0, 2.0], mask=[False, True]), "[1] is masked"),
    (np.ma.array([1.0, 2.0]), " is a masked array"),
]


@pytest.mark.parametrize(("vector", "description"), NON_NUMBERS, ids=[case[1] for case in NON_NUMBERS])
def test_every_array_field_rejects_a_non_number_and_names_it(vector, description):
    dense, x, y = create_minimal_layer("dense", name="d", units=2), [1, 2], [1, 2]
    requests = {
        "input": create_request(dense, vector, y),
        "target": create_request(dense, x, vector),
        "params.d.b": create_request(dense, x, y, params={"d.b": vector}),
        "optimizer.state.m.d.b": create_request(
            dense, x, y, optimizer={"momentum": 0.5, "state": {"m": {"d.b": vector}}}
        ),
        "layers.0.initial_state.h": create_request(
            create_minimal_layer("rnn", units=2, initial_state={"h": vector}), [x], [y]
        ),
        "decoder_input": create_request(create_minimal_layer("encoder_decoder"), decoder_input=vector),
    }
    for path, request in requests.items():
        with pytest.raises(RefusalError) as error:
            run(request)
        assert ".".join(map(str, error.value.path)) == path
        assert f"{description}, but must be a real number." in str(error.value)
    # A tuple in a setting makes validation convert the whole request first.
    with pytest.raises(RefusalError, match="must be a real number"):
        run(create_request(dense, vector, y, optimizer={"frozen": ()}))


@pytest.mark.parametrize("element", ["2", False, np.nan])
def test_an_element_of_a_ragged_batch_is_named_with_its_sample(element):
    with pytest.raises(RefusalError, match=r"input\[1, 1, 0\] is"):
        run(create_request(create_minimal_layer("rnn"), [[[1]], [[1], [element]]]))


@pytest.mark.parametrize(
    "value",
    ["1", True, 1j, np.True_, np.complex128(1), np.array(True), np.array("1"), np.timedelta64(1, "ns"), np.ma.masked],
    ids=repr,
)
def test_every_scalar_field_rejects_a_non_number(value):
    requests = {
        "lr": create_request(create_minimal_layer("dense"), optimizer={"lr": value}),
        "gain": create_request(create_minimal_layer("dense", gain=value)),
        "units": create_request(create_minimal_layer("dense", units=value)),
        "kernel": create_request(create_minimal_layer("conv2d", kernel=[1, value])),
        "seed": create_request(create_minimal_layer("dense"), seed=value),
        "lengths": create_request(create_minimal_layer("rnn"), lengths=[value]),
    }
    for field, request in requests.items():
        with pytest.raises(RefusalError, match=field):
            run(request)


@pytest.mark.parametrize(
    "x", [range(1, 3), [Fraction(1), Decimal(2)], [np.uint8(1), np.float16(2)], np.array([1, 2], dtype=">i2")], ids=repr
)
def test_every_type_of_real_number_is_accepted(x):
    trace = run(create_request(create_minimal_layer("dense", bias=np.False_), x, [1], optimizer={"lr": np.array(0.5)}))
    assert_array_equal(trace["input.a.value"], [[1.0, 2.0]], strict=True)


def create_nested_layer(depth):
    return create_residual(create_nested_layer(depth - 1)) if depth else create_minimal_layer("dense")


IMAGE = np.ones((1, 1, 2, 2))
INVALID_REQUESTS = [
    (
        create_request(create_minimal_layer("dense", name="x", unit=1)),
        "layers.0.unit",
        "unknown_field",
        ["“x”", "“unit”", "spelling"],
    ),
    (create_request({"type": "lstn"}), "layers.0", "unknown_name", ["lstn", "lstm", "parallel"]),
    (create_request({"units": 1}), "layers.0", "missing_field", ["layers[0]", "type"]),
    (
        create_request(create_residual(create_minimal_layer("dense", units=0))),
        "layers.0.layers.0.units",
        "invalid_value",
        ["units is 0", "at least 1"],
    ),
    (create_request(create_minimal_layer("dense", name="a.b")), "layers.0.name", "invalid_value", ["must not contain"]),
    (create_request(create_minimal_layer("dense", name="loss")), "layers.0.name", "invalid_value", ["reserved"]),
    (
        create_request(
            [create_minimal_layer("dense", name="x"), create_residual(create_minimal_layer("dense", name="x"))]
        ),
        "layers.1.layers.0.name",
        "duplicate_name",
        ["“x”", "Rename"],
    ),
    (
        create_request(create_minimal_layer("conv2d", padding="causal")),
        "layers.0.padding",
        "invalid_value",
        ["conv2d", "padding must be", "“same”"],
    ),
    (
        create_request(create_minimal_layer("max_pool", stride=[1, 0])),
        "layers.0.stride",
        "invalid_value",
        ["stride must be", "[rows, cols]"],
    ),
    (
        create_request(create_minimal_layer("dense"), IMAGE),
        "layers.0",
        "incompatible_layer",
        ["dense1", "1 × 1 × 2 × 2", "flatten"],
    ),
    (
        create_request(create_minimal_layer("conv2d"), IMAGE[0]),
        "layers.0",
        "incompatible_layer",
        ["conv2d1", "channel axis"],
    ),
    (
        create_request(create_minimal_layer("conv2d", kernel=2, dilation=2), IMAGE),
        "layers.0.kernel",
        "incompatible_layer",
        ["conv2d1", "3 × 3", "2 × 2"],
    ),
    (
        create_request(create_minimal_layer("conv2d", padding="same", stride=2), IMAGE),
        "layers.0.stride",
        "conflicting_fields",
        ["conv2d1", "stride 1"],
    ),
    (
        create_request(create_minimal_layer("avg_pool"), RAGGED),
        "layers.0.size",
        "incompatible_layer",
        ["avg_pool1", "input of size 1"],
    ),
    (
        create_request(create_minimal_layer("k_max_pool"), RAGGED),
        "layers.0.k",
        "incompatible_layer",
        ["k_max_pool1", "Decrease k"],
    ),
    (
        create_request(create_minimal_layer("chunk_max_pool"), RAGGED),
        "layers.0.chunks",
        "incompatible_layer",
        ["chunk_max_pool1", "Decrease chunks"],
    ),
    (
        create_request(create_minimal_layer("flatten"), RAGGED),
        "layers.0",
        "incompatible_layer",
        ["flatten1", "global pooling"],
    ),
    (
        create_request(create_minimal_layer("batch_norm")),
        "layers.0",
        "incompatible_layer",
        ["batch_norm1", "batch of 2"],
    ),
    (
        create_request(create_residual(create_minimal_layer("dense", units=2))),
        "layers.0",
        "incompatible_layer",
        ["residual1", "1 × 2"],
    ),
    (
        create_request(
            create_parallel([create_minimal_layer("conv1d")], [create_minimal_layer("conv1d", stride=2)]), RAGGED
        ),
        "layers.0",
        "incompatible_layer",
        ["parallel1", "same"],
    ),
    (
        create_request(create_minimal_layer("embedding"), [[8]], [[[1]]]),
        "layers.0.vocabulary",
        "incompatible_layer",
        ["embedding1", "0 to 7"],
    ),
    (create_request(create_minimal_layer("embedding"), [[0.5]]), "input", "invalid_value", ["integers"]),
    (create_request(create_minimal_layer("embedding"), [[[1]]]), "input", "shape_mismatch", ["1 × 1 × 1", "token ids"]),
    (
        create_request([create_minimal_layer("dense"), create_minimal_layer("embedding")]),
        "layers.1",
        "incompatible_layer",
        ["embedding1", "first layer"],
    ),
    (
        create_request([create_minimal_layer("rnn", output="last"), create_minimal_layer("gru")]),
        "layers.1",
        "incompatible_layer",
        ["gru1", "vectors", "sequences"],
    ),
    (
        create_request(create_minimal_layer("gru", initial_state={"c": [1]})),
        "layers.0.initial_state.c",
        "invalid_initial_state",
        ["gru1", "lstm"],
    ),
    (
        create_request(create_minimal_layer("gru", initial_state={"h": [1, 2]})),
        "layers.0.initial_state.h",
        "invalid_initial_state",
        ["gru1", "expected 1"],
    ),
    (
        create_request(create_minimal_layer("lstm", bias=False, forget_bias=1)),
        "layers.0.forget_bias",
        "conflicting_fields",
        ["lstm1", "Enable bias"],
    ),
    (
        create_request(create_minimal_layer("encoder_decoder")),
        "layers.0",
        "incompatible_layer",
        ["encoder_decoder1", "decoder_input"],
    ),
    (
        create_request(create_minimal_layer("rnn"), decoder_input=[[1]]),
        "decoder_input",
        "conflicting_fields",
        ["encoder_decoder"],
    ),
    (
        create_request(create_minimal_layer("dense"), [[1, 2], [3]]),
        "input",
        "shape_mismatch",
        ["input[1] has length 1, expected 2"],
    ),
    (create_request(create_minimal_layer("dense"), [[1, np.nan]]), "input", "invalid_value", ["input[0, 1]", "finite"]),
    (create_request(create_minimal_layer("dense"), [[]]), "input", "invalid_value", ["empty"]),
    (create_request(create_minimal_layer("dense"), lengths=[1]), "lengths", "shape_mismatch", ["sequences"]),
    (create_request(create_minimal_layer("rnn"), RAGGED, lengths=[3, 2]), "lengths", "shape_mismatch", ["exceeds"]),
    (
        create_request(create_minimal_layer("rnn"), RAGGED, RAGGED[::-1]),
        "target",
        "shape_mismatch",
        ["[1, 3]", "[3, 1]"],
    ),
    (
        create_request(create_minimal_layer("dense"), [[1], [2]], [1, 2, 3]),
        "target",
        "shape_mismatch",
        ["shape 3,", "2 × 1"],
    ),
    (
        create_request(create_minimal_layer("dense", units=2), [[1], [2]], [[1], [2]]),
        "target",
        "shape_mismatch",
        ["shape 2 × 1,", "2 × 2"],
    ),
    (
        create_request(create_minimal_layer("dense", units=3), [[1], [2]], np.ones((3, 2))),
        "target",
        "shape_mismatch",
        ["shape 3 × 2,", "2 × 3"],
    ),
    (create_request(SOFTMAX, y=[2], **CROSS_ENTROPY), "target", "index_out_of_range", ["class 2", "0 to 1"]),
    (create_request(SOFTMAX, y=[[0.9, 0.9]], **CROSS_ENTROPY), "target", "invalid_value", ["sum to 1"]),
    (
        create_request(create_minimal_layer("dense"), **CROSS_ENTROPY),
        "loss.type",
        "incompatible_loss",
        ["softmax", "activation of “dense1”"],
    ),
    (
        create_request(create_minimal_layer("lstm"), **CROSS_ENTROPY),
        "loss.type",
        "incompatible_loss",
        ["softmax", "after “lstm1”"],
    ),
    (
        create_request(create_minimal_layer("rnn"), loss={"only_step": 1}),
        "loss.only_step",
        "invalid_loss_step",
        ["time steps, 1"],
    ),
    (
        create_request(create_minimal_layer("dense"), [[1, 2]], params={"dense1.W": [[1], [2]]}),
        "params.dense1.W",
        "shape_mismatch",
        ["transposed", "1 × 2"],
    ),
    (
        create_request(create_minimal_layer("dense"), params={"dense1.b": 0}),
        "params.dense1.b",
        "shape_mismatch",
        ["a scalar"],
    ),
    (
        create_request(create_minimal_layer("dense"), params={"dense1.w": [[1]]}),
        "params.dense1.w",
        "unknown_name",
        ["dense1.W"],
    ),
    (
        create_request(create_minimal_layer("dense"), optimizer={"frozen": ["dense1"]}),
        "optimizer.frozen",
        "unknown_name",
        ["dense1.W"],
    ),
    (
        create_request(create_minimal_layer("dense"), optimizer={"type": "adam", "momentum": 0.5}),
        "optimizer.momentum",
        "conflicting_fields",
        ["sgd"],
    ),
    (
        create_request(create_minimal_layer("dense"), optimizer={"state": {"m": {"dense1.b": [1]}}}),
        "optimizer.state.m",
        "invalid_optimizer_state",
        ["no state m"],
    ),
    (
        create_request(create_minimal_layer("dense", units=10**6)),
        "layers",
        "limit_exceeded",
        ["2,000,000 parameters", "fewer"],
    ),
    (
        create_request(create_minimal_layer("conv2d", padding=10**6), IMAGE),
        "layers",
        "limit_exceeded",
        ["trace elements", "limit"],
    ),
    (
        create_request([create_minimal_layer("conv1d")] * 400, np.ones((200_000, 1, 1))),
        "layers",
        "limit_exceeded",
        ["trace elements", "smaller batch"],
    ),
    (create_request(create_nested_layer(9)), "layers", "limit_exceeded", ["nested"]),
    (create_request(create_nested_layer(400)), "layers", "limit_exceeded", ["nested"]),
]


@pytest.mark.parametrize(
    ("body", "path", "code", "keywords"), INVALID_REQUESTS, ids=[case[1] for case in INVALID_REQUESTS]
)
def test_an_error_has_its_path_code_and_remedy(body, path, code, keywords):
    with pytest.raises(RefusalError) as error:
        run(body)
    assert ".".join(map(str, error.value.path)) == path
    assert error.value.code == code
    assert [keyword for keyword in keywords if keyword not in str(error.value)] == [], str(error.value)
