"""Under a sub-path of real nginx, configured as the manual says."""

import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urljoin

import httpx
import pytest

from support.server import wait_until

NGINX = shutil.which("nginx")
MANUAL = Path(__file__).parents[3] / "docs/guide/deploying.md"
BASE = "http://localhost/tools/nablascope/"

pytestmark = pytest.mark.skipif(not NGINX, reason="nginx is not installed")


@pytest.fixture(scope="module")
def proxy_client(server, tmp_path_factory):
    directory = tmp_path_factory.mktemp("nginx")
    (location,) = re.findall(r"```nginx\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
    location = location.replace("http://127.0.0.1:8000", server)
    paths = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (directory / "nginx.conf").write_text(
        "daemon off; master_process off; pid pid; events {}"
        f"http {{ access_log off; {paths} server {{ listen unix:{directory}/socket; {location} }} }}"
    )
    transport = httpx.HTTPTransport(uds=f"{directory}/socket")
    command = [NGINX, "-p", directory, "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen(command) as nginx, httpx.Client(base_url=BASE, transport=transport, timeout=60) as client:
        wait_until((directory / "pid").exists)
        yield client
        nginx.terminate()


@pytest.mark.parametrize("page", ["", "docs"])
def test_every_resource_of_a_page_is_under_the_sub_path(proxy_client, page):
    links = re.findall(r'<(?:script|link|img)\b[^>]*\b(?:src|href)="(?!data:)([^"]+)"', proxy_client.get(page).text)
    assert links
    for link in links:
        address = urljoin(BASE + page, link)
        assert address.startswith(BASE)
        assert proxy_client.get(address).status_code == 200


def test_docs_sends_its_requests_under_the_sub_path(proxy_client):
    (server,) = proxy_client.get("openapi.json").json()["servers"]
    assert urljoin(f"{BASE}openapi.json", server["url"]) == BASE


def test_a_body_over_nginx_default_size_passes(proxy_client):
    response = proxy_client.post("api/read", content=b"[1, 2]".ljust(2_000_000))
    assert response.json()["arrays"] == {"data": [1, 2]}
