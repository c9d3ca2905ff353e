import numpy as np

from nablascope.engine import run
from nablascope.engine.analysis.flow.loss_flow import compute_gradient_flow
from nablascope.engine.analysis.jacobian.state_jacobians import compute_jacobians
from support.lessons import compute_delta_ratio, compute_early_loss, is_close, norm

SELECTED, PREVIOUS, NEXT = (0, 4, 1), (0, 3, 1), (0, 5, 1)


def compute_paths(trace):
    return compute_jacobians(trace.prepared_step, "lstm").paths


def compute_path_norms(trace):
    """Return each path's norm at each time step, by name."""
    return {part.name: part.norms for part in compute_paths(trace).parts}


def find_largest_path(trace):
    path_norms = compute_path_norms(trace)
    return max(path_norms, key=lambda name: path_norms[name].mean())


def count_cell_parameters(trace):
    return sum(gradient.size for name, gradient in trace.tape.grads.items() if not name.startswith("out."))


def test_gru(cases):
    lesson, holding, forgetting = cases
    lesson.assert_quoted_numbers(u := lesson["gru.u.value"][SELECTED])
    assert is_close(
        lesson.term_values, [u * lesson["gru.h.value"][PREVIOUS], (1 - u) * lesson["gru.g.value"][SELECTED]]
    )
    holding.assert_for_most_seeds(
        lambda trace: (
            abs(np.diff(trace["gru.h.value"], axis=1)).max() < 0.05 and compute_delta_ratio(trace, "gru.h") > 0.8
        )
    )
    forgetting.assert_for_most_seeds(lambda trace: np.allclose(*trace["gru.h.value"][0, [4, 7]], atol=0.01))


def test_lstm_gates(cases):
    lesson, no_input, no_output = cases
    i, f, o, g, c, h = (lesson[f"lstm.{name}.value"] for name in "ifogch")
    assert is_close(lesson.term_values, [f[SELECTED] * c[PREVIOUS], i[SELECTED] * g[SELECTED]])
    assert is_close(h, o * np.tanh(c))
    gru = run(lesson.request | {"layers": [{"type": "gru", "units": 4, "output": "last"}, lesson.request["layers"][1]]})
    lesson.assert_quoted_numbers(count_cell_parameters(lesson.trace), count_cell_parameters(gru))
    no_input.assert_for_most_seeds(
        lambda trace: abs(trace["lstm.c.value"]).max() < 0.01 < 0.3 < abs(trace["lstm.g.value"]).max()
    )
    no_output.assert_for_most_seeds(
        lambda trace: abs(trace["lstm.h.value"]).max() < 0.01 < 0.3 < abs(trace["lstm.c.value"]).max()
    )


def test_gomez(cases):
    lesson, backward, weight = cases
    states = [*lesson["lstm.c.value"].ravel(), *lesson["lstm.h.value"].ravel()]
    assert np.allclose(states, [0.78572, 1.5176, 0.53631, 0.77197], atol=1e-4)  # as published
    lesson.assert_quoted_numbers(*states)
    backward.assert_quoted_numbers(backward.explanation.value)
    assert len(backward.term_values) == 2
    assert is_close(backward.term_values[0], backward["lstm.c.delta"][0, 1] * backward["lstm.f.value"][0, 1])
    weight.assert_quoted_numbers(weight.explanation.value)
    assert is_close(weight.term_values, weight["lstm.z_g.delta"].ravel() * weight["input.a.value"][0, :, 0])


def test_lstm_gradient(cases):
    lesson, closed_gate, vanilla = cases
    lesson.assert_quoted_numbers(f := lesson["lstm.f.value"][NEXT])
    assert is_close(lesson.term_values[0], lesson["lstm.c.delta"][NEXT] * f)
    lesson.assert_for_most_seeds(lambda trace: compute_delta_ratio(trace, "lstm.c") > 0.25)
    closed_gate.assert_quoted_numbers(compute_delta_ratio(closed_gate.trace, "lstm.c"))
    closed_gate.assert_for_most_seeds(lambda trace: compute_delta_ratio(trace, "lstm.c") < 0.02)
    preactivation_delta = vanilla["rnn.h.delta"][0, 5] * (1 - vanilla["rnn.h.value"][0, 5] ** 2)
    assert is_close(vanilla.explanation.value, vanilla["rnn.W_h.value"][:, 1] @ preactivation_delta)


def test_four_paths(cases):
    lesson, zero_weights, closed_gate = cases

    def find_least_varying_path(trace):
        path_norms = compute_path_norms(trace)
        return min(path_norms, key=lambda name: path_norms[name].std() / path_norms[name].mean())

    lesson.assert_quoted_numbers(compute_path_norms(lesson.trace)["direct"].mean())
    assert is_close(compute_path_norms(lesson.trace)["direct"], lesson["lstm.f.value"][0, 1:].max(axis=1))
    lesson.assert_for_most_seeds(lambda trace: find_largest_path(trace) == find_least_varying_path(trace) == "direct")
    assert [path_norms.any() for path_norms in compute_path_norms(zero_weights.trace).values()] == [
        True,
        False,
        False,
        False,
    ]
    closed_gate.assert_for_most_seeds(lambda trace: find_largest_path(trace) == "candidate")


def test_missing_paths(cases):
    lesson, cut = cases

    def compute_ratios(trace):
        measured = compute_paths(trace)
        return measured.cell_norms / measured.chained_norms

    lesson.assert_quoted_numbers(
        compute_paths(lesson.trace).chained_norms[0], compute_paths(lesson.trace).cell_norms[0]
    )
    assert compute_ratios(lesson.trace)[0] > 3
    lesson.assert_for_most_seeds(lambda trace: abs(compute_ratios(trace) - 1).max() > 0.2)
    cut.assert_for_most_seeds(lambda trace: is_close(compute_ratios(trace), 1))


def test_lstm_limits(cases):
    lesson, open_gate, large = cases
    lesson.assert_quoted_numbers(lesson["lstm.c.value"].shape[1], compute_delta_ratio(lesson.trace, "lstm.c"))
    lesson.assert_for_most_seeds(
        lambda trace: abs(trace["lstm.f.value"].mean() - 0.5) < 0.05 and compute_delta_ratio(trace, "lstm.c") < 1e-4
    )
    open_gate.assert_quoted_numbers(open_gate["lstm.f.value"].mean())
    open_gate.assert_for_most_seeds(lambda trace: 0.3 < compute_delta_ratio(trace, "lstm.c") < 10)
    open_gate.assert_for_most_seeds(lambda request: compute_early_loss(request) > 0.9 * np.log(4), dict, seed_count=5)
    large.assert_quoted_numbers(compute_delta_ratio(large.trace, "lstm.c"))
    large.assert_for_most_seeds(lambda trace: compute_delta_ratio(trace, "lstm.c") > 100)


def test_recall(cases):
    lesson, vanilla, half_closed_gate = cases
    lesson.assert_quoted_numbers(lesson["input.a.value"].shape[1] - 1)
    assert lesson["loss.target.value"].shape[1] == 4
    lesson.assert_for_most_seeds(lambda trace: compute_delta_ratio(trace, "lstm1.c") > 0.3)
    lesson.assert_training_for_most_seeds(lambda loss, accuracy: accuracy > 0.95)
    vanilla.assert_training_for_most_seeds(lambda loss, accuracy: accuracy < 0.6)
    half_closed_gate.assert_training_for_most_seeds(lambda loss, accuracy: accuracy < 0.6)


def test_attention(cases):
    lesson, lstm, weights = cases

    def compute_keys_to_at_ratio(trace):
        norms_by_token = dict(
            zip(
                trace.prepared_step.labels.tokens[0],
                compute_gradient_flow(trace.prepared_step, "input.a").norms[-1],
                strict=True,
            )
        )
        return norms_by_token["keys"] / norms_by_token["at"]

    lesson.assert_for_most_seeds(lambda trace: 2 / 3 < compute_keys_to_at_ratio(trace) < 3 / 2)
    lstm.assert_quoted_numbers(compute_keys_to_at_ratio(lstm.trace))
    lstm.assert_for_most_seeds(lambda trace: compute_keys_to_at_ratio(trace) < 0.15)
    uniform = np.tri(10) / np.arange(1, 11)[:, None]
    weights.assert_for_most_seeds(lambda trace: norm(trace["attention.weights.value"] - uniform) < 0.15 * norm(uniform))
