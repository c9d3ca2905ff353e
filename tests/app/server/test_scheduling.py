"""Which pool runs a request, and what happens when a client disconnects or a worker dies."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from select import select

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose

from nablascope import engine
from nablascope.app.server.jobs import Job, PoolName, run_job
from nablascope.app.server.limits import ServerLimits
from nablascope.app.server.scheduler import MAX_INTERACTIVE_BODY_BYTES
from nablascope.app.service.lessons import load_lessons
from support.server import start_configured_server, wait_until
from support.workloads import LARGE_RESPONSE_STEP, LONG_TRAINING, MANY_TENSOR_STEP, SMALL_STEP

QUEUE_LENGTH = 3
SATURATED_STEP = SMALL_STEP | {
    "layers": [{"type": "dense", "units": 1, "activation": "sigmoid"}],
    "params": {"dense1.W": [[9]]},
}


@pytest.fixture(scope="module")
def small_server():
    """A client and the process of a server with one worker in each pool."""
    settings = {"interactive_workers": 1, "batch_workers": 1, "training_workers": 1, "queue_length": QUEUE_LENGTH}
    with start_configured_server(**settings) as (client, process):
        client.post("/api/step", json=SMALL_STEP).raise_for_status()
        yield client, process


def get_pool_name(operation_name, body, **options):
    job = Job(operation_name, options, "en", "json", ServerLimits())
    result = run_job(job, json.dumps(body).encode(), PoolName.INTERACTIVE)
    return result if isinstance(result, PoolName) else (PoolName.INTERACTIVE, result.status)


def send_request(client, path, body):
    """Return a connection that has sent a request and read nothing."""
    connection = HTTPConnection(client.base_url.host, client.base_url.port, timeout=60)
    connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
    return closing(connection)


def get_cpu_times(server):
    times = {}
    for process in server.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            times[process] = process.cpu_times().user
    return times


def wait_for_busy_worker(server):
    """Return the first worker to use more CPU time than an estimate takes."""
    initial_times, busy = get_cpu_times(server), []

    def find_busy_worker():
        busy.extend(key for key, value in get_cpu_times(server).items() if value > initial_times.get(key, 0) + 0.6)
        return busy

    assert wait_until(find_busy_worker)
    return busy[0]


@pytest.mark.parametrize(
    ("operation_name", "body", "options", "expected"),
    [
        ("step", SMALL_STEP, {}, (PoolName.INTERACTIVE, 200)),
        ("step", SATURATED_STEP, {"remedies": False}, (PoolName.INTERACTIVE, 200)),
        ("step", SATURATED_STEP, {}, PoolName.BATCH),
        ("remedies", {"step": SATURATED_STEP}, {}, PoolName.BATCH),
        ("step", LARGE_RESPONSE_STEP, {"remedies": False}, PoolName.BATCH),
        ("step", MANY_TENSOR_STEP, {"include": "*," * 2000}, PoolName.BATCH),
        ("order", {"step": MANY_TENSOR_STEP}, {}, PoolName.BATCH),
        (
            "match",
            {"step": MANY_TENSOR_STEP, "arrays": {f"w{index}": [0] for index in range(5000)}},
            {},
            PoolName.BATCH,
        ),
        ("train", LONG_TRAINING, {}, PoolName.TRAINING),
        ("train", {"step": LARGE_RESPONSE_STEP}, {}, PoolName.BATCH),
        ("step", SMALL_STEP | {"layers": [{"type": "dense", "units": 2000}] * 2}, {}, (PoolName.INTERACTIVE, 422)),
    ],
)
def test_the_estimate_selects_the_pool(operation_name, body, options, expected):
    assert get_pool_name(operation_name, body, **options) == expected


def test_every_lesson_is_interactive():
    pool_names = {get_pool_name("step", lesson.step, remedies=False) for lesson in load_lessons("en")}
    assert pool_names == {(PoolName.INTERACTIVE, 200)}


def test_the_batch_pool_returns_the_engines_numbers(client):
    response = client.post("/api/step?include=dense1.b&remedies=false", json=LARGE_RESPONSE_STEP)
    expected = engine.run(LARGE_RESPONSE_STEP)["dense1.b.grad"]
    assert_allclose(response.json()["parameters"]["dense1.b"]["grad"], expected, atol=1e-15)


def test_a_full_batch_queue_delays_no_other_request_and_is_dropped_on_disconnect(small_server):
    client, server = small_server
    with ExitStack() as stack:
        running = stack.enter_context(send_request(client, "/api/order", {"step": MANY_TENSOR_STEP}))
        worker = wait_for_busy_worker(server)
        for _ in range(QUEUE_LENGTH):
            stack.enter_context(send_request(client, "/api/order", {"step": MANY_TENSOR_STEP}))
            assert client.post("/api/step", json=SMALL_STEP).status_code == 200
        rejected = client.post("/api/step", json=LARGE_RESPONSE_STEP)
        assert (rejected.status_code, rejected.headers["retry-after"]) == (503, "2")
        assert rejected.json()["detail"][0]["code"] == "server_busy"
        over_limit = client.post("/api/step", json=SMALL_STEP | {"layers": [{"type": "dense", "units": 2000}] * 2})
        assert over_limit.json()["detail"][0]["code"] == "limit_exceeded"
        assert client.post("/api/train", json={"step": SMALL_STEP, "steps": 3}).status_code == 200
        assert not select([running.sock], [], [], 0)[0]
    assert wait_until(lambda: not worker.is_running())
    assert client.post("/api/remedies", json={"step": SMALL_STEP}).json() == []


def test_training_runs_share_one_worker_and_stop_on_disconnect(small_server):
    client, server = small_server
    with ExitStack() as stack:
        streams = [
            stack.enter_context(client.stream("POST", "/api/train", json=LONG_TRAINING)).iter_lines() for _ in range(3)
        ]
        for step_index in range(30):
            assert [json.loads(next(stream))["step"] for stream in streams] == [step_index] * 3
        assert client.post("/api/step", json=SMALL_STEP).status_code == 200

    def is_idle():
        initial_times = get_cpu_times(server)
        time.sleep(0.3)
        return all(value - initial_times.get(key, 0) < 0.02 for key, value in get_cpu_times(server).items())

    assert any(is_idle() for _ in range(10))


def test_a_dead_worker_fails_only_its_own_request(small_server):
    client, server = small_server
    with ThreadPoolExecutor() as executor:
        pending = executor.submit(client.post, "/api/order", json={"step": MANY_TENSOR_STEP})
        wait_for_busy_worker(server).kill()
        assert pending.result().status_code == 503
    assert client.post("/api/remedies", json={"step": SMALL_STEP}).status_code == 200


def test_idle_workers_that_die_are_replaced(small_server):
    client, server = small_server
    workers = [worker for child in server.children() for worker in child.children()]
    assert workers
    for worker in workers:
        worker.kill()
    assert wait_until(lambda: client.post("/api/step", json=SMALL_STEP).status_code == 200)


@pytest.mark.parametrize("has_length", [True, False], ids=["with a length", "chunked"])
@pytest.mark.parametrize(
    ("size", "status"), [(MAX_INTERACTIVE_BODY_BYTES * 2, 200), (ServerLimits.body_bytes + 1, 413)]
)
def test_a_large_body_runs_up_to_the_limit(client, has_length, size, status):
    body = json.dumps(SMALL_STEP).encode().rjust(size)
    headers = {"Content-Type": "application/json"}
    response = client.post("/api/step", content=body if has_length else iter([body]), headers=headers)
    assert response.status_code == status
    assert ("loss" if status == 200 else "detail") in response.json()


def test_the_largest_common_networks_run(client):
    pool, flatten = {"type": "max_pool", "size": 2}, {"type": "flatten"}
    convolutions = [{"type": "conv2d", "filters": 6, "kernel": 5}, pool, {"type": "conv2d", "filters": 16, "kernel": 5}]
    lenet = [*convolutions, pool, flatten, *({"type": "dense", "units": units} for units in (120, 84, 10))]
    for layers, input_shape, target_shape in (
        ([{"type": "lstm", "units": 128}], (1, 500, 128), (1, 500, 128)),
        (lenet, (32, 1, 32, 32), (32, 10)),
        ([{"type": "dense", "units": 64, "activation": "tanh"}] * 100, (32, 64), (32, 64)),
    ):
        step = {"layers": layers, "input": np.ones(input_shape).tolist(), "target": np.ones(target_shape).tolist()}
        assert client.post("/api/step?encoding=base64&remedies=false", json=step).json()["loss"] > 0
