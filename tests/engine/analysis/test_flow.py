import numpy as np
import pytest
from numpy.testing import assert_allclose

from nablascope.engine import ExecutionContext, RefusalError, Step, run
from nablascope.engine.analysis.flow import loss_flow as flow_module
from nablascope.engine.analysis.flow.gradient_norms import compute_gradient_norms
from nablascope.engine.analysis.flow.loss_flow import compute_gradient_flow, has_time_delta
from nablascope.engine.execution.prepared_step import PreparedStep
from nablascope.engine.request.validation import parse_model
from support.networks import create_example_layer, create_random_request

OUT = {"type": "dense", "units": 3, "activation": "softmax"}
PER_SAMPLE_STATE = {"h": [[0.5, -1], [2, 0.25]], "c": [[1, 0], [-1, 3]]}
NETWORKS = {
    "truncated, both directions": [{"type": "gru", "units": 2, "bidirectional": True, "truncate": 2}, OUT],
    "a state for each sample": [{"type": "lstm", "units": 2, "initial_state": PER_SAMPLE_STATE}, OUT],
    "a nested state": [
        {"type": "parallel", "branches": [[{"type": "lstm", "units": 2, "initial_state": PER_SAMPLE_STATE}], [OUT]]},
        OUT,
    ],
    "dropout": [{"type": "rnn", "units": 3}, {"type": "dropout", "rate": 0.5}, {"type": "rnn", "units": 3}, OUT],
    "decoder": [create_example_layer("encoder_decoder", cell="lstm"), OUT],
    "attention": [create_example_layer("attention", causal=True), {"type": "layer_norm"}, OUT],
    "windows": [create_example_layer("conv1d"), {"type": "max_pool", "size": 2, "stride": 1}, OUT],
    "separate softmax": [{"type": "rnn", "units": 3}, {"type": "activation", "activation": "softmax"}],
}


def prepare_request(request):
    return PreparedStep(parse_model(Step, request), context=ExecutionContext())


@pytest.mark.parametrize("chunk_size", [1, 700, 10**6])
@pytest.mark.parametrize("name", NETWORKS)
def test_each_row_is_the_step_with_only_that_loss(name, chunk_size, monkeypatch):
    monkeypatch.setattr(flow_module, "MAX_CHUNK_ELEMENT_COUNT", chunk_size)
    request = create_random_request(NETWORKS[name], "sequences", (6, 5), loss={"type": "cross_entropy"})
    prepared_step = prepare_request(request)
    steps = range(prepared_step.plan.output.shape.lengths[1])
    single_loss_traces = [run(request | {"loss": {"type": "cross_entropy", "only_step": step}}) for step in steps]
    for tensor in filter(has_time_delta, prepared_step.plan.tensors.values()):
        expected = [trace[tensor.delta.address][1, : tensor.shape.lengths[1]] for trace in single_loss_traces]
        assert_allclose(
            compute_gradient_flow(prepared_step, tensor.name, 1).norms,
            np.linalg.norm(expected, axis=2),
            rtol=1e-9,
            atol=1e-15,
        )


@pytest.mark.parametrize("has_batch_norm", [False, True])
def test_agrees_with_pytorch(has_batch_norm):
    torch = pytest.importorskip("torch")
    layers = [{"type": "rnn", "name": "r", "units": 3}, *[{"type": "batch_norm", "name": "n"}] * has_batch_norm]
    request = create_random_request(layers, "sequences", (5, 5))
    p = {name: torch.tensor(value, dtype=torch.float64) for name, value in request["params"].items()}
    x = torch.tensor(request["input"], dtype=torch.float64, requires_grad=True)
    states = [x.new_zeros(2, 3)]
    for step in x.unbind(1):
        states.append(torch.tanh(step @ p["r.W_x"].T + states[-1] @ p["r.W_h"].T + p["r.b"]))
    a = torch.stack(states[1:], 1)
    if has_batch_norm:
        a = torch.nn.functional.batch_norm(a.mT, None, None, p["n.gamma"], p["n.beta"], training=True).mT
    terms = (a * torch.tensor(request["target"], dtype=torch.float64)).sum(2)[1]
    expected = [torch.autograd.grad(term, x, retain_graph=True)[0][1].norm(dim=1).numpy() for term in terms]
    assert_allclose(compute_gradient_flow(prepare_request(request), "input.a", 1).norms, expected, rtol=1e-9)


def create_decaying_request(step_count, **layer):
    """Return a request that multiplies δ by exactly 0.001 per time step."""
    return {
        "layers": [{"type": "rnn", "units": 2, "activation": "linear", **layer}],
        "data": {"task": "random", "size": step_count},
        "params": {"rnn1.W_h": [[0, 0.001], [0.001, 0]]},
    }


def test_norms_are_accurate_down_to_1e_300():
    request = create_decaying_request(101, output="last")
    (row,) = compute_gradient_flow(prepare_request(request), "rnn1.h").norms
    assert_allclose(row / row[-1], np.logspace(-300, 0, 101), rtol=1e-9)
    by_step = {steps.tensor: steps.deltas for steps in compute_gradient_norms(run(request)).steps}
    assert_allclose(by_step["rnn1.h"], row, rtol=1e-12)


def test_max_rows_keeps_evenly_spaced_rows_and_the_last():
    prepared_step = prepare_request(create_decaying_request(11))
    subsampled = compute_gradient_flow(prepared_step, "rnn1.z", max_rows=4)
    assert subsampled.loss_steps == [1, 4, 7, 10]
    assert_allclose(subsampled.norms, compute_gradient_flow(prepared_step, "rnn1.z").norms[subsampled.loss_steps])


def test_layer_norms_are_those_of_the_preactivation_delta():
    trace = run(create_random_request([create_example_layer("dense"), create_example_layer("dense")], "vectors"))
    result = compute_gradient_norms(trace)
    assert [layer.tensor for layer in result.layers] == ["dense1.z", "dense2.z"]
    assert_allclose(result.layers[0].delta, np.linalg.norm(trace["dense1.z.delta"]))
    assert_allclose(result.update, 0.1 * np.linalg.norm(np.concatenate([g.ravel() for g in trace.tape.grads.values()])))
    assert (result.steps, result.source, result.recurrent) == ([], None, [])


@pytest.mark.parametrize(
    ("request_", "tensor", "sample", "message"),
    [
        (create_decaying_request(3), "rnn1.W_h", 0, "rnn1.z"),
        (create_decaying_request(3), "rnn1.z", 1, "expected 0 to 0"),
        (create_random_request([create_example_layer("dense")], "vectors"), "dense1.z", 0, "no time axis"),
        (
            {"layers": [{"type": "lstm", "units": 64}], "data": {"task": "random", "size": 2000}},
            "lstm1.h",
            0,
            "max_rows",
        ),
    ],
)
def test_errors_name_the_cause(request_, tensor, sample, message):
    with pytest.raises(RefusalError, match=message):
        compute_gradient_flow(prepare_request(request_), tensor, sample)
