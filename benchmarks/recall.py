"""Accuracy at recalling a token from 30 time steps earlier, for a vanilla RNN and LSTMs with three forget biases."""

import time
from collections.abc import Iterator
from statistics import fmean, median

from threadpoolctl import threadpool_limits

from nablascope.engine import Step
from nablascope.engine.request.validation import parse_model
from nablascope.engine.training.run import iterate_training_lines

from .support.table import Table

SEEDS, SHORT_STEP_COUNT, LONG_STEP_COUNT = range(10), 400, 2000
WINDOW_SIZE, ACCURACY_THRESHOLD = 50, 0.95

CELLS: dict[str, dict[str, object]] = {
    "RNN": {"type": "rnn"},
    **{f"LSTM, forget bias {bias}": {"type": "lstm", "forget_bias": bias} for bias in (0, 1, 3)},
}


def compute_accuracies(cell: dict[str, object], seed: int) -> list[float]:
    request = {
        "layers": [cell | {"units": 16, "output": "last"}, {"type": "dense", "units": 4, "activation": "softmax"}],
        "data": {"task": "remember", "length": 31, "batch": 16},
        "loss": {"type": "cross_entropy"},
        "optimizer": {"type": "adam", "lr": 0.01, "clip_norm": 1},
        "seed": seed,
    }
    return [
        line["accuracy"]
        for line in iterate_training_lines(parse_model(Step, request), LONG_STEP_COUNT)
        if "accuracy" in line
    ]


def run() -> Iterator[Table]:
    rows = []
    for name, cell in CELLS.items():
        start = time.process_time()
        with threadpool_limits(1):
            runs = [compute_accuracies(cell, seed) for seed in SEEDS]
        row = [name]
        for steps in (SHORT_STEP_COUNT, LONG_STEP_COUNT):
            final_accuracies = [fmean(each[steps - WINDOW_SIZE : steps]) for each in runs]
            row += [
                f"{sum(accuracy >= ACCURACY_THRESHOLD for accuracy in final_accuracies)} of {len(SEEDS)}",
                f"{median(final_accuracies):.0%}",
            ]
        rows.append([*row, f"{(time.process_time() - start) / len(SEEDS):.1f} s"])
    columns = [
        f"{what}, {steps} steps"
        for steps in (SHORT_STEP_COUNT, LONG_STEP_COUNT)
        for what in ("learned", "median accuracy")
    ]
    note = (
        f"Learned: accuracy ≥ {ACCURACY_THRESHOLD:.0%} over the last {WINDOW_SIZE} batches, all unseen. Chance is 25%."
    )
    yield Table("Recall from 30 steps back", ["cell", *columns, f"processor time, {LONG_STEP_COUNT} steps"], rows, note)
