"""Mistakes that are masked by b = 0, γ = 1 or a zero initial state, and the caveats of an `ok` verdict."""

import numpy as np
import pytest

from nablascope.engine import run
from nablascope.engine.check import apply_replacements, check, create_replacements
from support.course_programs import (
    CLASSIFIER,
    NORMALIZED_MODEL,
    SEQUENCE_MODEL,
    run_classifier,
    run_normalized_model,
    run_sequence_model,
)
from support.networks import create_layer_request, list_variants


def run_prepared(request):
    return run(apply_replacements(request, create_replacements(run(request))))


def get_caveats(result):
    return {caveat.kind: caveat.addresses for caveat in result.caveats}


@pytest.mark.parametrize(
    ("step_request", "program", "bugs", "kind", "names"),
    [
        (CLASSIFIER, run_classifier, "no b1, no b2", "missing_bias", "adds h.b, o.b."),
        (CLASSIFIER, run_classifier, "no b1", "missing_bias", "adds h.b."),
        (CLASSIFIER, run_classifier, "no b2", "missing_bias", "adds o.b."),
        (SEQUENCE_MODEL, run_sequence_model, "no b", "missing_bias", "adds r.b."),
        (SEQUENCE_MODEL, run_sequence_model, "no b, zero h0", "missing_bias", "given r.h0."),
        (SEQUENCE_MODEL, run_sequence_model, "zero h0", "missing_initial_state", "given r.h0."),
        (SEQUENCE_MODEL, run_sequence_model, "dW skips h0", "missing_term", "backward pass"),
        (NORMALIZED_MODEL, run_normalized_model, "no gamma", "missing_affine", "omits n.gamma."),
        (NORMALIZED_MODEL, run_normalized_model, "no beta", "missing_affine", "omits n.beta."),
        (NORMALIZED_MODEL, run_normalized_model, "no gamma in backward", "missing_factor", "δa ⊙ γ"),
    ],
)
def test_replacements_expose_an_omission(step_request, program, bugs, kind, names):
    original, prepared = run(step_request), run_prepared(step_request)
    hidden = check(original, program(original, *bugs.split(", ")))
    assert hidden.ok
    assert "neutral_values" in get_caveats(hidden)

    exposed = check(prepared, program(prepared, *bugs.split(", ")))
    assert exposed.cause.kind == kind
    assert names in str(exposed.cause.message)
    assert set(exposed.cause.explains) == {address for address, array in exposed.arrays.items() if not array.ok}

    correct = check(prepared, program(prepared))
    assert correct.ok
    assert "neutral_values" not in get_caveats(correct)


@pytest.mark.parametrize("name", [name for name in list_variants() if "=" not in name or "bidirectional" in name])
def test_replacements_change_only_neutral_values(name):
    request = {
        field: value for field, value in create_layer_request(**list_variants()[name]).items() if field != "params"
    }
    original, prepared = run(request), run_prepared(request)
    replaced = {address for each in create_replacements(original) for address in each.addresses}
    for field in original.stages[0].array_refs:
        assert np.array_equal(original[field.address], prepared[field.address]) == (field.address not in replaced)
    assert create_replacements(prepared) == []


@pytest.mark.parametrize("init", ["zeros", "identity"])
def test_zero_and_identity_weights_are_replaced(init):
    request = {"layers": [{"type": "dense", "name": "d", "units": 2, "init": init}], "input": [1, 2], "target": [0, 1]}
    weights = run_prepared(request)["d.W.value"]
    assert weights.all()
    assert not np.array_equal(weights, weights.T)


def test_a_bias_that_no_given_array_depends_on_is_not_named():
    trace = run_prepared(CLASSIFIER)
    cause = check(trace, {"h.a.value": run_classifier(trace, "no b1")["h.a.value"]}).cause
    assert "adds h.b." in str(cause.message)


def test_ok_verdict_lists_its_caveats():
    trace = run({"layers": [{"type": "rnn", "name": "r", "units": 2}], "input": [[0.5]], "target": [[0, 0]]})
    assert get_caveats(check(trace, {"r.W_h.grad": np.zeros((2, 2))})) == {
        "neutral_values": ["r.b.value", "r.h0.value"],
        "zero_data": ["loss.target.value"],
        "zero_arrays": ["r.W_h.grad"],
        "not_given": ["r.W_x.grad", "r.b.grad"],
        "single_sample": [],
        "single_step": [],
    }
