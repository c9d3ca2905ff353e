"""The plan cache: correct reuse, immutability, limits and its memory bound."""

import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest

from nablascope.engine import ErrorCode, ExecutionContext, Limits, RefusalError, run
from nablascope.engine.check import check
from nablascope.engine.common.cache import SizeBoundedCache

LSTM = {"type": "lstm", "units": 1}
DATA = {"input": [[[1.0], [2.0]]], "target": [[[0.0], [0.0]]]}


def test_only_the_same_layers_loss_and_shapes_share_a_plan():
    def create_request(activation="tanh", **fields):
        inner = {"type": "dense", "units": 1, "activation": activation}
        return {"layers": [{"type": "residual", "layers": [inner]}], **DATA, **fields}

    first = run(create_request())
    assert run(create_request(seed=1, input=[[[3.0], [4.0]]])).plan is first.plan
    for other in (create_request("relu"), create_request(loss={"reduction": "sum"}), create_request(lengths=[1])):
        assert run(other).loss != first.loss


def test_an_initial_state_that_its_owner_changes_is_read_again():
    state = np.zeros((1, 1))
    request = {"layers": [{"type": "rnn", "units": 1, "initial_state": {"h": state}}], **DATA}
    run(request)
    state += 0.5
    assert run(request)["rnn1.h0.value"] == 0.5


def test_a_check_of_a_padded_batch_changes_no_later_request():
    unpadded = {"layers": [{"type": "rnn", "units": 1}], "input": [[[1], [2]], [[3], [4]]], "target": [[[0], [0]]] * 2}
    expected_loss = run(unpadded).loss
    check(run(unpadded | {"lengths": [2, 1]}), {"rnn1.W_h.grad": [[123.456]]})
    assert run(unpadded).loss == expected_loss


def test_a_cached_plan_is_checked_against_each_contexts_limits():
    context = ExecutionContext()
    request = {"layers": [{"type": "residual", "layers": [{"type": "conv1d", "filters": 1, "kernel": 1}]}], **DATA}
    plan = run(request, context).plan
    for name in ("nesting", "layers", "parameters", "time_steps", "trace_cells", "working_cells", "multiplications"):
        with pytest.raises(RefusalError) as error:
            run(request, replace(context, limits=Limits(**{name: 0})))
        assert error.value.code == ErrorCode.LIMIT_EXCEEDED
    assert run(request, replace(context, limits=Limits(layers=2))).plan is plan
    assert run(request, ExecutionContext()).plan is not plan


def test_a_cached_plan_is_immutable():
    layers = [{"type": "conv1d", "filters": 1, "kernel": 1}, {"type": "residual", "layers": [LSTM]}]
    trace = run({"layers": layers, **DATA})
    plan, node = trace.plan, trace.plan.nodes["lstm1"]
    components = (*plan.layers[0].components, *node.components)
    for frozen in (plan, trace.prepared_step.objective, node, node.a, *components):
        with pytest.raises(FrozenInstanceError):
            frozen.name = "other"
    for container in (plan.tensors, plan.parameters, plan.nodes, plan.layers, plan.layers[1].branches[0], node.tensors):
        with pytest.raises(TypeError):
            container[0] = None


def create_variant(index, layer_type="lstm"):
    return {"layers": [{"type": layer_type, "units": 1, "gain": 1 + index / 100}] * 10, **DATA}


@pytest.mark.parametrize("layer_type", ["dense", "lstm"])
def test_retained_memory_stays_within_the_bound(layer_type):
    context = ExecutionContext(plan_cache=SizeBoundedCache(600_000))
    run(create_variant(0, layer_type))
    tracemalloc.start()
    try:
        for index in range(30):
            run(create_variant(index, layer_type), context)
        gc.collect()
        retained_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 60_000 < retained_bytes < 600_000


def test_the_least_recently_used_value_is_evicted():
    cache = SizeBoundedCache(10)
    cache.add_value("a", 1, 4)
    cache.add_value("b", 2, 4)
    cache.get_value("a")
    cache.add_value("c", 3, 4)
    cache.add_value("oversized", 4, 11)
    assert [cache.get_value(key) for key in ("a", "b", "c", "oversized")] == [1, None, 3, None]


def test_threads_share_a_cache():
    context = ExecutionContext(plan_cache=SizeBoundedCache(600_000))
    requests = [create_variant(index % 4) for index in range(24)]
    with ThreadPoolExecutor(4) as executor:
        losses = list(executor.map(lambda request: run(request, context).loss, requests))
    assert losses == [run(request, ExecutionContext()).loss for request in requests]
    assert 0 < context.plan_cache.total_bytes <= 600_000
