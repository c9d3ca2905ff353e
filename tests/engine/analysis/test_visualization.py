import numpy as np
import pytest

from nablascope.engine import run
from nablascope.engine.analysis.visualization.gradient_contributions import compute_gradient_contributions
from nablascope.engine.analysis.visualization.output_size import compute_output_size
from nablascope.engine.analysis.visualization.pooling_backward import compute_pooling_backward
from nablascope.engine.analysis.visualization.receptive_field import compute_receptive_field, find_top_ngrams
from nablascope.engine.analysis.visualization.sliding_window import compute_sliding_window
from nablascope.engine.common.errors import RefusalError
from nablascope.engine.execution.trace import format_element_address
from support.networks import FEATURE_COUNT, create_random_request


def create_conv1d_layer(kernel=2, **options):
    return {"type": "conv1d", "filters": FEATURE_COUNT, "kernel": kernel, "activation": "tanh", **options}


def run_layer(layer, lengths=(9, 7)):
    """Sequences, unless the layer is a conv2d or has a size for each axis of an image."""
    is_image_layer = layer["type"] == "conv2d" or isinstance(layer.get("size"), list)
    return run(create_random_request([layer | {"name": "it"}], "images" if is_image_layer else "sequences", lengths))


def iterate_valid_elements(trace, address):
    array_ref = trace.array_refs[address]
    lengths = array_ref.tensor.shape.lengths
    for index in np.ndindex(trace[address].shape):
        if not lengths or index[1] < lengths[index[0]]:
            yield format_element_address(array_ref, index), trace[address][index]


def create_random_convolution(seed):
    random = np.random.default_rng(seed)
    kernel, stride, dilation, padding = random.integers([1, 1, 1, 0], [4, 4, 3, 5], size=(2, 4)).T.tolist()
    if seed % 2:
        return create_conv1d_layer(kernel[0], stride=stride[0], dilation=dilation[0], padding=padding[0])
    return {
        "type": "conv2d",
        "filters": 2,
        "kernel": kernel,
        "stride": stride,
        "dilation": dilation,
        "padding": padding,
    }


CONVOLUTIONS = [
    *map(create_random_convolution, range(12)),
    create_conv1d_layer(4, padding="same", bias=False),
    create_conv1d_layer(3, padding="causal", dilation=2, stride=2),
    {"type": "conv2d", "filters": 1, "kernel": [2, 4], "padding": "same"},
]


@pytest.mark.parametrize("layer", CONVOLUTIONS)
def test_the_three_sliding_windows_reproduce_the_trace(layer):
    trace = run_layer(layer)
    for address in ("it.z.value", "input.a.delta"):
        for element_address, value in iterate_valid_elements(trace, address):
            assert compute_sliding_window(trace, "it", element_address).total == pytest.approx(value, abs=1e-12), (
                element_address
            )
    for element_address, value in iterate_valid_elements(trace, "it.W.grad"):
        first, second = (compute_sliding_window(trace, "it", element_address, sample) for sample in (0, 1))
        assert [first.sum + second.sum, first.total, second.total] == pytest.approx([value] * 3, abs=1e-12), (
            element_address
        )


def test_delta_is_dilated_and_padded_under_the_rotated_kernel():
    layer = {"type": "conv2d", "name": "it", "filters": 1, "kernel": 2, "stride": 2}
    request = {"layers": [layer], "input": np.ones((4, 4)), "params": {"it.W": [[[[1, 2], [3, 4]]]]}}
    trace = run(request | {"target": [[[[5, 6], [7, 8]]]], "loss": {"type": "upstream"}})
    visualization = compute_sliding_window(trace, "it", "input.a.delta[0,0,2,1]")
    assert visualization.source[0].tolist() == [[0] * 5, [0, 5, 0, 6, 0], [0] * 5, [0, 7, 0, 8, 0], [0] * 5]
    assert visualization.kernel[0].tolist() == [[4, 3], [2, 1]]
    assert (visualization.origins[0], visualization.covered, visualization.total) == (
        [-1, 0, -1, 1, -1],
        [[2, 3], [1, 2]],
        14,
    )


def test_delta_from_a_skip_connection_is_reported_separately():
    trace = run(
        create_random_request([{"type": "residual", "layers": [create_conv1d_layer(3, padding="same")]}], "sequences")
    )
    visualization = compute_sliding_window(trace, "conv1d1", "input.a.delta[1,2,0]")
    assert visualization.rest == trace["residual1.a.delta"][1, 2, 0]
    assert visualization.total == pytest.approx(trace["input.a.delta"][1, 2, 0])


POOLS = [
    {"type": kind, **window}
    for kind in ("max_pool", "avg_pool")
    for window in ({"size": [2, 3]}, {"size": [3, 2], "stride": 1}, {"size": 3, "stride": 2})
]
GLOBAL_POOLS = [
    {"type": "global_max_pool"},
    {"type": "global_avg_pool"},
    {"type": "k_max_pool", "k": 3},
    {"type": "chunk_max_pool", "chunks": 2},
]


@pytest.mark.parametrize("layer", POOLS)
def test_a_pooling_window_reproduces_the_trace(layer):
    trace = run_layer(layer)
    for element_address, value in iterate_valid_elements(trace, "it.a.value"):
        assert compute_sliding_window(trace, "it", element_address).total == pytest.approx(value, abs=1e-12)


@pytest.mark.parametrize("layer", POOLS + GLOBAL_POOLS)
def test_pooling_backward_gives_the_input_delta_and_the_argmax_counts(layer):
    trace = run_layer(layer)
    visualization = compute_pooling_backward(trace, "it", 1)
    np.testing.assert_allclose(visualization.delta, trace["input.a.delta"][1], atol=1e-12)
    if "avg" in layer["type"]:
        assert visualization.wins is None
    else:
        selected = np.repeat(trace["input.a.value"][1].ravel(), visualization.wins.ravel().astype(int))
        assert sorted(selected) == sorted(value for value in trace["it.a.value"][1].ravel() if value)


@pytest.mark.parametrize("layer", CONVOLUTIONS + POOLS)
def test_the_size_formula_gives_the_outputs_size(layer):
    trace = run_layer(layer)
    shape, axes = trace.plan.output.shape, compute_output_size(trace.plan, "it", 1).axes
    by_formula = [(a.length + a.padding - a.dilation * (a.kernel - 1) - 1) // a.stride + 1 for a in axes]
    assert by_formula == [a.windows for a in axes] == list(shape.lengths[1:] or shape.sizes[2:])


def test_dropped_steps_get_no_delta_and_a_dense_layer_is_counted():
    trace = run_layer(create_conv1d_layer(3, stride=3), lengths=(8, 8))
    size = compute_output_size(trace.plan, "it", 0)
    assert size.axes[0].dropped == np.sum(~trace["input.a.delta"][0].any(axis=1)) == 2
    dense = run(
        create_random_request([{"type": "flatten"}, {"type": "dense", "units": 2 * FEATURE_COUNT}], "sequences", (8, 8))
    )
    assert (size.parameters, size.dense_parameters) == (trace.plan.parameter_count, dense.plan.parameter_count)


@pytest.mark.parametrize(
    "layer",
    [
        {"type": "rnn", "truncate": 5},
        {"type": "lstm", "bidirectional": True},
        {"type": "gru", "reset": "after", "output": "last"},
        {"type": "encoder_decoder", "cell": "gru"},
        {"type": "dense"},
    ],
)
def test_the_cumulative_sum_ends_at_the_gradient(layer):
    trace = run_layer(layer | {"units": 2}, lengths=(15, 14))
    for name in trace.plan.parameters:
        first, last = (
            compute_gradient_contributions(trace, name),
            compute_gradient_contributions(trace, name, first=999),
        )
        contributions = np.concatenate([first.shares, last.shares])
        assert (len(contributions), last.first) == (first.steps, first.page)
        np.testing.assert_allclose(np.concatenate([first.sums, last.sums]), contributions.cumsum(axis=0), atol=1e-12)
        np.testing.assert_allclose(last.sums[-1], trace[f"{name}.grad"], atol=1e-12)


def test_a_contribution_is_the_gradient_of_that_steps_own_copy_of_the_weight():
    torch = pytest.importorskip("torch")
    trace = run_layer({"type": "rnn", "units": 2}, lengths=(5, 5))
    x, y, W_x, W_h, b = (
        torch.tensor(trace[f"{name}.value"]) for name in ("input.a", "loss.target", "it.W_x", "it.W_h", "it.b")
    )
    copies, h, loss = W_h.repeat(5, 1, 1).requires_grad_(), torch.zeros(2, 2, dtype=x.dtype), 0
    for t in range(5):
        h = torch.tanh(x[:, t] @ W_x.T + h @ copies[t].T + b)
        loss = loss + (h * y[:, t]).sum()
    loss.backward()
    np.testing.assert_allclose(compute_gradient_contributions(trace, "it.W_h").shares, copies.grad, atol=1e-12)


@pytest.mark.parametrize(
    "preceding_layers",
    [
        [],
        [
            create_conv1d_layer(dilation=2, padding="causal"),
            {"type": "dense", "units": 3},
            create_conv1d_layer(dilation=4, padding="causal"),
        ],
        [create_conv1d_layer(3, stride=2, padding=1), {"type": "avg_pool", "size": 2, "stride": 1}],
        [{"type": "residual", "layers": [create_conv1d_layer(dilation=6, padding="same")]}],
        [
            {
                "type": "parallel",
                "branches": [
                    [create_conv1d_layer(dilation=4, padding="same")],
                    [create_conv1d_layer(dilation=5, padding="causal")],
                ],
            }
        ],
        [{"type": "gru", "units": 2}],
        [{"type": "rnn", "units": 2, "bidirectional": True}],
        [{"type": "attention", "units": 2, "causal": True}],
    ],
)
def test_the_receptive_field_is_where_an_output_has_a_gradient(preceding_layers):
    request = create_random_request([*preceding_layers, create_conv1d_layer(name="it")], "sequences", (14, 11))
    prepared_step = run(request).prepared_step
    for time_step in range(prepared_step.plan.output.shape.lengths[1]):
        target = np.zeros(prepared_step.plan.output.shape.sizes)
        target[1, time_step] = 1
        delta = run(request | {"target": target})["input.a.delta"][1]
        levels = compute_receptive_field(prepared_step, "it", 1, time_step)
        assert levels[-1].steps == np.flatnonzero(delta.any(axis=1)).tolist()
        for level in levels[1:]:
            assert {source for upper_level in levels for _, source in upper_level.links.get(level.layer, [])} == set(
                level.steps
            )


def test_a_time_step_after_chunk_pooling_depends_on_its_whole_chunk():
    prepared_step = run(
        create_random_request([{"type": "chunk_max_pool", "chunks": 3}, create_conv1d_layer(1)], "sequences", (8, 7))
    ).prepared_step
    assert [compute_receptive_field(prepared_step, "conv1d1", 1, time_step)[-1].steps for time_step in range(3)] == [
        [0, 1, 2],
        [3, 4],
        [5, 6],
    ]


def test_the_top_ngram_is_the_one_that_max_over_time_selects():
    request = create_random_request(
        [create_conv1d_layer(dilation=2), create_conv1d_layer(name="it"), {"type": "global_max_pool"}],
        "sequences",
        (12, 9),
    )
    for unit, ngram in enumerate(find_top_ngrams(run(request), "it", 1)):
        trace = run(request | {"target": np.eye(FEATURE_COUNT)[[unit, unit]]})
        assert ngram.value == trace["global_max_pool1.a.value"][1, unit]
        assert ngram.tokens == np.flatnonzero(trace["input.a.delta"][1].any(axis=1)).tolist()


def test_an_oversized_visualization_is_refused():
    layer = {"type": "conv2d", "filters": 1, "kernel": 1, "stride": 500, "padding": 500}
    with pytest.raises(RefusalError, match="elements in one figure"):
        compute_sliding_window(run_layer(layer), "it", "it.z.value[0,0,0,0]")
