"""Inputs from 1e-300 to 1e308, against decimal arithmetic, which has no overflow or underflow at these magnitudes."""

import decimal
import math
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nablascope.engine import run
from nablascope.engine.analysis.explain import explain_element
from nablascope.engine.analysis.findings.diagnose import list_findings
from nablascope.engine.rules.evaluate import evaluate_rule
from nablascope.engine.training.run import iterate_training_lines

SCALES = [*(10.0**exponent for exponent in range(-300, 301, 50)), 1e-160, 1e154, 1e156, 1e160]
UPSTREAM = {"type": "upstream", "reduction": "sum"}

to_decimal = np.vectorize(Decimal, otypes=[object])


@pytest.fixture(autouse=True)
def _set_decimal_precision():
    with decimal.localcontext(prec=60):
        yield


@pytest.fixture
def random():
    return np.random.default_rng(0)


def has_overflow_finding(trace):
    return any(finding.kind == "overflow" for finding in list_findings(trace))


def assert_matches(trace, address, expected):
    """The array at `address` and its rule equal `expected`, relative to its largest element."""
    expected = np.array(expected, dtype=float).reshape(trace[address].shape)
    tolerance = 1e-11 * np.abs(expected).max() + 1e-307
    for actual in (trace[address], evaluate_rule(trace.array_refs[address], trace.rules[address], trace)):
        assert np.isfinite(actual).all(), address
        assert_allclose(actual, expected, rtol=0, atol=tolerance, err_msg=address)


def run_layer(layer, x, delta, **fields):
    """Returns the trace of `layer` on `x` with the output δ `delta`, and no update."""
    request = {"layers": [layer | {"name": "it"}], "input": x, "target": delta, "loss": UPSTREAM}
    return run(request | {"optimizer": {"lr": 0}} | fields)


def run_update(grad, optimizer):
    """Returns a trace in which `it.b` starts at 0 and has the gradient `grad`."""
    return run_layer({"type": "dense", "units": len(grad)}, [[0]], [grad], optimizer=optimizer)


def compute_normalization(x, delta, axis):
    """Returns x̂ and δx of the 2-D arrays `x` and `delta`, normalized over `axis`."""
    x, delta = to_decimal(x), to_decimal(delta)

    def compute_mean(values):
        return values.sum(axis, keepdims=True) / x.shape[axis]

    centered = x - compute_mean(x)
    std = np.sqrt(compute_mean(centered**2) + Decimal("1e-5"))
    x_hat = centered / std
    return x_hat, (delta - compute_mean(delta) - x_hat * compute_mean(delta * x_hat)) / std


@pytest.mark.parametrize(("kind", "axis"), [("layer_norm", 1), ("batch_norm", 0)])
@pytest.mark.parametrize("scale", [*SCALES, 5e307])
def test_normalization(kind, axis, scale, random):
    for delta_scale in (1e-300, 1, 1e300):
        x, delta = random.uniform(1, 3, (4, 5)) * scale, random.normal(size=(4, 5)) * delta_scale
        trace, (x_hat, delta_x) = run_layer({"type": kind}, x, delta), compute_normalization(x, delta, axis)
        assert_matches(trace, "it.a.value", x_hat)
        assert_matches(trace, "input.a.delta", delta_x)
        assert_matches(trace, "it.gamma.grad", (x_hat * to_decimal(delta)).sum(0))
        explanation = explain_element(trace, "input.a.delta[0,0]")
        total = math.fsum(term.value for term in explanation.terms)
        assert_allclose(total, explanation.value, rtol=1e-9, atol=1e-307)


def test_batch_norm_of_large_inputs_excludes_padding(random):
    x, delta, is_real = (
        random.normal(size=(2, 3, 2)) * 1e200,
        random.normal(size=(2, 3, 2)),
        np.tri(2, 3, 1, dtype=bool),
    )
    trace = run_layer({"type": "batch_norm"}, x, delta, lengths=[2, 3])
    for address, expected in zip(
        ("it.a.value", "input.a.delta"), compute_normalization(x[is_real], delta[is_real], 0), strict=True
    ):
        assert_allclose(trace[address][is_real], expected.astype(float), rtol=1e-10)


def test_a_large_constant_normalizes_to_zero(random):
    x = (random.uniform(1, 9, 60) * 10.0 ** np.linspace(6, 307, 60))[:, None].repeat(7, axis=1)
    assert_array_equal(run_layer({"type": "layer_norm"}, x, np.ones_like(x))["it.a.value"], 0)


def test_a_large_sample_does_not_change_the_bits_of_another(random):
    x = random.normal(size=(2, 7))
    plain, mixed = (run_layer({"type": "layer_norm"}, x * [[1], [scale]], x) for scale in (1, 1e200))
    assert_array_equal(plain["it.a.value"][0], mixed["it.a.value"][0])


@pytest.mark.parametrize("layer", [{"type": "avg_pool", "size": 4}, {"type": "global_avg_pool"}])
@pytest.mark.parametrize("scale", [1e-300, 1e160, 1e308])
def test_average_pooling(layer, scale, random):
    x = random.uniform(1, 1.7, (1, 4, 2)) * scale
    trace = run_layer(layer, x, np.zeros((1, 1, 2) if "size" in layer else (1, 2)))
    assert_matches(trace, "it.a.value", to_decimal(x).sum(1) / 4)


@pytest.mark.parametrize("scale", SCALES)
def test_adam_from_a_stored_state(scale, random):
    grad = random.normal(size=3) * scale
    for step_count, previous in ((0, 0), (3, min(scale, 1e154))):
        m, v = random.normal(size=3) * previous, random.uniform(size=3) * previous**2
        trace = run_update(grad, {"type": "adam", "state": {"steps": step_count, "m": {"it.b": m}, "v": {"it.b": v}}})
        beta_1, beta_2 = Decimal("0.9"), Decimal("0.999")
        m = (beta_1 * to_decimal(m) + (1 - beta_1) * to_decimal(grad)) / (1 - beta_1 ** (step_count + 1))
        v = (beta_2 * to_decimal(v) + (1 - beta_2) * to_decimal(grad) ** 2) / (1 - beta_2 ** (step_count + 1))
        assert_matches(trace, "it.b.updated", -m / (np.sqrt(v) + Decimal("1e-8")) / 1000)


@pytest.mark.parametrize("scale", [1e80, 1e155, 4.3e155, 1e160, 1e300])
def test_adam_carries_an_exploded_gradient_through_later_steps(scale, random):
    state, m, v = None, 0, 0
    for step_count, size in enumerate([scale, 1, 0, 1e78, 1, scale / 3, 1e-300], start=1):
        grad = np.array([size, random.normal()])
        trace = run_update(grad, {"type": "adam", "state": state})
        state = vars(trace.update.state)
        m, v = (9 * m + to_decimal(grad)) / 10, (999 * v + to_decimal(grad) ** 2) / 1000
        root = np.sqrt(v / (1 - Decimal("0.999") ** step_count))
        assert_matches(trace, "it.b.updated", -m / (1 - Decimal("0.9") ** step_count) / (root + Decimal("1e-8")) / 1000)


def test_adam_from_a_state_whose_corrected_root_overflows():
    trace = run_update([0], {"type": "adam", "state": {"steps": 1, "m": {"it.b": [1e308]}, "v": {"it.b": [-1e308]}}})
    assert_matches(trace, "it.b.updated", -0.001 * (0.9 / 0.19) / math.sqrt(0.999 / 0.001999))


@pytest.mark.parametrize("grad", [1e155, 1e160, 1e300])
def test_adam_training_resumes_bit_for_bit_from_a_large_state(grad):
    step = run_update([grad], {"type": "adam"}).prepared_step.request
    (*_, checkpoint), (*_, expected) = iterate_training_lines(step, 3), iterate_training_lines(step, 4)
    assert checkpoint.pop("findings") == []
    assert_allclose(expected["params"]["it.b"], -0.004)
    request = step.model_dump(exclude_unset=True) | {key: checkpoint[key] for key in ("params", "optimizer")}
    assert_array_equal(run(request)["it.b.updated"], expected["params"]["it.b"])


@pytest.mark.parametrize("scale", [*SCALES, 1e308])
def test_clipping_by_norm(scale, random):
    grad = random.uniform(1, 1.7, 5) * scale
    for max_norm in (1e-290, 1e-20, 1, 1e290):
        factor = min(1, Decimal(max_norm) / (to_decimal(grad) ** 2).sum().sqrt())
        assert_matches(run_update(grad, {"lr": 1, "clip_norm": max_norm}), "it.b.updated", -to_decimal(grad) * factor)


def compute_softmax(z):
    powers = np.exp(z - z.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def compute_loss(loss_type, z, y):
    """Returns the summed loss and δz of one sample with the logits or predictions `z`."""
    if loss_type == "half_squared_error":
        return ((z - y) ** 2).sum() / 2, z - y
    if loss_type == "mse":
        return ((z - y) ** 2).sum() / len(z), 2 * (z - y) / len(z)
    if loss_type == "cross_entropy":
        shifted = z - z.max()
        return np.exp(shifted).sum().ln() - (y * shifted).sum(), compute_softmax(z) - y
    pairs = [
        compute_loss("cross_entropy", np.array([a, 0 * a]), np.array([b, 1 - b])) for a, b in zip(z, y, strict=True)
    ]
    return sum(loss for loss, _ in pairs) / len(z), [delta[0] / len(z) for _, delta in pairs]


@pytest.mark.parametrize(
    ("loss_type", "activation"),
    [
        ("half_squared_error", "linear"),
        ("mse", "linear"),
        ("cross_entropy", "softmax"),
        ("binary_cross_entropy", "sigmoid"),
    ],
)
def test_losses(loss_type, activation, random):
    for scale in SCALES:
        z = random.normal(size=3) * scale
        y = random.normal(size=3) * scale if activation == "linear" else np.eye(3)[z.argmin()]
        trace = run_layer({"type": "activation", "activation": activation}, [z], [y], loss={"type": loss_type})
        expected_loss, expected_delta = compute_loss(loss_type, to_decimal(z), to_decimal(y))
        assert_matches(trace, "input.a.delta", expected_delta)
        if math.isfinite(trace.loss):
            assert_allclose(trace.loss, float(expected_loss), rtol=1e-12, atol=1e-307)
        else:
            assert expected_loss > 1e307
            assert has_overflow_finding(trace)


@pytest.mark.parametrize("scale", SCALES)
def test_attention(scale, random):
    x, delta = random.normal(size=(3, 2)), random.normal(size=(3, 4))
    for scales in ((scale, 1 / scale, 1), (1, 1, scale), (scale, scale, 1)):
        params = {f"it.W_{name}": random.normal(size=(4, 2)) * size for name, size in zip("qkv", scales, strict=True)}
        trace = run_layer({"type": "attention", "units": 4}, [x], [delta], params=params)
        q, k, v = (to_decimal(x) @ to_decimal(weights).T for weights in params.values())
        scores = q @ k.T / 2
        if np.abs(scores).max() > np.finfo(float).max:
            assert has_overflow_finding(trace)
            continue
        weights, delta_weights = compute_softmax(scores), to_decimal(delta) @ v.T
        delta_scores = weights * (delta_weights - (weights * delta_weights).sum(1, keepdims=True))
        assert_matches(trace, "it.a.value", weights @ v)
        assert_matches(trace, "it.q.delta", delta_scores @ k / 2)
        assert_matches(trace, "it.k.delta", delta_scores.T @ q / 2)
        assert_matches(trace, "it.v.delta", weights.T @ to_decimal(delta))


def test_an_attention_score_is_finite_if_only_the_unscaled_product_overflows():
    params = {f"it.W_{name}": np.full((16, 1), 5e153) for name in "qk"}
    trace = run_layer({"type": "attention", "units": 16}, [[[1]]], np.zeros((1, 1, 16)), params=params)
    assert_matches(trace, "it.scores.value", 1e308)
