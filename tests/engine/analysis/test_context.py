"""Every analysis takes its limits and its cancellation from the context of its step."""

from itertools import count

import pytest

from nablascope.engine import RefusalError, run
from nablascope.engine.analysis.explain import explain_element, format_formula
from nablascope.engine.analysis.flow import loss_flow
from nablascope.engine.analysis.jacobian import step_jacobians
from nablascope.engine.analysis.jacobian.state_jacobians import compute_jacobians
from nablascope.engine.analysis.visualization.gradient_contributions import compute_gradient_contributions
from nablascope.engine.analysis.visualization.receptive_field import compute_receptive_field
from nablascope.engine.common.context import ExecutionContext, OperationCancelledError
from nablascope.engine.common.errors import ErrorCode
from nablascope.engine.common.limits import Limits

TIME_STEP_COUNT = 300
REQUEST = {
    "layers": [{"type": "rnn", "units": 2}, {"type": "conv1d", "filters": 1, "kernel": 2}],
    "data": {"task": "random", "batch": 1, "size": TIME_STEP_COUNT},
}
ANALYSES = {
    "flow": lambda trace: loss_flow.compute_gradient_flow(trace.prepared_step, "rnn1.h"),
    "jacobians": lambda trace: compute_jacobians(trace.prepared_step, "rnn1"),
    "contributions": lambda trace: compute_gradient_contributions(trace, "rnn1.W_h", TIME_STEP_COUNT),
    "receptive field": lambda trace: compute_receptive_field(trace.prepared_step, "conv1d1", 0, 5),
    "formulas": lambda trace: [format_formula(trace, array_ref) for array_ref in trace.array_refs.values()],
    "explanations": lambda trace: [explain_element(trace, f"rnn1.h.value[0,{index},0]") for index in range(9)],
}


@pytest.mark.parametrize("name", ANALYSES)
def test_cancellation_interrupts_the_loop_of_an_analysis(name, monkeypatch):
    for module in (loss_flow, step_jacobians):
        monkeypatch.setattr(module, "MAX_CHUNK_ELEMENT_COUNT", 1)
    poll_counter = None
    trace = run(REQUEST, ExecutionContext(is_cancelled=lambda: bool(poll_counter and next(poll_counter) >= 2)))
    assert trace.rules
    poll_counter = count()
    with pytest.raises(OperationCancelledError):
        ANALYSES[name](trace)


@pytest.mark.parametrize(
    ("name", "changes", "limits"),
    [
        ("flow", {}, Limits(multiplications=20_000_000)),
        (
            "contributions",
            {"layers": [{"type": "rnn", "units": 20}], "data": {"task": "random", "batch": 1}},
            Limits(trace_cells=10_000),
        ),
    ],
)
def test_an_analysis_is_refused_by_the_limits_of_its_context(name, changes, limits):
    request = REQUEST | changes
    ANALYSES[name](run(request))
    trace = run(request, ExecutionContext(limits))
    with pytest.raises(RefusalError) as error_info:
        ANALYSES[name](trace)
    assert error_info.value.code == ErrorCode.LIMIT_EXCEEDED
