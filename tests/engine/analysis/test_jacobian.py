from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nablascope.engine import ExecutionContext, RefusalError, Step, run
from nablascope.engine.analysis.jacobian import step_jacobians as jacobian_steps
from nablascope.engine.analysis.jacobian.state_jacobians import compute_jacobians
from nablascope.engine.execution.prepared_step import PreparedStep
from nablascope.engine.request.validation import parse_model
from support.networks import create_random_request

UNITS = 3
CELLS = [
    {"type": "rnn"},
    {"type": "rnn", "activation": "softmax", "truncate": 2},
    {"type": "gru"},
    {"type": "gru", "reset": "after"},
    {"type": "lstm", "initial_state": {"c": [[1, 2, 3], [-1, 0, 1]]}},
]


def request_jacobians(request, layer="it", sample=0, **options):
    return compute_jacobians(
        PreparedStep(parse_model(Step, request), context=ExecutionContext()), layer, sample, **options
    )


def run_pytorch_step(torch, cell, p, x, state, only=None):
    """Return the next state. With `only`, every other path from the state is detached."""

    def detach_unless_selected(path, tensor):
        return tensor if only in (None, path) else tensor.detach()

    def z(gate, h):
        return p[f"W_x{gate}"] @ x + p[f"W_h{gate}"] @ h + p[f"b_{gate}".rstrip("_")]

    h, c = state[:UNITS], state[UNITS:]
    if cell["type"] == "rnn":
        return z("", h).softmax(0) if "activation" in cell else z("", h).tanh()
    if cell["type"] == "gru":
        r, u, inner = (
            z("r", detach_unless_selected("reset_gate", h)).sigmoid(),
            z("u", detach_unless_selected("update_gate", h)).sigmoid(),
            detach_unless_selected("candidate", h),
        )
        after = z("g", 0 * inner) + r * (p["W_hg"] @ inner + p["b_hg"]) if "reset" in cell else None
        return (
            u * detach_unless_selected("direct", h) + (1 - u) * (z("g", r * inner) if after is None else after).tanh()
        )
    f, i = (
        z("f", detach_unless_selected("forget_gate", h)).sigmoid(),
        z("i", detach_unless_selected("input_gate", h)).sigmoid(),
    )
    c = f * detach_unless_selected("direct", c) + i * z("g", detach_unless_selected("candidate", h)).tanh()
    return torch.cat([z("o", h).sigmoid() * c.tanh(), c])


@pytest.mark.parametrize("part", ["forward", "reverse"])
@pytest.mark.parametrize("cell", CELLS, ids=str)
def test_agrees_with_pytorch(cell, part, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(jacobian_steps, "MAX_CHUNK_ELEMENT_COUNT", 600)
    request = create_random_request([cell | {"name": "it", "units": UNITS, "bidirectional": True}], "sequences", (8, 6))
    name, trace = f"it.{part}", run(request)
    result = request_jacobians(request, name, 1)
    assert result.times == list(range(6))[:: -1 if part == "reverse" else 1]

    def get_recorded_values(tensor):
        return torch.tensor(trace[f"{tensor}.value"][1][result.times])

    p = {key.rpartition(".")[2]: torch.tensor(trace[f"{key}.value"]) for key in request["params"] if part in key}
    lstm, x = cell["type"] == "lstm", get_recorded_values("input.a")
    states = torch.cat([get_recorded_values(f"{name}.{state}") for state in ("hc" if lstm else "h")], 1)
    step, jacobian = partial(run_pytorch_step, torch, cell, p), torch.autograd.functional.jacobian

    def run_to_last_state(start, state):
        for t in range(start + 1, 6):
            state = step(x[t], state)
        return state

    step_jacobians = [jacobian(partial(step, x[t]), states[t - 1]).numpy() for t in range(1, 6)]
    products = [jacobian(partial(run_to_last_state, k), states[k]).numpy() for k in range(6)]
    assert_allclose(result.step_norms, np.linalg.norm(step_jacobians, 2, axis=(1, 2)), rtol=1e-9)
    assert_allclose(result.product_norms, np.linalg.norm(products, 2, axis=(1, 2)), rtol=1e-9)
    assert (result.product_norms <= result.bound * (1 + 1e-12)).all()
    assert (result.paths is None) == (cell["type"] == "rnn")

    def run_along_path(path, t, last):
        state = torch.cat([get_recorded_values(f"{name}.o")[t - 1] * last.tanh(), last]) if lstm else last
        return step(x[t], state, path)[-UNITS:]

    for path in result.paths.parts if result.paths else ():
        expected = [
            jacobian(partial(run_along_path, path.name, t), states[t - 1, -UNITS:]).numpy() for t in range(1, 6)
        ]
        assert_allclose((result.cell_paths if lstm else result.hidden_paths)[path.name], expected, atol=1e-12)
        assert_allclose(path.norms, np.linalg.norm(expected, 2, axis=(1, 2)), rtol=1e-9)

    def run_to_last_cell_state(start, c):
        return run_to_last_state(start, torch.cat([get_recorded_values(f"{name}.o")[start] * c.tanh(), c]))[UNITS:]

    if lstm:
        exact = [jacobian(partial(run_to_last_cell_state, k), states[k, UNITS:]).numpy() for k in range(6)]
        assert_allclose(result.paths.cell_norms, np.linalg.norm(exact, 2, axis=(1, 2)), rtol=1e-9)
        chained = np.linalg.multi_dot(sum(result.cell_paths.values())[::-1])
        assert_allclose(result.paths.chained_norms[0], np.linalg.norm(chained, 2), rtol=1e-9)
        assert not np.allclose(chained, exact[0])


def test_the_direct_path_is_the_product_of_the_forget_gates():
    request = create_random_request([{"type": "lstm", "name": "it", "units": UNITS}], "sequences", (5,))
    result, f = request_jacobians(request, matrices=False), run(request)["it.f.value"][0]
    assert result.cell_paths is None
    assert_allclose(result.paths.direct_product_norms, [f[k + 1 :].prod(axis=0).max() for k in range(5)])


def create_rotation_request(scale, step_count, **layer):
    """Return a request whose W_h is a rotation by 90° times `scale`."""
    return {
        "layers": [{"type": "rnn", "name": "it", "units": 2, **layer}],
        "data": {"task": "random", "size": step_count},
        "params": {"it.W_h": [[0, -scale], [scale, 0]]},
    }


@pytest.mark.parametrize("scale", [0.001, 1000.0])
def test_a_linear_rnn_has_no_saturation_factor(scale):
    result = request_jacobians(create_rotation_request(scale, 101, activation="linear"))
    assert_allclose(result.product_norms, scale ** np.arange(100.0, -1, -1), rtol=1e-9)
    assert_allclose(result.weights.power_norms, result.product_norms)
    assert_allclose(abs(result.weights.eigenvalues), [[0, scale, scale]] * 2)
    assert_allclose([result.weights.weights_factor, result.weights.saturation_factor, result.gamma], [scale, 1, scale])


def test_a_sigmoid_at_zero_has_a_saturation_factor_of_one_quarter():
    result = request_jacobians(create_rotation_request(1e-9, 20, activation="sigmoid", init="zeros"))
    assert_allclose([result.weights.weights_factor, result.weights.saturation_factor], [1e-9, 0.25])
    assert result.closed_form is None


@pytest.mark.parametrize("output", ["sequence", "last"])
def test_the_closed_form_is_what_backpropagation_measures(output):
    layer = {"type": "rnn", "name": "it", "units": UNITS, "activation": "linear", "output": output}
    request = create_random_request([layer | {"bidirectional": True}], "sequences", (7, 5))
    for part in ("forward", "reverse"):
        closed = request_jacobians(request, f"it.{part}", 1).closed_form
        assert_allclose(closed.formula, closed.measured, rtol=1e-10)


def test_overflow_is_returned_without_an_error():
    result = request_jacobians(create_rotation_request(1e200, 5, activation="linear"))
    assert not np.isfinite(result.product_norms[0])
    assert_allclose(result.product_norms[-2:], [1e200, 1])


def test_one_step_has_no_jacobian():
    result = request_jacobians(
        create_random_request([{"type": "lstm", "name": "it", "units": UNITS}], "sequences", (1,))
    )
    assert (result.step_norms.tolist(), result.product_norms.tolist()) == ([], [1])
    assert result.cell_paths["direct"].shape == (0, UNITS, UNITS)


@pytest.mark.parametrize(
    ("layer", "step_count", "message"),
    [
        ({"type": "dense", "units": 2}, 3, "no recurrent layer"),
        ({"type": "gru", "units": 2, "bidirectional": True}, 3, "it.forward, it.reverse"),
        ({"type": "lstm", "units": 300}, 100, "multiplications"),
        ({"type": "lstm", "units": 32}, 1000, "matrices to false"),
    ],
)
def test_errors_name_the_cause(layer, step_count, message):
    with pytest.raises(RefusalError, match=message):
        request_jacobians({"layers": [layer | {"name": "it"}], "data": {"task": "random", "size": step_count}})
