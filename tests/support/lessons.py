"""Helpers that check a lesson's claims against the engine."""

import re
from decimal import Decimal
from functools import cached_property

import numpy as np

from nablascope.engine import run
from nablascope.engine.analysis.explain import explain_element
from nablascope.engine.request.schema import Step
from nablascope.engine.request.validation import parse_model
from nablascope.engine.training.run import iterate_training_lines

norm = np.linalg.norm

_NUMBER_PATTERN = re.compile(r"−?\d+(?:\.\d+)?e−?\d+|−?\d+\.\d+|−?\d\d+")


def extract_numbers(text):
    """Return every number in `text`, except one-digit integers."""
    return [Decimal(number.replace("−", "-")) for number in _NUMBER_PATTERN.findall(text)]


def get_text(case):
    return case.text if isinstance(case.text, str) else " ".join(case.text)


class LessonCase:
    """A lesson, or one of its changes. `case["out.W.grad"]` is an array of its trace."""

    def __init__(self, source):
        self.request, self.view, self.text = source.step, source.view, get_text(source)
        self.unchecked_numbers = extract_numbers(self.text)

    @cached_property
    def trace(self):
        return run(self.request)

    def __getitem__(self, address):
        return self.trace[address]

    @cached_property
    def explanation(self):
        """The explanation of the element that the view selects."""
        return explain_element(self.trace, self.view["cell"])

    @property
    def term_values(self):
        return [term.value for term in self.explanation.terms]

    def assert_quoted_numbers(self, *values):
        """Assert that the text's numbers are `values`, in order, each rounded to the digits shown."""
        assert len(values) == len(self.unchecked_numbers), f"{values} in: {self.text}"
        for number, value in zip(self.unchecked_numbers, values, strict=True):
            # An integer's trailing zeros may be due to rounding, but it has at least two significant digits.
            exponent = min(
                number.normalize().as_tuple().exponent, max(number.adjusted() - 1, number.as_tuple().exponent)
            )
            assert abs(float(number) - value) <= 0.5001 * 10.0**exponent, f"{value} is not {number} in: {self.text}"
        self.unchecked_numbers = []

    def assert_for_most_seeds(self, claim, evaluate=run, seed_count=10):
        """Assert `claim(evaluate(request))` for the lesson's seed, and for 80% of `seed_count` seeds."""
        lesson_seed = self.request.get("seed", 0)
        results = {
            seed: bool(claim(evaluate(self.request | {"seed": seed}))) for seed in {lesson_seed, *range(seed_count)}
        }
        assert results[lesson_seed], self.text
        assert sum(results[seed] for seed in range(seed_count)) >= 0.8 * seed_count, f"{results}: {self.text}"

    def assert_training_for_most_seeds(self, claim, seed_count=5):
        """Assert the same of `claim(loss, accuracy)`, each averaged over the last 10% of the view's training run."""
        step_count = self.view["train"]["steps"]

        def compute_final_metrics(request):
            lines = list(iterate_training_lines(parse_model(Step, request), step_count))[-step_count // 10 - 1 : -1]
            return np.mean([(line["loss"], line["accuracy"]) for line in lines], axis=0)

        self.assert_for_most_seeds(lambda means: claim(*means), compute_final_metrics, seed_count)


def compute_delta_ratio(trace, tensor):
    """Return ‖δ‖ of `tensor` at the first time step, divided by that at the last."""
    delta = trace[f"{tensor}.delta"][0]
    return norm(delta[0]) / norm(delta[-1])


def is_close(actual, expected):
    return np.allclose(actual, expected, rtol=1e-9, atol=1e-12)


def compute_early_loss(request):
    """Return the mean loss over the first 40 updates of `request`."""
    return np.mean(
        [line["loss"] for line in iterate_training_lines(parse_model(Step, request), 40) if "gradients" in line]
    )
