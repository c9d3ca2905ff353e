import numpy as np

from nablascope.engine import run
from nablascope.engine.analysis.flow.loss_flow import compute_gradient_flow
from nablascope.engine.analysis.jacobian.state_jacobians import compute_jacobians
from support.lessons import compute_delta_ratio, is_close, norm


def compute_product_norm(trace):
    return compute_jacobians(trace.prepared_step, "rnn").product_norms[0]


def test_hidden_state(cases):
    lesson, memoryless, every_step = cases
    lesson.assert_quoted_numbers(last := lesson["rnn.h.value"][0, 4, 0])
    assert lesson["rnn.a.value"].tolist() == [[last]]
    assert not memoryless["rnn.h.value"][0, 1:].any()
    assert not memoryless["rnn.h.delta"][0, :-1].any()
    assert np.count_nonzero(every_step["loss.terms.value"]) == 5


def test_through_time(cases):
    lesson, last_only, truncated = cases

    def compute_delta_terms(case):
        return case["rnn.a.delta"][0, 1, 0], case["rnn.W_h.value"][:, 0] @ case["rnn.z.delta"][0, 2]

    lesson.assert_quoted_numbers(lesson.explanation.value)
    assert is_close(lesson.explanation.value, sum(compute_delta_terms(lesson)))
    assert all(compute_delta_terms(lesson))
    assert is_close(compute_delta_terms(last_only), [0, last_only.explanation.value])
    assert is_close(truncated["rnn.h.value"], lesson["rnn.h.value"])
    assert is_close(truncated.explanation.value, compute_delta_terms(lesson)[0])


def test_shared_over_time(cases):
    lesson, with_initial_state, second_only = cases

    def list_contributing_steps(case):
        before = np.append(case["rnn.h0.value"][0, 1], case["rnn.h.value"][0, :-1, 1])
        contributions = case["rnn.z.delta"][0, :, 0] * before
        assert is_close(case.explanation.value, contributions.sum())
        return (np.flatnonzero(contributions) + 1).tolist()

    lesson.assert_quoted_numbers(lesson.explanation.value)
    assert list_contributing_steps(lesson) == [2, 3, 4]
    assert list_contributing_steps(with_initial_state) == [1, 2, 3, 4]
    assert list_contributing_steps(second_only) == [2]


def test_encoder_decoder(cases):
    lesson, longer = cases
    assert longer["input.a.value"].shape[1] == 3 * lesson["input.a.value"].shape[1]
    for case in cases:
        assert case["seq.decoder.h0.value"].size == 3
        assert is_close(case["seq.decoder.h0.value"], case["seq.encoder.h.value"][:, -1])
        assert is_close(case["seq.decoder.h0.delta"], case["seq.encoder.h.delta"][:, -1])
        assert is_close(case["loss.target.value"], case["input.a.value"][:, ::-1])
        assert is_close(case["seq.decoder.x.value"][:, 1:, :-1], case["loss.target.value"][:, :-1])


def test_padding(cases):
    lesson, longer, bidirectional = cases
    lesson.assert_quoted_numbers(lesson.explanation.value)
    longer.assert_quoted_numbers(longer.explanation.value)
    assert lesson["rnn.a.value"][0, 0] == lesson.explanation.value
    for address in ("rnn.h.value", "rnn.h.delta"):
        assert not lesson[address][0, 2:].any()
        assert is_close(longer[address][0], np.pad(lesson[address][0], ((0, 2), (0, 0))))
    good = bidirectional["input.a.value"][0, 1]
    assert is_close(bidirectional["rnn.reverse.h.value"][0, 1], np.tanh(bidirectional["rnn.reverse.W_x.value"] @ good))


def test_what_vanishes(cases):
    lesson, gradient, truncated = cases

    def compute_flow_ratio(trace):
        last = compute_gradient_flow(trace.prepared_step, "rnn.h").norms[-1]
        return last[0] / last[-1]

    def compute_cosine_similarity(request):
        full_gradient, truncated_gradient = (
            run(each)["rnn.W_h.grad"] for each in (lesson.request | {"seed": request.get("seed", 0)}, request)
        )
        return (full_gradient * truncated_gradient).sum() / norm(full_gradient) / norm(truncated_gradient)

    lesson.assert_quoted_numbers(compute_flow_ratio(lesson.trace))
    lesson.assert_for_most_seeds(lambda trace: compute_flow_ratio(trace) < 1e-3)
    gradient.assert_for_most_seeds(lambda trace: 0.5 < norm(trace["rnn.W_h.grad"]) / norm(trace["rnn.W_x.grad"]) < 2)
    reached = [
        np.count_nonzero(compute_gradient_flow(case.trace.prepared_step, "rnn.h").norms) for case in (lesson, truncated)
    ]
    assert reached[1] < reached[0] / 2
    truncated.assert_quoted_numbers(compute_cosine_similarity(truncated.request))
    truncated.assert_for_most_seeds(lambda value: value > 0.9, compute_cosine_similarity)


def test_closed_form(cases):
    lesson, growing, every_step = cases
    for case in cases:
        W_h, upstream_delta = case["rnn.W_h.value"], case["out.z.delta"][0] @ case["out.W.value"]
        powers = [np.linalg.matrix_power(W_h.T, distance) @ delta for distance, delta in enumerate(upstream_delta)]
        assert is_close(case["rnn.h.delta"][0, 0], sum(powers))
    assert np.count_nonzero(every_step["loss.terms.value"]) == 20
    moduli = abs(np.linalg.eigvals(lesson["rnn.W_h.value"]))
    lesson.assert_quoted_numbers(
        moduli.max(), lesson["rnn.h.value"].shape[1] - 1, moduli.min(), compute_delta_ratio(lesson.trace, "rnn.h")
    )
    lesson.assert_for_most_seeds(lambda trace: is_close(compute_delta_ratio(trace, "rnn.h"), 0.8**19))
    growing.assert_quoted_numbers(compute_delta_ratio(growing.trace, "rnn.h"))
    growing.assert_for_most_seeds(lambda trace: is_close(compute_delta_ratio(trace, "rnn.h"), 1.2**19))


def test_only_a_bound(cases):
    lesson, small, linear = cases
    measured = compute_jacobians(lesson.trace.prepared_step, "rnn")
    lesson.assert_quoted_numbers(measured.gamma, measured.bound[0], compute_product_norm(lesson.trace))
    lesson.assert_for_most_seeds(
        lambda trace: compute_jacobians(trace.prepared_step, "rnn").gamma > 1.1 and compute_product_norm(trace) < 0.1
    )
    small.assert_quoted_numbers(compute_jacobians(small.trace.prepared_step, "rnn").bound[0])
    small.assert_for_most_seeds(lambda trace: compute_product_norm(trace) <= 0.8**29)
    linear.assert_quoted_numbers(compute_product_norm(linear.trace))
    linear.assert_for_most_seeds(
        lambda trace: is_close(compute_product_norm(trace), compute_jacobians(trace.prepared_step, "rnn").bound[0])
    )


def test_clipping(cases):
    lesson, clipped, decayed = cases
    delta, gradient_norm = (
        lesson["rnn.h.delta"][0],
        norm([norm(gradient) for gradient in lesson.trace.tape.grads.values()]),
    )
    lesson.assert_quoted_numbers(
        norm(delta[0]) / norm(delta[1]), gradient_norm, lesson.trace.loss, lesson.trace.loss_after
    )
    lesson.assert_for_most_seeds(lambda trace: trace.loss_after > 1000 * trace.loss)
    clipped.assert_quoted_numbers(clipped.trace.loss_after)
    assert is_close(clipped["rnn.h.delta"], delta)
    assert is_close(clipped["rnn.W_h.updated"], lesson["rnn.W_h.value"] - 0.05 * lesson["rnn.W_h.grad"] / gradient_norm)
    clipped.assert_for_most_seeds(lambda trace: trace.loss_after < trace.loss)
    decayed.assert_quoted_numbers(norm(decayed["rnn.W_h.updated"], 2), decayed.trace.loss_after)
    decayed.assert_for_most_seeds(
        lambda trace: trace.loss_after < trace.loss and norm(trace["rnn.W_h.updated"], 2) < 1.45
    )


def test_relu_in_time(cases):
    lesson, identity, tanh = cases
    h = lesson["rnn.h.value"]
    lesson.assert_quoted_numbers(
        lesson["rnn.W_h.value"][0, 0], h.max(), h.shape[1], compute_delta_ratio(lesson.trace, "rnn.h")
    )
    lesson.assert_for_most_seeds(
        lambda trace: trace["rnn.h.value"].max() > 100 and compute_delta_ratio(trace, "rnn.h") > 100
    )
    identity.assert_quoted_numbers(compute_delta_ratio(identity.trace, "rnn.h"))
    identity.assert_for_most_seeds(
        lambda trace: trace["rnn.h.value"].max() < 10 and 0.3 < compute_delta_ratio(trace, "rnn.h") <= 1
    )
    tanh.assert_for_most_seeds(lambda trace: abs(trace["rnn.h.value"]).max() < 1 and trace.loss < 10)
