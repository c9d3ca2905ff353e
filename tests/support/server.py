"""A live server, started with the `nablascope` command."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
import psutil

COMMAND = (sys.executable, "-m", "nablascope.app")


@contextmanager
def start_server(*options, command=COMMAND, **process_options):
    """Yield the base URL, without a trailing slash, and the process."""
    arguments = [*command, "--port", "0", "--no-browser", *options]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, encoding="utf-8", **process_options) as process:
        try:
            match = re.search(r"http://[^/]+", process.stdout.readline())
            assert match, "The server did not start."
            httpx.get(f"{match[0]}/healthz", timeout=60, trust_env=False).raise_for_status()
            yield match[0], process
        finally:
            process.terminate()


@contextmanager
def start_configured_server(**settings):
    """Yield a client and the psutil process of a server that reads `settings` from its environment."""
    environment = os.environ | {f"NABLASCOPE_{name.upper()}": str(value) for name, value in settings.items()}
    with (
        start_server(env=environment) as (url, process),
        httpx.Client(base_url=url, timeout=60, trust_env=False) as client,
    ):
        yield client, psutil.Process(process.pid)


def wait_until(condition):
    """Poll `condition` for 30 seconds, and return whether it became true."""
    for _ in range(600):
        if condition():
            return True
        time.sleep(0.05)
    return False
