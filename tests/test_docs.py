"""The examples of the manual and of the released manual run, and the manual's tables agree with the server."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from nablascope.app.server.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("tests/compatibility/**/*.md"))]
DEFAULT_URL_PATTERN = r"http://(127\.0\.0\.1|localhost):8000"


def get_page_id(page):
    return str(page.relative_to(ROOT))


def find_code_blocks(page, languages):
    """The page's fenced code. A fence such as ```python fragment marks incomplete code, and is left out."""
    return re.findall(rf"^```(?:{languages})\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def collect_examples(languages, pattern):
    return [
        pytest.param(block, id=get_page_id(page))
        for page in PAGES
        for block in find_code_blocks(page, languages)
        if re.search(pattern, block)
    ]


def run_code(command, code, server, working_directory):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "no_proxy": "127.0.0.1"}
    arguments = [*command, "-c", re.sub(DEFAULT_URL_PATTERN, server, code)]
    result = subprocess.run(
        arguments, cwd=working_directory, env=environment, capture_output=True, encoding="utf-8", timeout=120
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if find_code_blocks(page, "python")], ids=get_page_id)
def test_the_python_on_a_page_runs_in_order(page, server, tmp_path):
    code = "\n".join(find_code_blocks(page, "python"))
    if "torch" in code.split():
        pytest.importorskip("torch")
    run_code([sys.executable], code, server, tmp_path)


# Commands that install or serve are not run here.
@pytest.mark.parametrize("code", collect_examples("sh|bash", r"\A(curl|echo) "))
def test_a_request_from_the_shell_succeeds(code, server, tmp_path):
    output = run_code(["bash", "-e", "-o", "pipefail"], code, server, tmp_path)
    assert output
    assert '"detail"' not in output


@pytest.mark.parametrize("code", collect_examples("json", ""))
def test_json_is_valid_and_runs_if_it_is_a_request(code, client):
    content = json.loads(code)
    if "layers" in content and ("input" in content or "data" in content):
        assert client.post("/api/step", json=content).status_code == 200


def test_every_endpoint_is_in_the_manual(client):
    manual = (ROOT / "docs/reference/rest-api.md").read_text("utf-8")
    assert [path for path in client.get("/openapi.json").json()["paths"] if f"{path}`" not in manual] == []


def test_the_manual_gives_the_default_limits_and_settings(client):
    rows = re.findall(
        r"^\| `(\w+)` \| ([\d,]+) \|", (ROOT / "docs/guide/deploying.md").read_text("utf-8"), re.MULTILINE
    )
    settings = {f"NABLASCOPE_{name.upper()}": value for name, value in Settings() if name != "limits"}
    assert {name: int(value.replace(",", "")) for name, value in rows} == client.get("/api/limits").json() | settings


@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
