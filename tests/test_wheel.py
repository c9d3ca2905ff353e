"""The built wheel, run outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest

from support.server import start_server

ROOT = Path(__file__).parents[1]
PACKAGE_DIRECTORIES = ("app", "engine", "static")


def list_package_files(directory):
    paths = (path for name in PACKAGE_DIRECTORIES for path in (directory / name).rglob("*") if path.is_file())
    return {path.relative_to(directory) for path in paths if "__pycache__" not in path.parts and path.name[0] != "."}


@pytest.fixture(scope="module")
def site_directory(tmp_path_factory):
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for name in PACKAGE_DIRECTORIES:
        shutil.copytree(ROOT / name, source / name)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(site)
    return site


def test_the_wheel_has_every_file_under_one_name(site_directory):
    assert list_package_files(site_directory / "nablascope") == list_package_files(ROOT)
    assert [path.name for path in site_directory.iterdir() if path.suffix != ".dist-info"] == ["nablascope"]


def test_the_wheel_serves_the_page_and_runs_a_lesson(site_directory, tmp_path):
    # -S leaves the editable install out; the path then holds only the wheel and the dependencies.
    command = (sys.executable, "-S", "-m", "nablascope.app")
    path = os.pathsep.join([str(site_directory), str(Path(httpx.__file__).parents[1])])
    with (
        start_server(command=command, cwd=tmp_path, env={"PYTHONPATH": path}) as (address, _),
        httpx.Client(base_url=address, timeout=60, trust_env=False) as client,
    ):
        assert client.get("/").content == (ROOT / "static" / "index.html").read_bytes()
        assert client.get("/api/catalogue/zh").json()
        assert client.post("/api/step", json=client.get("/api/examples").json()[0]["step"]).status_code == 200
