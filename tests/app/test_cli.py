import io
import json
import locale
import os
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from nablascope.app.cli import main
from support.server import COMMAND, start_server
from support.workloads import LONG_TRAINING, MANY_TENSOR_STEP

STEP = {"layers": [{"type": "dense", "units": 1}], "params": {"dense1.W": [[2]]}, "input": [3], "target": [2]}


@pytest.fixture(autouse=True)
def use_english_locale(monkeypatch):
    monkeypatch.setattr(locale, "getlocale", lambda: ("en_GB", "UTF-8"))


@pytest.mark.parametrize("content", [STEP, {"format": 1, "step": STEP, "view": {}}], ids=["request", "saved page"])
def test_step_prints_the_api_response(client, tmp_path, capsys, content):
    (tmp_path / "network.json").write_text(json.dumps(content))
    main(["step", str(tmp_path / "network.json")])
    assert json.loads(capsys.readouterr().out) == client.post("/api/step", json=STEP).json()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_step_reads_a_file_with_a_byte_order_mark(tmp_path, capsys, encoding):
    (tmp_path / "network.json").write_text(json.dumps(STEP), encoding)
    main(["step", str(tmp_path / "network.json")])
    assert json.loads(capsys.readouterr().out)["loss"] == 8


@pytest.mark.parametrize("language", ["en_GB", "zh_CN"])
def test_help_prints_on_a_cp1252_console(monkeypatch, language):
    monkeypatch.setattr(locale, "getlocale", lambda: (language, "cp1252"))
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    with pytest.raises(SystemExit, match="0"):
        main(["--help"])
    assert b"--no-browser" in console.buffer.getvalue()
    assert language == "zh_CN" or b"\\u" not in console.buffer.getvalue()


def test_step_reads_standard_input(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(STEP).encode())))
    main(["step", "-", "--include", "dense1.W"])
    response = json.loads(capsys.readouterr().out)
    assert (response["loss"], list(response["parameters"])) == (8, ["dense1.W"])


@pytest.mark.parametrize(
    ("content", "pattern"),
    [
        (None, "Cannot read"),
        ("{\n,", "not valid JSON at line 2"),
        (json.dumps(STEP | {"input": [float("nan")]}), "input: .*finite"),
        (json.dumps(STEP | {"labels": {"features": ["\ud800"]}}), "labels/features"),
        pytest.param("[" * 1_000_000, "Cannot read", id="deep nesting"),
        ("[]", "must be an object"),
        ('{"format": 2}', "another version"),
        ('{"layers": [{"type": "dense"}]}', "layers/0/units: .*missing"),
    ],
)
def test_step_reports_invalid_input(tmp_path, content, pattern):
    if content:
        (tmp_path / "network.json").write_text(content)
    with pytest.raises(SystemExit, match=pattern):
        main(["step", str(tmp_path / "network.json")])


@pytest.mark.parametrize(("language", "pattern"), [("en_GB", "Port {} is in use"), ("zh_CN", "端口 {} 已被占用")])
def test_a_port_in_use_is_named(monkeypatch, language, pattern):
    monkeypatch.setattr(locale, "getlocale", lambda: (language, "UTF-8"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        with pytest.raises(SystemExit, match=pattern.format(port)):
            main(["--port", str(port), "--no-browser"])


@pytest.mark.parametrize("option", [["--port", "70000"], ["--workers", "0"]])
def test_a_number_out_of_range_is_refused(capsys, option):
    with pytest.raises(SystemExit):
        main(option)
    assert "expected an integer" in capsys.readouterr().err


def test_the_browser_is_given_the_printed_loopback_address():
    environment = os.environ | {"BROWSER": "echo opened %s", "LC_ALL": "C.UTF-8"}
    with subprocess.Popen([*COMMAND, "--port", "0"], stdout=subprocess.PIPE, text=True, env=environment) as process:
        printed, opened = process.stdout.readline(), process.stdout.readline()
        process.terminate()
    address = opened.split()[1]
    assert address.startswith("http://127.0.0.1:")
    assert address in printed


@pytest.mark.parametrize(
    ("name", "value"),
    [("NABLASCOPE_BATCH_WORKERS", "0"), ("NABLASCOPE_LIMITS_LAYERS", "many"), ("NABLASCOPE_LIMITS_LAYRES", "1")],
)
def test_an_invalid_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(SystemExit, match=name):
        main(["step", "-"])


@pytest.mark.parametrize(("process_count", "signal_number"), [("1", signal.SIGINT), ("2", signal.SIGTERM)])
def test_a_signal_stops_long_operations_cleanly(tmp_path, process_count, signal_number):
    environment = os.environ | {"HOME": str(tmp_path), "TMPDIR": str(tmp_path), "NABLASCOPE_BATCH_WORKERS": "1"}
    with (
        start_server("--workers", process_count, stderr=subprocess.PIPE, cwd=tmp_path, env=environment) as (
            url,
            process,
        ),
        httpx.Client(base_url=url, timeout=60, trust_env=False) as client,
        ThreadPoolExecutor(4) as executor,
    ):
        pending = [executor.submit(client.post, "/api/order", json={"step": MANY_TENSOR_STEP}) for _ in range(4)]
        with client.stream("POST", "/api/train", json=LONG_TRAINING) as response:
            lines = response.raise_for_status().iter_lines()
            for _ in range(50):
                next(lines)
            children = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(signal_number)
            assert not re.search("Traceback|Warning", process.communicate(timeout=60)[1])
        assert process.returncode == 0
        assert 503 in {future.result().status_code for future in pending if not future.exception()}
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, 5)[1])
    assert not list(tmp_path.iterdir())
