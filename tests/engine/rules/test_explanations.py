"""The content of an element's explanation, and its finite difference."""

import numpy as np
import pytest

from nablascope.engine import RefusalError, run
from nablascope.engine.analysis.explain import MAX_TERM_COUNT, explain_element
from nablascope.engine.analysis.finite_difference import compute_finite_difference
from support.calculus import assert_explains
from support.networks import create_example_layer, create_layer_request, create_random_request


def list_factor_addresses(term):
    return [factor.cell for factor in term.factors]


def run_two_layers():
    layers = [
        create_example_layer("dense", name="hidden", activation="sigmoid"),
        create_example_layer("dense", name="out", units=2),
    ]
    return run(create_random_request(layers, "vectors"))


def test_the_four_equations_reference_the_textbook_elements():
    trace = run_two_layers()
    assert [list_factor_addresses(term) for term in explain_element(trace, "hidden.z.delta[2,1]").terms] == [
        [f"out.W.value[{k},1]", f"out.z.delta[2,{k}]", None] for k in range(2)
    ]
    assert [list_factor_addresses(term) for term in explain_element(trace, "out.W.grad[1,3]").terms] == [
        [f"out.z.delta[{n},1]", f"hidden.a.value[{n},3]"] for n in range(3)
    ]
    (term,) = explain_element(trace, "hidden.a.value[0,1]").terms
    assert [reference.cell for reference in term.inputs] == ["hidden.z.value[0,1]"]


def test_identity_terms_can_be_skipped():
    explanation = explain_element(run_two_layers(), "out.z.delta[0,1]", skip_copies=True)
    assert (explanation.cell, explanation.copies) == ("loss.target.value[0,1]", ("out.z.delta[0,1]",))


def test_a_maximum_references_its_argmax_and_lists_the_window():
    layers = [{"type": "max_pool", "size": 2}]
    (term,) = explain_element(
        run({"layers": layers, "input": [[[[1, 3], [3, 2]]]], "target": [[[[0]]]]}), "max_pool1.a.value[0,0,0,0]"
    ).terms
    assert list_factor_addresses(term) == ["input.a.value[0,0,0,1]"]
    assert [reference.value for reference in term.inputs] == [1, 3, 3, 2]


def test_the_smallest_terms_are_folded_into_the_last():
    layers, x = [create_example_layer("dense", units=1, bias=False)], np.arange(100.0, 0, -1) * (-1) ** np.arange(100)
    trace = run({"layers": layers, "input": x, "target": [0], "params": {"dense1.W": np.ones((1, 100))}})
    *shown, rest = assert_explains(trace, "dense1.z.value[0,0]").terms
    assert [term.value for term in shown] == x[: MAX_TERM_COUNT - 1].tolist()
    assert (rest.factors, str(rest.label)) == ([], "37 smaller terms")


def test_descriptions_count_from_one_and_name_tokens_and_paths():
    trace = run(create_layer_request("lstm") | {"labels": {"tokens": [list("abcd"), list("efg")]}})
    explanation = explain_element(trace, "it.c.delta[1,1,0]")
    assert (
        str(explanation.description)
        == "The derivative of the loss with respect to the cell state of “it”: sample 2, step 2 (“f”), unit 1"
    )
    assert "From the next cell state, through the forget gate" in [str(term.label) for term in explanation.terms]
    assert str(explain_element(trace, "it.c.delta[1,3,0]").terms[0].label).startswith("Padding")


def test_a_name_never_reaches_a_formula():
    trace = run(create_random_request([create_example_layer("dense", name=name) for name in ("<b>", "<i>")], "vectors"))
    assert "<" not in "".join(
        piece for address in ("<b>.z.delta", "<i>.W.grad") for piece in explain_element(trace, f"{address}[0,0]").pieces
    )


@pytest.mark.parametrize(
    ("address", "keywords"),
    [
        ("out.z.delta", "with indices"),
        ("out.z.grad[0,0]", "no array"),
        ("out.z.delta[0]", "3 × 2"),
        ("out.b.grad[2]", "start at 0"),
    ],
)
def test_a_nonexistent_element_is_rejected(address, keywords):
    with pytest.raises(RefusalError, match=keywords):
        explain_element(run_two_layers(), address)


def estimate_derivative(request, address):
    trace = run(request)
    return compute_finite_difference(trace, *trace.parse_element_address(address, ()))


def create_upstream_request(layer, x, y, **fields):
    return {"layers": [layer], "input": x, "target": y, "loss": {"type": "upstream"}, **fields}


def create_linear_rnn_request(gain, **options):
    """Return 30 time steps with h = 0, so that the first step's δ is gain²⁹."""
    layer = create_example_layer("rnn", units=1, output="last", **options)
    return create_upstream_request(layer, np.zeros((30, 1)), [1], params={"rnn1.W_h": [[gain]]})


SATURATED_SOFTMAX = create_upstream_request(
    create_example_layer("activation", activation="softmax"), [20, 0], 1, loss={"type": "cross_entropy"}
)


@pytest.mark.parametrize(
    ("step_request", "address", "expected_derivative"),
    [
        (create_linear_rnn_request(0.9), "rnn1.z.delta[0,0,0]", 0.9**29),
        (create_linear_rnn_request(2), "rnn1.z.delta[0,0,0]", 2**29),
        (create_linear_rnn_request(1), "rnn1.b.grad[0]", 30),
        (SATURATED_SOFTMAX, "activation1.a.delta[0,1]", -np.exp(20)),
    ],
)
def test_a_finite_difference_agrees_even_where_the_loss_is_steep(step_request, address, expected_derivative):
    result = estimate_derivative(step_request, address)
    assert (result.verdict, result.slope) == ("agrees", pytest.approx(expected_derivative, rel=1e-4))


@pytest.mark.parametrize(
    ("step_request", "address", "expected_derivative", "keywords"),
    [
        (
            create_upstream_request(create_example_layer("activation", activation="relu"), [0], [1]),
            "input.a.delta[0,0]",
            0.5,
            "not differentiable",
        ),
        (
            create_upstream_request(create_example_layer("global_max_pool"), [[2], [2]], [1]),
            "input.a.delta[0,1,0]",
            0.5,
            "tie",
        ),
        (create_linear_rnn_request(1, truncate=4), "rnn1.z.delta[0,0,0]", 1, "truncated BPTT"),
        (create_linear_rnn_request(1e20), "rnn1.z.delta[0,0,0]", 1e6, "overflowed"),
    ],
)
def test_a_finite_difference_that_differs_has_a_reason(step_request, address, expected_derivative, keywords):
    result = estimate_derivative(step_request, address)
    assert (result.verdict, result.slope) == ("differs", pytest.approx(expected_derivative))
    assert keywords in str(result.reason)


def test_a_vanished_gradient_is_too_small_to_measure():
    assert (
        estimate_derivative(create_linear_rnn_request(0.1) | {"loss": {"type": "mse"}}, "rnn1.z.delta[0,0,0]").verdict
        == "too_small"
    )


def test_a_wrong_delta_never_agrees():
    trace = run_two_layers()
    trace.tape.deltas["hidden.z"][0, 0] *= 1.01
    assert (
        compute_finite_difference(trace, *trace.parse_element_address("hidden.z.delta[0,0]", ())).verdict == "differs"
    )
