"""Generated requests, valid and not, for every operation in the OpenAPI document."""

import subprocess
import sys

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_no_request_gives_a_500_or_a_response_that_violates_its_schema(server, tmp_path):
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server}/openapi.json", "--url", server]
    options = ["--checks", CHECKS, "--phases", "examples,fuzzing", "--max-examples", "10", "--seed", "1", "--no-shrink"]
    output_options = ["--suppress-health-check", "all", "--warnings", "off", "--no-color"]
    run = subprocess.run([*command, *options, *output_options], cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert run.returncode == 0, run.stdout + run.stderr
