"""Train with each candidate remedy and without it, and offer only those that pass. The result is deterministic."""

from dataclasses import replace
from functools import cached_property

from ...analysis.checks import get_work_limit
from ...analysis.findings.base import Finding
from ...analysis.findings.diagnose import diagnose_step, list_findings
from ...analysis.remedies.base import Remedy
from ...analysis.remedies.candidates import propose_clipping
from ...analysis.remedies.trial_results import OfferedRemedy, Trial, WithheldRemedy
from ...common.errors import RefusalError
from ...common.messages import create_message
from ...execution.prepared_step import PreparedStep, ignore_float_errors
from ...execution.trace import Trace
from ...request.schema import Step
from ...request.validation import parse_model
from ..limits import estimate_update_cost
from .measurement import measure_network
from .verdict import Outcome, judge_remedy

MAX_UPDATE_COUNT, MIN_UPDATE_COUNT = 200, 50

_TOO_LARGE_MESSAGE = create_message(
    "The network is too large for a trial of {count} updates. Use a smaller batch, or fewer steps or units.",
    count=MIN_UPDATE_COUNT,
)


def try_remedies(trace: Trace) -> list[Finding]:
    """Return the findings of `trace`, each with its offered and its withheld remedies."""
    diagnoses = diagnose_step(trace)
    with ignore_float_errors():
        candidates = [[_Candidate(trace, each) for each in propose()] for _, propose in diagnoses]
        runner = _TrialRunner(trace, [each for group in candidates for each in group])
        results = []
        for (finding, _), group in zip(diagnoses, candidates, strict=True):
            tried = [runner.try_candidate(finding, candidate) for candidate in group]
            offered = [each for each in tried if isinstance(each, OfferedRemedy)]
            offered.sort(key=lambda each: (each.trial.verdict != "helpful", each.trial.after.final_loss))
            withheld = [each for each in tried if isinstance(each, WithheldRemedy)]
            results.append(replace(finding, remedies=offered, withheld=withheld))
    return results


class _Candidate:
    """An untried `remedy`, applied to the request of `trace`."""

    def __init__(self, trace: Trace, remedy: Remedy) -> None:
        self.remedy, self._original = remedy, trace.prepared_step

    @cached_property
    def prepared_step(self) -> PreparedStep:
        """Raises RefusalError if the changed request is invalid or exceeds a limit."""
        request = parse_model(Step, dict(self._original.request) | self.remedy.change)
        return PreparedStep(request, context=self._original.context)

    @cached_property
    def update_cost(self) -> int:
        """0 if the changed request is refused."""
        try:
            return estimate_update_cost(self.prepared_step.plan)
        except RefusalError:
            return 0


class _TrialRunner:
    """Divides the work limit among the unchanged network and the candidates, which all get `update_count` updates."""

    def __init__(self, trace: Trace, candidates: list[_Candidate]) -> None:
        self.trace, self.request = trace, trace.prepared_step.request
        self.within_budget: set[_Candidate] = set()
        budget, total_cost = get_work_limit(trace.context.limits), estimate_update_cost(trace.plan)
        for candidate in sorted(candidates, key=lambda each: each.update_cost):
            if (total_cost + candidate.update_cost) * MIN_UPDATE_COUNT <= budget:
                total_cost += candidate.update_cost
                self.within_budget.add(candidate)
        self.update_count = min(MAX_UPDATE_COUNT, budget // total_cost)
        self.remaining_cost = budget - total_cost * self.update_count

    @cached_property
    def baseline(self) -> Outcome:
        """The outcome of the unchanged network."""
        return self._measure_outcome(self.trace)

    def try_candidate(self, finding: Finding, candidate: _Candidate) -> OfferedRemedy | WithheldRemedy:
        """Run the trial of `candidate`. If it fails, run one more with gradient clipping added, budget permitting."""
        label, change = candidate.remedy.label, candidate.remedy.change
        if candidate not in self.within_budget:
            return WithheldRemedy(label, _TOO_LARGE_MESSAGE)
        try:
            trace = Trace(candidate.prepared_step)
            result = self._run_trial(finding, candidate.remedy, trace)
            # A restored gradient is often too large for the learning rate that suited the faulty network.
            retry_cost = candidate.update_cost * self.update_count
            can_retry = isinstance(result, WithheldRemedy) and retry_cost <= self.remaining_cost
            if can_retry and (clipping_remedies := propose_clipping(trace)):
                self.remaining_cost -= retry_cost
                combined_label = create_message("{remedy}, and clip the gradient", remedy=label)
                combined = Remedy(combined_label, change | clipping_remedies[0].change)
                retried = self._run_trial(finding, combined, Trace(_Candidate(self.trace, combined).prepared_step))
                if isinstance(retried, OfferedRemedy):
                    return retried
        except RefusalError as error:
            return WithheldRemedy(label, error.message)
        return result

    def _run_trial(self, finding: Finding, remedy: Remedy, trace: Trace) -> OfferedRemedy | WithheldRemedy:
        before, after = self.baseline, self._measure_outcome(trace)
        verdict, summary = judge_remedy(finding, before, after, is_loss_bounded=self.request.loss.type != "upstream")
        summary = summary.with_values(count=self.update_count)
        trial = Trial(verdict, summary, self.update_count, before.measurement, after.measurement)
        if verdict in ("helpful", "neutral"):
            return OfferedRemedy(remedy.label, remedy.change, trial)
        return WithheldRemedy(remedy.label, summary, trial)

    def _measure_outcome(self, trace: Trace) -> Outcome:
        return Outcome(measure_network(trace, self.request, self.update_count), list_findings(trace))
