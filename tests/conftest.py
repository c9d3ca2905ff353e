import httpx
import pytest

from support.server import start_server


@pytest.fixture(scope="session")
def server():
    """The base URL of a live server on a free loopback port."""
    with start_server() as (url, _):
        yield url


@pytest.fixture
def client(server):
    with httpx.Client(base_url=server, timeout=60, trust_env=False) as client:
        yield client
