"""The evaluator of rules, in the ways that analyses use it."""

import pytest
from numpy.testing import assert_allclose

from nablascope.engine import run
from nablascope.engine.rules import evaluate as evaluator
from support.calculus import assert_rules_hold
from support.networks import create_layer_request


@pytest.mark.parametrize("kind", ["conv2d", "gru", "max_pool"])
def test_an_oversized_grid_is_evaluated_in_parts(kind, monkeypatch):
    monkeypatch.setattr(evaluator, "MAX_GRID_ELEMENT_COUNT", 50)
    assert_rules_hold(run(create_layer_request(kind)))


def test_a_fixed_time_gives_one_step_or_its_contribution_to_a_gradient():
    trace = run(create_layer_request("rnn"))

    def evaluate_at_time(address, time):
        return evaluator.evaluate_rule(trace.array_refs[address], trace.rules[address], trace, time=time)

    assert_allclose(evaluate_at_time("it.h.delta", 2), trace["it.h.delta"][:, 2:3])
    assert_allclose(evaluate_at_time("it.W_h.grad", 2), trace["it.z.delta"][:, 2].T @ trace["it.h.value"][:, 1])
