import re

import pytest

REMOTE_HEADERS = {"X-Forwarded-For": "192.0.2.1"}
"""What a proxy on this machine adds for a client elsewhere."""


@pytest.mark.parametrize("path", ["/", "/docs", "/api/limits", "/nothing"])
def test_every_response_allows_only_its_own_scripts(client, path):
    headers = client.get(path).headers
    policy = dict(rule.strip().split(" ", 1) for rule in headers["content-security-policy"].split(";"))
    assert policy.get("script-src", policy["default-src"]) == "'self'"
    assert policy["frame-ancestors"] == "'self'"
    assert headers["x-content-type-options"] == "nosniff"


@pytest.mark.parametrize("path", ["/", "/docs"])
def test_a_page_has_no_inline_script(client, path):
    scripts = re.findall(r"<script[^>]*>", client.get(path).text)
    assert scripts
    assert all(" src=" in script for script in scripts)


def test_any_site_may_frame_an_embedded_page(client):
    headers = client.get("/?embed").headers
    assert "frame-ancestors" not in headers["content-security-policy"]
    assert "x-frame-options" not in headers


@pytest.mark.parametrize("path", ["/static/index.html", "/vendor/plotly.min.js", "/vendor/swagger/swagger-ui.css"])
def test_files_are_revalidated(client, path):
    headers = client.get(path).headers
    assert headers["cache-control"] == "no-cache"
    assert client.get(path, headers={"If-None-Match": headers["etag"]}).status_code == 304
    assert client.get(path, headers={"If-None-Match": '"older"'}).status_code == 200


@pytest.mark.parametrize("path", ["/api/schema", "/vendor/plotly.min.js"])
def test_only_a_remote_client_gets_compression(client, path):
    local, remote = client.get(path), client.get(path, headers=REMOTE_HEADERS)
    assert (local.headers.get("content-encoding"), remote.headers.get("content-encoding")) == (None, "gzip")
    assert remote.content == local.content


def test_a_response_of_many_chunks_is_compressed_intact(client):
    step = {"layers": [{"type": "dense", "units": 200}], "input": [1] * 200, "target": [0] * 200}
    remote = client.post("/api/step", json=step, headers=REMOTE_HEADERS)
    assert remote.headers["content-encoding"] == "gzip"
    assert remote.json() == client.post("/api/step", json=step).json()
