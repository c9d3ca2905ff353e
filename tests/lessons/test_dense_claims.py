import math

import numpy as np
import pytest

from nablascope.engine import run
from nablascope.engine.analysis.flow.gradient_norms import compute_gradient_norms
from nablascope.engine.check import check
from support.lessons import compute_early_loss, is_close, norm


def sigmoid_derivative(a):
    return a * (1 - a)


def compute_layer_delta_ratio(trace):
    """Return ‖δ‖ of the first hidden layer, divided by that of the last."""
    first, *_, last, _ = compute_gradient_norms(trace).layers
    return first.delta / last.delta


def has_stable_gradient_norm(trace):
    return 0.25 < compute_layer_delta_ratio(trace) < 4


def test_four_equations(cases):
    lesson, start, gradients, relu = cases
    lesson.assert_quoted_numbers(lesson.explanation.value)
    assert is_close(
        lesson.term_values,
        lesson["out.W.value"][:, 1] * lesson["out.z.delta"] * sigmoid_derivative(lesson["hidden.a.value"][0, 1]),
    )
    a, y = start["out.a.value"][0, 0], start["loss.target.value"][0, 0]
    assert start.explanation.value == pytest.approx((a - y) * sigmoid_derivative(a))
    assert a > y
    assert is_close(gradients["hidden.W.grad"], np.outer(gradients["hidden.z.delta"], gradients["input.a.value"]))
    assert is_close(gradients["hidden.b.grad"], gradients["hidden.z.delta"])
    is_active = relu["hidden.z.value"] > 0
    assert 0 < is_active.sum() < is_active.size
    assert is_close(relu["hidden.z.delta"], is_active * relu["hidden.a.delta"])


def test_forward_pass(cases):
    lesson, loss, zeroed = cases
    assert lesson.explanation.value == -1
    lesson.assert_quoted_numbers(lesson["hidden.a.value"][0, 0])
    loss.assert_quoted_numbers(a := loss["out.a.value"].item(), loss.explanation.value)
    assert loss.explanation.value == pytest.approx((a - 1) ** 2 / 2)
    assert zeroed["hidden.W.grad"].any(axis=0).tolist() == [True, False]


def test_learning_rate(cases):
    lesson, exact, overshoot = cases
    assert (lesson["out.W.grad"].item(), lesson.trace.loss) == (-4, 2)
    rate = lesson.request["optimizer"]["lr"]
    lesson.assert_quoted_numbers(rate, lesson["out.W.value"].item(), lesson.explanation.value, lesson.trace.loss_after)
    exact.assert_quoted_numbers(exact.explanation.value)
    assert exact.trace.loss_after == 0
    overshoot.assert_quoted_numbers(overshoot.explanation.value, overshoot.trace.loss_after)


def test_mazur(cases):
    lesson, diagnosis, biases = cases
    delta = lesson["out.z.delta"] @ lesson["out.W.updated"] * sigmoid_derivative(lesson["hidden.a.value"])
    incorrect_gradient = np.outer(delta, lesson["input.a.value"])
    updated_params = {"hidden.W": lesson["hidden.W.value"] - 0.5 * incorrect_gradient, "out.W": lesson["out.W.updated"]}
    quoted = run(lesson.request | {"params": lesson.request["params"] | updated_params}).loss
    lesson.assert_quoted_numbers(lesson["out.W.value"][0, 0], lesson.explanation.value, quoted, lesson.trace.loss_after)
    given = diagnosis.view["check"]["arrays"]
    assert np.array(given["hidden.W.grad"]) == pytest.approx(incorrect_gradient, rel=1e-5)
    assert check(diagnosis.trace, given).cause.kind == "used_updated_weights"
    biases.assert_quoted_numbers(biases.trace.loss_after)
    assert biases.trace.loss_after < lesson.trace.loss_after
    assert is_close(biases["hidden.W.grad"], lesson["hidden.W.grad"])


def test_softmax(cases):
    lesson, wrong, squared = cases
    a = lesson["out.a.value"][0]
    lesson.assert_quoted_numbers(a[0], lesson.explanation.value)
    assert is_close([a.sum(), lesson.trace.loss], [1, -math.log(a[0])])
    assert is_close(lesson["out.z.delta"], a - [1, 0, 0])
    assert wrong["out.a.value"][0, 1] > 0.99
    assert wrong.explanation.value < -0.99
    squared.assert_quoted_numbers(squared.explanation.value)
    assert is_close(squared["out.a.value"], wrong["out.a.value"])


def test_xor(cases):
    lesson, linear, zeros = cases
    lesson.assert_training_for_most_seeds(lambda loss, accuracy: accuracy == 1, seed_count=10)
    linear.assert_quoted_numbers(math.log(2))
    linear.assert_training_for_most_seeds(lambda loss, accuracy: loss == pytest.approx(math.log(2), abs=5e-4))
    assert not any(gradient.any() for gradient in zeros.trace.tape.grads.values())


def test_deep_sigmoid(cases):
    lesson, shallow, relu = cases
    lesson.assert_quoted_numbers(norm(lesson["dense1.z.delta"]) / norm(lesson["out.z.delta"]))
    lesson.assert_for_most_seeds(lambda trace: compute_layer_delta_ratio(trace) < 1e-4)
    shallow.assert_for_most_seeds(lambda trace: 0.18 < compute_layer_delta_ratio(trace) < 0.32)
    relu.assert_for_most_seeds(has_stable_gradient_norm)


def test_weight_scale(cases):
    lesson, he, xavier, large = cases
    lesson.assert_quoted_numbers(compute_layer_delta_ratio(lesson.trace))
    lesson.assert_for_most_seeds(lambda trace: 0.4 < compute_layer_delta_ratio(trace) ** (1 / 7) < 0.6)
    assert is_close(he["dense4.W.value"], 2 * lesson["dense4.W.value"])
    he.assert_for_most_seeds(has_stable_gradient_norm)
    xavier.assert_for_most_seeds(has_stable_gradient_norm)
    large.assert_quoted_numbers(compute_layer_delta_ratio(large.trace))
    large.assert_for_most_seeds(lambda trace: compute_layer_delta_ratio(trace) > 10)


def test_residual_and_batch_norm(cases):
    lesson, normalized, relu = cases
    for case in cases:
        case.assert_quoted_numbers(compute_layer_delta_ratio(case.trace))
    assert is_close(
        lesson["dense1.a.delta"], lesson["residual1.a.delta"] + lesson["dense2.z.delta"] @ lesson["dense2.W.value"]
    )
    lesson.assert_for_most_seeds(has_stable_gradient_norm)
    layers_without_residuals = [layer.get("layers", [layer])[0] for layer in lesson.request["layers"]]
    lesson.assert_for_most_seeds(
        lambda request: (
            compute_early_loss(request) > 1.5 * compute_early_loss(request | {"layers": layers_without_residuals})
        ),
        dict,
        seed_count=5,
    )
    normalized.assert_for_most_seeds(
        lambda trace: compute_layer_delta_ratio(trace) > 10 and trace["dense4.a.value"].std(axis=0).max() < 0.5
    )
    relu.assert_for_most_seeds(lambda trace: compute_layer_delta_ratio(trace) > 5)
