"""The findings of a step: at most one of each kind, at the array where it is most severe."""

from ...execution.prepared_step import ignore_float_errors
from ...execution.trace import Trace
from .base import Diagnosis, Finding
from .gradient import diagnose_layer_gradients, diagnose_time_gradients
from .overflow import diagnose_overflow
from .units import diagnose_dead_units, diagnose_duplicate_units, diagnose_saturation


def list_findings(trace: Trace) -> list[Finding]:
    """Return the findings of `trace` without remedies. `try_remedies` returns them with remedies."""
    return [diagnosis.finding for diagnosis in diagnose_step(trace)]


def diagnose_step(trace: Trace) -> list[Diagnosis]:
    """Return each finding of `trace` with the function that proposes its candidate remedies."""
    with ignore_float_errors():
        overflow_diagnosis = diagnose_overflow(trace)
        # An overflow invalidates the other checks, unless it is in the update, which none of them reads.
        if overflow_diagnosis and not overflow_diagnosis.finding.at.endswith(".updated"):
            return [overflow_diagnosis]
        time_diagnoses = diagnose_time_gradients(trace)
        layer_diagnoses = diagnose_layer_gradients(trace, {diagnosis.finding.kind for diagnosis in time_diagnoses})
        unit_diagnoses = diagnose_saturation(trace), diagnose_dead_units(trace), diagnose_duplicate_units(trace)
    return list(filter(None, (overflow_diagnosis, *time_diagnoses, *layer_diagnoses, *unit_diagnoses)))
