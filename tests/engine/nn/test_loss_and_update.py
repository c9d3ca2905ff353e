import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nablascope.engine import run
from nablascope.engine.execution.trace import format_element_address
from support.calculus import assert_explains, assert_finite_differences_agree, assert_rules_hold
from support.networks import create_example_layer, create_layer_request, create_random_request

LOSSES = {
    "half_squared_error": "tanh",
    "mse": "softmax",
    "cross_entropy": "softmax",
    "binary_cross_entropy": "sigmoid",
    "upstream": "linear",
}
LAST_LAYERS = {
    "dense": ("vectors", create_example_layer("dense")),
    "dense on steps": ("sequences", create_example_layer("dense")),
    "conv2d": ("images", create_example_layer("conv2d", kernel=1)),
    "activation": ("sequences", create_example_layer("activation")),
    "rnn": ("sequences", create_example_layer("rnn")),
    "rnn, last step": ("sequences", create_example_layer("rnn", output="last")),
}


def assert_rules_and_explanations_hold(trace):
    assert_rules_hold(trace)
    for address, array_ref in trace.array_refs.items():
        assert_explains(trace, format_element_address(array_ref, (0,) * trace[address].ndim))


@pytest.mark.parametrize("last_layer", LAST_LAYERS)
@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_after_every_last_layer(loss, last_layer):
    layout, layer = LAST_LAYERS[last_layer]
    trace = run(create_random_request([layer | {"activation": LOSSES[loss]}], layout, loss={"type": loss}))
    assert trace["loss.terms.value"].sum() == pytest.approx(trace.loss)
    assert_finite_differences_agree(trace)
    assert_rules_and_explanations_hold(trace)


@pytest.mark.parametrize(("layout", "count"), [("vectors", 3), ("sequences", 4 + 3)])
def test_the_mean_divides_once_by_the_valid_time_steps(layout, count):
    request = create_layer_request("dense", layout)
    total, mean = (run(request | {"loss": {"reduction": reduction}}).loss for reduction in ("sum", "mean"))
    assert total == pytest.approx(count * mean)


@pytest.mark.parametrize("loss", LOSSES)
def test_the_passes_of_single_time_steps_sum_to_the_full_pass(loss):
    layers = [create_example_layer("gru"), create_example_layer("dense", activation=LOSSES[loss])]
    request = create_random_request(layers, "sequences", loss={"type": loss})
    total_trace, steps = run(request), [run(request | {"loss": {"type": loss, "only_step": t}}) for t in range(4)]
    assert_allclose([step.loss for step in steps], total_trace["loss.terms.value"].sum(axis=0))
    for address in ("gru1.W_hu.grad", "gru1.h.delta", "dense1.z.delta"):
        assert_allclose(sum(step[address] for step in steps), total_trace[address], atol=1e-14)
    assert not steps[1]["gru1.h.delta"][:, 2:].any()
    assert_finite_differences_agree(steps[1])
    assert_rules_and_explanations_hold(steps[1])


@pytest.mark.parametrize("kind", [{}, {"momentum": 0.9}, {"type": "adam"}], ids=str)
@pytest.mark.parametrize(
    "options",
    [{}, {"clip_norm": 0.5}, {"clip_value": 0.3}, {"clip_norm": 2, "clip_value": 0.3, "weight_decay": 0.1}],
    ids=str,
)
def test_an_update_shows_the_optimizers_arithmetic(kind, options):
    request = create_layer_request("dense") | {"optimizer": kind | options}
    first = run(request)
    second = run(request | {"optimizer": kind | options | {"state": vars(first.update.state)}})
    assert_rules_and_explanations_hold(first)
    assert_rules_and_explanations_hold(second)


def test_frozen_parameters_have_a_gradient_that_the_clipping_norm_excludes():
    request = create_layer_request("dense")
    trace = run(request | {"optimizer": {"lr": 1, "clip_norm": 0.01, "frozen": ["*.b"]}})
    assert_array_equal(trace["it.b.updated"], trace["it.b.value"])
    assert_array_equal(trace["it.b.grad"], run(request)["it.b.grad"])
    assert np.linalg.norm(trace["it.W.updated"] - trace["it.W.value"]) == pytest.approx(0.01)
    assert_rules_and_explanations_hold(trace)


def run_on_logits(loss, z, y):
    layers = [{"type": "activation", "activation": LOSSES[loss]}]
    return run({"layers": layers, "input": z, "target": y, "loss": {"type": loss}})


@pytest.mark.parametrize(
    ("loss", "z", "y", "expected", "delta"),
    [
        ("cross_entropy", [50, 0], 0, math.exp(-50), [-math.exp(-50), math.exp(-50)]),
        ("cross_entropy", [900, 0], 1, 900, [1, -1]),
        ("cross_entropy", [1.5e308, -1.5e308], 0, 0, [0, 0]),
        ("binary_cross_entropy", [50], [1], math.exp(-50), [-math.exp(-50)]),
        ("binary_cross_entropy", [-900], [1], 900, [-1]),
    ],
)
def test_cross_entropies_stay_accurate_where_the_output_rounds(loss, z, y, expected, delta):
    trace = run_on_logits(loss, z, y)
    assert_allclose(trace.loss, expected, rtol=1e-12)
    assert_allclose(trace["input.a.delta"], [delta], rtol=1e-12)


@pytest.mark.parametrize(("kind", "gate"), [("lstm", "f"), ("gru", "u")])
def test_a_saturated_gate_has_an_accurate_derivative(kind, gate):
    request = create_layer_request(kind)
    request["params"][f"it.b_{gate}"] = [60] * 4
    trace = run(request)
    z, delta = trace[f"it.z_{gate}.value"][0], trace[f"it.{gate}.delta"][0]
    assert_allclose(trace[f"it.z_{gate}.delta"][0], delta * np.exp(-z), rtol=1e-9)


@pytest.mark.parametrize("gain", [1e-3, 1e3])
def test_a_linear_rnn_follows_its_closed_form_over_many_decades(gain):
    layer = create_example_layer("rnn", units=1, activation="linear", output="last")
    request = {"layers": [layer], "input": np.zeros((100, 1)), "target": [1], "loss": {"type": "upstream"}}
    trace = run(request | {"params": {"rnn1.W_h": [[gain]]}, "optimizer": {"clip_norm": 1, "lr": 1}})
    assert_allclose(trace["rnn1.h.delta"].ravel(), gain ** np.arange(99.0, -1, -1), rtol=1e-12)
    assert trace["rnn1.b.updated"] == pytest.approx(-1)


def test_overflow_in_one_sample_does_not_affect_padding_or_other_samples():
    layer = create_example_layer("rnn", units=1, activation="relu")
    x = [np.ones((9, 1)), np.ones((1, 1))]
    trace = run({"layers": [layer], "input": x, "target": x, "params": {"rnn1.W_h": [[1e100]], "rnn1.W_x": [[2]]}})
    assert trace.loss == math.inf
    assert trace["rnn1.h.value"][1].ravel().tolist() == [2] + [0] * 8
    assert trace["rnn1.z.delta"][1].ravel().tolist() == [0.1] + [0] * 8
