import math

import numpy as np
import pytest

from nablascope.engine import Step, run
from nablascope.engine.common.context import ExecutionContext
from nablascope.engine.common.limits import Limits
from nablascope.engine.request.validation import parse_model
from nablascope.engine.training.limits import estimate_update_cost
from nablascope.engine.training.run import iterate_training_lines
from nablascope.engine.training.trials import runner
from nablascope.engine.training.trials.measurement import measure_network
from nablascope.engine.training.trials.runner import try_remedies
from support.networks import create_layer_request, list_variants

SIGMOID = {"type": "dense", "units": 16, "activation": "sigmoid"}
LINEAR = {"type": "dense", "name": "out", "units": 2}
DEEP_SIGMOID = {
    "layers": [*[SIGMOID] * 12, LINEAR | {"activation": "softmax"}],
    "data": {"task": "spirals", "batch": 16},
    "loss": {"type": "cross_entropy"},
    "seed": 1,
}
SATURATED = {"layers": [SIGMOID | {"units": 1}], "input": [1], "target": [0], "params": {"dense1.W": [[9]]}}


def train_network(request, update_count):
    return [
        line["loss"] for line in iterate_training_lines(parse_model(Step, request), update_count) if "gradients" in line
    ]


def get_trials(finding):
    return {str(remedy.label): remedy.trial for remedy in (*finding.remedies, *finding.withheld)}


def test_deep_sigmoids_get_only_remedies_that_lower_the_loss_in_a_longer_run():
    (finding,) = try_remedies(run(DEEP_SIGMOID))
    assert [str(remedy.label) for remedy in finding.withheld] == ["Add residual connections"]
    assert finding.withheld[0].trial.verdict == "harmful"
    assert [remedy.trial.verdict for remedy in finding.remedies] == ["helpful", "helpful"]
    for remedy in finding.remedies:
        assert np.mean(train_network(DEEP_SIGMOID | remedy.change, 500)[-100:]) < 0.6 * math.log(2)


@pytest.mark.parametrize("target", [0, 1])
def test_residual_connections_that_saturate_the_output_are_withheld(target):
    """They improve the ratio of δ between layers, and even the final loss, but the output starts saturated."""
    layers = [*[SIGMOID | {"units": 8}] * 12, SIGMOID | {"units": 1}]
    (finding,) = try_remedies(run({"layers": layers, "input": [0.5, -1], "target": [target], "optimizer": {"lr": 0.5}}))
    assert get_trials(finding)["Add residual connections"].verdict == "ineffective"
    assert not any("residual" in str(remedy.label) for remedy in finding.remedies)


def test_residual_connections_that_misclassify_the_only_sample_are_harmful():
    layers = [*[SIGMOID | {"units": 8}] * 12, SIGMOID | {"units": 1}]
    (finding,) = try_remedies(run({"layers": layers, "input": [0.5, -1], "target": [0]}))
    trial = get_trials(finding)["Add residual connections"]
    assert trial.verdict == "harmful"
    assert trial.after.final_loss == pytest.approx(0.5, abs=1e-3)  # the output stays at 1


@pytest.mark.parametrize("data", [{"task": "xor", "noise": 0.1}, {"task": "random", "batch": 4}])
def test_measurements_equal_those_of_training_and_of_the_step(data):
    layers = [SIGMOID, {"type": "dropout", "rate": 0.3}, LINEAR]
    request = {"layers": layers, "data": data, "optimizer": {"type": "adam"}, "step_index": 7}
    trace = run(request)
    measurement = measure_network(trace, trace.prepared_step.request, 19)
    expected = train_network(request, 20)
    assert measurement.losses == expected
    assert measurement.final_loss == pytest.approx(np.mean(expected[-5:]))
    assert measurement.min_delta_norm == pytest.approx(np.linalg.norm(trace["dense1.z.delta"]))
    gradient = np.concatenate([trace[address] for address in trace if address.endswith(".grad")], axis=None)
    assert measurement.gradient_norm == pytest.approx(np.linalg.norm(gradient))
    assert trace.prepared_step.step_index == 7


def test_another_loss_function_is_judged_by_the_original_one():
    (finding,) = try_remedies(run(SATURATED))
    trial = get_trials(finding)["Use binary cross-entropy"]
    assert trial.after.losses[0] == pytest.approx(0.5 / (1 + math.exp(-9)) ** 2)
    assert trial.verdict == "helpful"


def test_a_remedy_that_diverges_is_offered_only_with_clipping():
    rnn = {"type": "rnn", "units": 8, "activation": "relu", "recurrent_init": "identity", "recurrent_gain": 1e6}
    request = {"layers": [rnn | {"output": "last"}, LINEAR], "data": {"task": "random", "batch": 4, "size": 60}}
    ((remedy,),) = (finding.remedies for finding in try_remedies(run(request)))
    assert str(remedy.label) == "Reinitialize with W_h = I, and clip the gradient"
    assert train_network(request | remedy.change, 200)[-1] < 1
    assert len(train_network(request | {"layers": remedy.change["layers"]}, 200)) < 200


def test_an_upstream_loss_never_shows_a_gain():
    layers = [*[SIGMOID] * 8, SIGMOID | {"units": 1}]
    (finding,) = try_remedies(run({"layers": layers, "input": [1, 2], "target": [-1], "loss": {"type": "upstream"}}))
    assert {remedy.trial.verdict for remedy in finding.remedies} == {"neutral"}


@pytest.mark.parametrize(("budget", "expected"), [(300, [100, 100]), (120, [60, None]), (99, [None, None])])
def test_trials_shorten_and_then_stop_as_the_budget_decreases(budget, expected):
    limits = Limits(multiplications=math.ceil(budget * estimate_update_cost(run(SATURATED).plan) / 4))
    polls = []  # one per forward pass
    trace = run(SATURATED, ExecutionContext(limits, lambda: polls.append(1)))
    polls.clear()
    (finding,) = try_remedies(trace)
    assert [trial and trial.update_count for trial in get_trials(finding).values()] == expected
    assert ["too large" in str(remedy.reason) for remedy in finding.withheld] == [True] * expected.count(None)
    assert len(polls) <= (budget + 12 if any(expected) else 0)  # each network makes 4 more passes than updates


@pytest.mark.parametrize("scale", [0, 100, 1e200])
def test_trials_run_on_every_kind_of_layer(monkeypatch, scale):
    monkeypatch.setattr(runner, "MAX_UPDATE_COUNT", 3)
    summaries = []
    for options in list_variants().values():
        request = create_layer_request(**options)
        request["params"] = {name: scale * np.array(value) for name, value in request["params"].items()}
        for finding in try_remedies(run(request)):
            summaries += [str(trial.summary) for trial in get_trials(finding).values()]
    assert summaries
    assert not any("nan" in summary for summary in summaries)
