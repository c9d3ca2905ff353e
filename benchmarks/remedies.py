"""How well does a remedy's trial predict a longer training run? None of these networks set the trial's thresholds."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from statistics import fmean, median
from typing import Any

from threadpoolctl import threadpool_limits

from nablascope.engine import Step
from nablascope.engine import run as run_step
from nablascope.engine.analysis.findings.diagnose import diagnose_step
from nablascope.engine.execution.prepared_step import ignore_float_errors
from nablascope.engine.request.validation import parse_model
from nablascope.engine.training.run import iterate_training_lines
from nablascope.engine.training.trials.runner import try_remedies

from .support.table import Table, format_milliseconds

type Request = dict[str, Any]

SEEDS, UPDATE_COUNT, FINAL_UPDATE_COUNT = range(20, 22), 500, 100
RELATIVE_TOLERANCE, INITIAL_LOSS_TOLERANCE = 0.1, 0.01
EFFECTS = ("better", "same", "worse")


def create_dense(activation: str, units: int, **fields: object) -> Request:
    """Return a dense layer."""
    return {"type": "dense", "units": units, "activation": activation, **fields}


def create_classifier(layers: list[Request], data: Request, class_count: int, **fields: object) -> Request:
    """Return a request with `layers`, a softmax over `class_count` classes, and cross-entropy."""
    output = create_dense("softmax", class_count, name="out", init=fields.pop("output_init", "xavier"))
    return {"layers": [*layers, output], "data": data, "loss": {"type": "cross_entropy"}, **fields}


def create_recurrent(cell: str, **fields: object) -> Request:
    """Return a recurrent layer that outputs its last state."""
    return {"type": cell, "units": 8, "output": "last", **fields}


def create_regressor(layers: list[Request], data: Request, **fields: object) -> Request:
    """Return a request with `layers`, one linear output, and squared error."""
    return {"layers": [*layers, create_dense("linear", 1)], "data": data, **fields}


SPIRALS = {"task": "spirals", "arms": 3, "batch": 20}
XOR = {"task": "xor", "batch": 12, "noise": 0.15}
REMEMBER = {"task": "remember", "length": 30, "symbols": 3, "batch": 6}
ADDING = {"task": "adding", "length": 26, "batch": 6}
SINE = {"task": "sine", "length": 18}
FIXED_BATCH = {"task": "random", "batch": 10, "features": 5, "size": 24}
ADAM, MOMENTUM = {"type": "adam", "lr": 0.008}, {"lr": 0.05, "momentum": 0.8}
CONVOLUTION = {"type": "conv2d", "filters": 3, "kernel": 3, "activation": "relu"}

NETWORKS: dict[str, Request] = {
    "9 sigmoid": create_classifier([create_dense("sigmoid", 14)] * 9, SPIRALS, 3),
    "8 sigmoid, Adam": create_classifier([create_dense("sigmoid", 9)] * 8, XOR, 2, optimizer=ADAM),
    "7 sigmoid, momentum": create_classifier([create_dense("sigmoid", 5)] * 7, XOR, 2, optimizer=MOMENTUM),
    "10 sigmoid, fixed batch": create_regressor([create_dense("sigmoid", 24)] * 10, FIXED_BATCH),
    "8 tanh, small": create_classifier([create_dense("tanh", 10, gain=0.2)] * 8, SPIRALS, 3),
    "9 tanh, large": create_classifier([create_dense("tanh", 18, gain=6)] * 9, SPIRALS, 3),
    "8 ReLU, small": create_classifier([create_dense("relu", 14, gain=0.25)] * 8, XOR, 2, optimizer=MOMENTUM),
    "7 ReLU, large": create_regressor([create_dense("relu", 14, gain=3)] * 7, FIXED_BATCH),
    "dead ReLUs": create_classifier([create_dense("relu", 12)] * 2, SPIRALS, 3, params={"dense1.b": [-5] * 12}),
    "half dead, Adam": create_classifier(
        [create_dense("relu", 10)], SPIRALS, 3, params={"dense1.b": [0, -7] * 5}, optimizer=ADAM
    ),
    "dead filters": create_classifier(
        [CONVOLUTION, {"type": "flatten"}], FIXED_BATCH | {"size": 5}, 3, params={"conv2d1.b": [-12] * 3}
    ),
    "saturated sigmoid": create_classifier([create_dense("sigmoid", 12, gain=45)] * 2, SPIRALS, 3),
    "saturated tanh": create_classifier([create_dense("tanh", 6, gain=30)], XOR, 2, optimizer=ADAM),
    "copies": create_classifier([create_dense("tanh", 5, init="zeros")], XOR, 2, output_init="zeros"),
    "vanishing RNN": create_classifier([create_recurrent("rnn", recurrent_gain=0.5)], REMEMBER, 3, optimizer=ADAM),
    "vanishing RNN, adding": create_regressor([create_recurrent("rnn", recurrent_gain=0.5)], ADDING),
    "vanishing LSTM": create_regressor([create_recurrent("lstm")], ADDING, optimizer=ADAM),
    "vanishing GRU": create_classifier([create_recurrent("gru")], REMEMBER, 3, optimizer=MOMENTUM),
    "exploding RNN": create_regressor([create_recurrent("rnn", recurrent_gain=3.5)], ADDING),
    "exploding linear RNN": create_regressor(
        [create_recurrent("rnn", activation="linear", recurrent_gain=1.8, output="sequence")], SINE
    ),
    "exploding LSTM": create_regressor([create_recurrent("lstm", recurrent_gain=16)], FIXED_BATCH),
    "exploding GRU": create_regressor([create_recurrent("gru", recurrent_gain=11)], ADDING),
    "overflowing weights": create_regressor(
        [create_dense("relu", 8)] * 2, FIXED_BATCH, params={"dense1.W": [[1e180] * 5] * 8}
    ),
    "overflowing update": create_regressor([create_dense("linear", 6)], FIXED_BATCH, optimizer={"lr": 1e140}),
}


def train_network(request: Request) -> tuple[float, float]:
    """Return the first loss, and the mean of the last FINAL_UPDATE_COUNT losses. An overflow gives ∞."""
    lines = iterate_training_lines(parse_model(Step, request), UPDATE_COUNT)
    losses = [line["loss"] for line in lines if "gradients" in line]
    final_loss = fmean(losses[-FINAL_UPDATE_COUNT:]) if len(losses) == UPDATE_COUNT else math.inf
    return losses[0] if losses else math.inf, final_loss


def classify_effect(before: tuple[float, float], after: tuple[float, float]) -> str:
    """Compare two results of `train_network`, and return one of EFFECTS."""
    tolerance = INITIAL_LOSS_TOLERANCE * min(before[0], after[0])
    if after[1] > (1 + RELATIVE_TOLERANCE) * before[1] + tolerance:
        return "worse"
    is_lower = after[1] < (1 - RELATIVE_TOLERANCE) * before[1] - tolerance
    return "better" if is_lower and after[1] < after[0] else "same"


def evaluate_request(request: Request) -> Iterator[tuple[str, str, str]]:
    """Yield the group, label and long-run effect of each candidate remedy, and of each offered or withheld one."""
    trace = run_step(request)
    before = train_network(request)
    for diagnosis, finding in zip(diagnose_step(trace), try_remedies(trace), strict=True):
        with ignore_float_errors():
            candidates = diagnosis.propose_remedies()
        changes = {str(remedy.label): remedy.change for remedy in (*candidates, *finding.remedies)}
        effects = {label: classify_effect(before, train_network(request | change)) for label, change in changes.items()}
        groups = [("every candidate, untried", remedy.label) for remedy in candidates]
        groups += [(f"offered as {remedy.trial.verdict}", remedy.label) for remedy in finding.remedies]
        groups += [("withheld", remedy.label) for remedy in finding.withheld]
        for group, label in groups:
            yield group, str(label), effects[str(label)]


def run() -> Iterator[Table]:
    counts: Counter[tuple[str, str]] = Counter()
    durations = []
    with threadpool_limits(1):
        for request in NETWORKS.values():
            for seed in SEEDS:
                counts.update((group, effect) for group, _, effect in evaluate_request(request | {"seed": seed}))
            trace, start = run_step(request | {"seed": SEEDS[0]}), time.process_time()
            try_remedies(trace)
            durations.append(time.process_time() - start)
    groups = sorted({group for group, _ in counts})
    rows = [[group, *(counts[group, effect] for effect in EFFECTS)] for group in groups]
    note = (
        f"{len(NETWORKS)} networks, {len(SEEDS)} seeds each. "
        f"Processor time of a request's trials: median {format_milliseconds(median(durations))}, "
        f"longest {format_milliseconds(max(durations))}."
    )
    yield Table(f"Remedies after {UPDATE_COUNT} updates", ["remedies", *EFFECTS], rows, note)
