"""The service as a transport other than HTTP uses it."""

import subprocess
import sys

import pytest

from nablascope.app.service.include import select_tensor_names
from nablascope.app.service.operations import OPERATIONS
from nablascope.app.service.train import resume_training
from nablascope.engine import ExecutionContext, Limits, OperationCancelledError, RefusalError

# z = 2·3 = 6, so the loss is (6 − 2)² / 2.
STEP = {"layers": [{"type": "dense", "units": 1}], "params": {"dense1.W": [[2]]}, "input": [3], "target": [2]}
TWO_LAYER_STEP = {"layers": [{"type": "lstm", "units": 1}] * 2, "data": {"task": "sine"}}
REQUIRED_FIELDS = {
    "cell": "lstm1.h.value[0,0,0]",
    "mine": {"lstm1.b_i.grad": [0]},
    "tensor": "lstm1.h",
    "layer": "lstm1",
    "parameter": "lstm1.W_hf",
    "array": "lstm1.h.value",
    "arrays": {"weight": [[1]]},
}


def call_operation(name, body, options=None, **context_fields):
    operation = OPERATIONS[name]
    return operation.function(operation.parse_request(body, options), ExecutionContext(**context_fields))


def test_the_service_runs_without_a_web_framework_or_optional_compiled_packages():
    blocked = ["fastapi", "starlette", "anyio", "pebble", "orjson", "PIL", "safetensors", "ml_dtypes", "threadpoolctl"]
    code = f"""
import sys
sys.modules.update(dict.fromkeys({blocked}))
from nablascope.app.service.operations import OPERATIONS
from nablascope.engine import ExecutionContext
print(OPERATIONS["step"].function(OPERATIONS["step"].parse_request({STEP}), ExecutionContext()).loss)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "8.0\n"


@pytest.mark.parametrize(
    "name", [name for name, each in OPERATIONS.items() if "step" in each.request_model.model_fields]
)
def test_every_operation_on_a_step_applies_the_callers_limits(name):
    operation = OPERATIONS[name]
    fields = {key: value for key, value in REQUIRED_FIELDS.items() if key in operation.request_model.model_fields}
    body = TWO_LAYER_STEP if operation.body_field else {"step": TWO_LAYER_STEP, **fields}
    with pytest.raises(RefusalError) as error:
        call_operation(name, body, limits=Limits(layers=1))
    assert error.value.code == "limit_exceeded"


def test_a_caller_can_cancel():
    with pytest.raises(OperationCancelledError):
        call_operation("step", STEP, is_cancelled=lambda: True)


def test_training_resumes_from_its_state():
    chunk = call_operation("train", {"step": STEP | {"optimizer": {"lr": 0.05}}, "steps": 3})
    lines = chunk.lines
    while chunk.state:
        chunk = resume_training(chunk.state, ExecutionContext())
        lines += chunk.lines
    # Each update multiplies the residual by 1 − 0.05·(3² + 1) = ½.
    assert [line["loss"] for line in lines[:-1]] == pytest.approx([8, 2, 0.5])


def test_include_accepts_many_exact_or_repeated_patterns_and_bounds_distinct_wildcards():
    names = dict.fromkeys(f"layer{index}.a" for index in range(20_000))
    assert select_tensor_names(names, "*," * 2000) == list(names)
    assert select_tensor_names(names, ", ".join(reversed(list(names)[:300]))) == list(names)[:300]
    with pytest.raises(RefusalError) as error:
        select_tensor_names(names, ",".join(f"*{index}*" for index in range(600)))
    assert (error.value.code, error.value.path) == ("limit_exceeded", ("include",))
