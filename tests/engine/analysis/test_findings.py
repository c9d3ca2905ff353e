import numpy as np
import pytest

from nablascope.engine import run
from nablascope.engine.analysis.findings.diagnose import diagnose_step, list_findings
from nablascope.engine.analysis.remedies.cell_variants import list_cell_variants
from nablascope.engine.execution.prepared_step import ignore_float_errors
from support.calculus import get_element_value
from support.networks import create_layer_request, list_variants

OUT = {"type": "dense", "name": "out", "units": 2}
SOFTMAX = OUT | {"activation": "softmax"}
ENTROPY = {"loss": {"type": "cross_entropy"}}


def create_dense_layer(activation, units=8, **fields):
    return {"type": "dense", "units": units, "activation": activation, **fields}


def create_recurrent_layer(kind, **fields):
    return {"type": kind, "units": 8, **fields}


def create_request(*layers, batch=4, size=6, **fields):
    return {"layers": list(layers), "data": {"task": "random", "batch": batch, "size": size}, **fields}


def get_findings_by_kind(request):
    return {finding.kind: finding for finding in list_findings(run(request))}


def list_candidates(request, kind=None):
    """Return the untried remedies for the finding of this `kind`, or for every finding."""
    diagnoses = [diagnosis for diagnosis in diagnose_step(run(request)) if kind in (None, diagnosis.finding.kind)]
    with ignore_float_errors():
        return [remedy for diagnosis in diagnoses for remedy in diagnosis.propose_remedies()]


CONV = {"type": "conv2d", "filters": 4, "kernel": 3, "padding": 1, "activation": "relu"}
WINDOW = {"type": "conv1d", "filters": 4, "kernel": 2, "padding": "causal", "activation": "tanh"}
HEALTHY = {
    "sigmoid": create_request(create_dense_layer("sigmoid", 3), create_dense_layer("sigmoid", 3), OUT, batch=1),
    "relu, one sample": create_request(
        create_dense_layer("relu", 16), create_dense_layer("relu", 16), SOFTMAX, batch=1, **ENTROPY
    ),
    "deep relu": create_request(*[create_dense_layer("relu", 32)] * 10, OUT, batch=32),
    "deep tanh": create_request(*[create_dense_layer("tanh")] * 10, OUT),
    "batch norm": create_request(*[create_dense_layer("sigmoid"), {"type": "batch_norm"}] * 4, OUT, batch=16),
    "residual": create_request(
        create_dense_layer("linear"), *[{"type": "residual", "layers": [create_dense_layer("tanh")]}] * 8, OUT
    ),
    "zero output weights": create_request(
        create_dense_layer("tanh"), SOFTMAX | {"units": 9, "init": "zeros"}, **ENTROPY
    ),
    "cnn": create_request(
        CONV, {"type": "max_pool", "size": 2}, CONV | {"filters": 8}, {"type": "global_avg_pool"}, OUT
    ),
    "attention": create_request(
        create_recurrent_layer("attention"), {"type": "layer_norm"}, create_dense_layer("relu"), OUT
    ),
    "decoder": create_request(create_recurrent_layer("encoder_decoder", cell="gru"), SOFTMAX, **ENTROPY),
    **{
        f"short {kind}": create_request(create_recurrent_layer(kind, output="last"), OUT, size=8)
        for kind in ("rnn", "gru", "lstm")
    },
    **{
        f"long {kind}, a loss at each step": create_request(create_recurrent_layer(kind), OUT, size=100)
        for kind in ("rnn", "gru", "lstm")
    },
    "open forget gate": create_request(create_recurrent_layer("lstm", output="last", forget_bias=6), OUT, size=40),
    "truncated": create_request(
        create_recurrent_layer("lstm", output="last", truncate=4, bidirectional=True), OUT, size=60
    ),
    "only an early step": create_request(create_recurrent_layer("gru"), OUT, size=60, loss={"only_step": 4}),
    "outside the receptive field": create_request(WINDOW, WINDOW, WINDOW, OUT, size=60, loss={"only_step": 59}),
    "padded": {
        "layers": [create_recurrent_layer("lstm", output="last"), OUT],
        "input": np.random.default_rng(0).normal(size=(2, 60, 3)),
        "lengths": [5, 3],
        "target": np.eye(2),
    },
}


@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_networks_have_no_findings(name):
    for seed in range(20):
        assert not get_findings_by_kind(HEALTHY[name] | {"seed": seed}), seed


GROWING = create_recurrent_layer("rnn", activation="relu", recurrent_init="identity", recurrent_gain=1.2, output="last")
LARGE_INPUT = {"input": [[[300, -200], [100, 400]], [[-500, 200]]], "target": [[1, 0], [0, 1]]}
FAULTY = {
    **{
        f"long {kind}": (
            "vanishing",
            f"{kind}1.{state}.delta",
            create_request(create_recurrent_layer(kind, output="last"), OUT, size=80),
        )
        for kind, state in (("rnn", "h"), ("gru", "h"), ("lstm", "c"))
    },
    "long, with state and frozen weights": (
        "vanishing",
        "r.h.delta",
        create_request(
            create_recurrent_layer("rnn", name="r", output="last", bias=False, initial_state={"h": [0.1] * 8}),
            OUT,
            size=80,
            params={"r.W_h": 0.5 * np.eye(8), "out.b": [1, 2]},
            optimizer={"type": "adam", "frozen": ["r.W_h", "out.*"], "state": {"m": {"r.W_h": np.eye(8)}}},
        ),
    ),
    "long encoder": (
        "vanishing",
        "it.encoder.h.delta",
        create_request(create_recurrent_layer("encoder_decoder", name="it", cell="rnn"), size=80),
    ),
    "deep sigmoid": (
        "vanishing",
        "dense1.z.delta",
        create_request(*[create_dense_layer("sigmoid", 16)] * 9, OUT, batch=16),
    ),
    "deep narrow sigmoid": (
        "vanishing",
        "dense1.z.delta",
        create_request(*[create_dense_layer("sigmoid", 4)] * 9, OUT, batch=1),
    ),
    "small weights": (
        "vanishing",
        "dense1.z.delta",
        create_request(*[create_dense_layer("tanh", gain=0.1)] * 6, OUT, batch=16),
    ),
    "growing state": ("exploding", "rnn1.h.delta", create_request(GROWING, OUT, size=50)),
    "large weights": ("exploding", "dense1.z.delta", create_request(*[create_dense_layer("linear", gain=4)] * 6, OUT)),
    "saturated tanh": ("saturated", "dense1.a.value", create_request(create_dense_layer("tanh", gain=50), OUT)),
    "saturated candidate": ("saturated", "gru1.g.value", create_request(create_recurrent_layer("gru", gain=50), OUT)),
    "large input": (
        "saturated",
        "rnn1.h.value",
        {"layers": [create_recurrent_layer("rnn", output="last"), OUT], **LARGE_INPUT},
    ),
    "confident and wrong": (
        "saturated",
        "dense1.a.value",
        {"layers": [create_dense_layer("sigmoid", 1)], "input": [1], "target": [0], "params": {"dense1.W": [[9]]}},
    ),
    "low biases": (
        "dead",
        "dense1.a.value",
        create_request(create_dense_layer("relu"), OUT, params={"dense1.b": [0, -9] * 4}),
    ),
    "all dead": (
        "dead",
        "conv2d1.a.value",
        create_request(CONV, {"type": "flatten"}, OUT, params={"conv2d1.b": [-50] * 4}),
    ),
    "zero weights": (
        "copies",
        "dense1.W.value",
        create_request(create_dense_layer("sigmoid", init="zeros"), OUT | {"init": "zeros"}),
    ),
    "equal weights": (
        "copies",
        "dense1.W.value",
        create_request(
            create_dense_layer("tanh", 7), OUT, params={"dense1.W": np.full((7, 3), 0.3), "out.W": np.full((2, 7), 0.1)}
        ),
    ),
    "state overflows": ("overflow", "rnn1.z.value", create_request(GROWING | {"recurrent_gain": 1e6}, OUT, size=60)),
    "update overflows": ("overflow", "out.", create_request(OUT, optimizer={"lr": 1e200})),
    "input overflows": ("overflow", "loss.terms.value", {"layers": [OUT], "input": [1e200], "target": [0, 0]}),
}


@pytest.mark.parametrize("name", FAULTY)
def test_each_finding_has_an_address_and_each_candidate_removes_it(name):
    kind, address, request = FAULTY[name]
    for seed in range(5):
        trace = run(request | {"seed": seed})
        (finding,) = (finding for finding in list_findings(trace) if finding.kind == kind)
        assert finding.at.startswith(address)
        assert finding.cell.startswith(finding.at)
        assert get_element_value(trace, finding.cell) is not None
        assert "{" not in str(finding.message)
        assert finding.remedies == []  # none has been tried
        candidates = list_candidates(request | {"seed": seed}, kind)
        assert candidates
        for remedy in candidates:
            after = run(request | {"seed": seed} | remedy.change)
            if kind == "exploding" and "optimizer" in remedy.change:  # clipping bounds the update, not δ
                assert np.nan_to_num(trace.loss_after, nan=np.inf) / 1000 > after.loss_after
            else:
                # A remedy must not replace one gradient finding with the other.
                kinds = {kind, "vanishing", "exploding"} if kind in ("vanishing", "exploding") else {kind}
                assert not kinds & {remaining.kind for remaining in list_findings(after)}, (seed, str(remedy.label))


@pytest.mark.parametrize("scale", [0, 100, 1e200])
def test_remedies_run_on_every_kind_of_layer(scale):
    candidate_count = 0
    for options in list_variants().values():
        request = create_layer_request(**options)
        request["params"] = {name: scale * np.array(value) for name, value in request["params"].items()}
        request["input"] = [
            100 * np.array(sample) if options["layout"] != "tokens" else sample for sample in request["input"]
        ]
        for remedy in list_candidates(request):
            candidate_count += 1
            run(request | remedy.change)
    assert candidate_count


def test_vanishing_reports_its_factor():
    halving = create_recurrent_layer(
        "rnn", activation="linear", recurrent_init="identity", recurrent_gain=0.5, output="last"
    )
    finding = get_findings_by_kind(create_request(halving, size=21))["vanishing"]
    assert finding.amount == pytest.approx(0.5**20)
    assert "9.54e−7 of its value from step 21 to step 1." in str(finding.message)
    bidirectional = create_request(halving | {"bidirectional": True}, size=21, params={"rnn1.forward.W_h": np.eye(8)})
    assert "from step 1 to step 21." in str(get_findings_by_kind(bidirectional)["vanishing"].message)


def test_overflow_follows_time_within_a_layer():
    """z_i comes before z_g in each step, but z_g overflows a step earlier."""
    gates = {f"it.W_x{gate}": [[0]] for gate in "ifog"}
    request = {
        "layers": [{"type": "lstm", "name": "it", "units": 1}],
        "input": [[0], [1e200], [1e300]],
        "target": [[0]] * 3,
        "params": gates | {"it.W_xi": [[1e100]], "it.W_xg": [[1e200]]},
    }
    assert get_findings_by_kind(request)["overflow"].cell == "it.z_g.value[0,1,0]"


def test_overflow_in_the_backward_pass_is_at_the_latest_step():
    layer = {"type": "rnn", "name": "it", "units": 1, "activation": "linear", "output": "last"}
    request = {"layers": [layer], "input": [[0]] * 5, "target": [1], "params": {"it.W_h": [[1e200]]}}
    assert get_findings_by_kind(request)["overflow"].cell == "it.h.delta[0,2,0]"


def test_a_loss_can_overflow_though_its_terms_do_not():
    request = {"layers": [{"type": "activation"}], "input": [[1e308], [1e308]], "target": [[1], [1]]}
    finding = get_findings_by_kind(request | {"loss": {"type": "upstream", "reduction": "sum"}})["overflow"]
    assert finding.at == "loss.terms.value"
    assert "terms sum to" in str(finding.message)


@pytest.mark.parametrize("scale", [1, 1e170])
def test_low_biases_are_detected_at_any_scale(scale):
    params = {
        "dense1.W": np.full((4, 1), scale),
        "dense1.b": scale * np.array([0, -9, 1, -9]),
        "out.W": np.zeros((2, 4)),
    }
    request = {"layers": [create_dense_layer("relu", 4), OUT], "input": [1], "target": [0, 0], "params": params}
    assert get_findings_by_kind(request)["dead"].amount == 0.5


def test_a_remedy_past_the_limits_is_not_offered():
    request = create_request(
        create_recurrent_layer("rnn", units=600, output="last", recurrent_gain=0.1), batch=1, size=10
    )
    assert ["LSTM" in str(remedy.label) for remedy in list_candidates(request, "vanishing")] == [False]


def test_cell_variants_keep_the_data_and_the_other_layers():
    request = create_request(
        create_recurrent_layer("gru", reset="after"),
        create_recurrent_layer("lstm", output="last"),
        OUT,
        params={"out.b": [3, 4]},
    )
    original = run(request)
    for kind, variant in zip(("rnn", "gru", "lstm"), list_cell_variants(original.prepared_step), strict=True):
        trace = run(request | variant.change)
        assert [node.layer.type for node in trace.plan.layers] == [kind, kind, "dense"]
        for address in ("input.a.value", "loss.target.value", "out.W.value", "out.b.value"):
            assert np.array_equal(trace[address], original[address])


def test_a_remedy_label_omits_a_change_that_is_already_made():
    def list_labels(**fields):
        request = create_request(create_recurrent_layer("rnn", output="last", **fields), OUT, size=60)
        return [str(remedy.label) for remedy in list_candidates(request, "vanishing")]

    assert "Make W_h orthogonal" in list_labels(gain=3, recurrent_gain=0.5)[1]
    assert list_labels(gain=3, recurrent_init="orthogonal", recurrent_gain=1.2)[1].startswith(
        "Keep the units unsaturated"
    )


def test_sigmoids_are_named_as_the_cause_only_where_there_are_some():
    assert "passes 9 sigmoids" in str(
        get_findings_by_kind(create_request(*[create_dense_layer("sigmoid")] * 9, OUT))["vanishing"].message
    )
    assert "sigmoid" not in str(
        get_findings_by_kind(create_request(*[create_dense_layer("tanh", gain=0.1)] * 9, OUT))["vanishing"].message
    )
