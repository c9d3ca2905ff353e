"""A live server for a benchmark."""

import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path

import httpx
import orjson

SERVER_ARGUMENTS = ("nablascope.app", "--port", "0", "--no-browser")


@contextmanager
def start_server(module: tuple[str, ...] = SERVER_ARGUMENTS) -> Iterator[str]:
    """Run a module that listens on a loopback port and prints its URL. Yield the URL once the server is ready."""
    command, root = [sys.executable, "-m", *module], Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, encoding="utf-8") as server:
        try:
            (host,) = re.findall(r"http://([^/]+)/", server.stdout.readline())
            # The standard client, since creating an httpx client would count towards the startup time.
            with closing(HTTPConnection(host, timeout=60)) as connection:
                connection.request("GET", "/healthz")
                assert connection.getresponse().status == HTTPStatus.OK
            if module == SERVER_ARGUMENTS:
                with closing(HTTPConnection(host, timeout=60)) as connection:
                    connection.request("POST", "/api/read", b"1")  # waits for a worker
                    assert connection.getresponse().status == HTTPStatus.OK
            yield f"http://{host}"
        finally:
            server.terminate()


def serialize_json(request: object) -> bytes:
    return orjson.dumps(request, option=orjson.OPT_SERIALIZE_NUMPY)


def post_json(client: httpx.Client, path: str, body: bytes) -> bytes:
    return client.post(path, content=body, headers={"Content-Type": "application/json"}).raise_for_status().content
