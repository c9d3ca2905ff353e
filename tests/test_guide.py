"""The manual's recipe for a new layer, followed in a copy of the project, where the tests of all types cover it."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_a_layer_is_one_file_and_one_registry_line(tmp_path):
    for directory in ("engine", "app"):
        shutil.copytree(
            ROOT / directory, tmp_path / "nablascope" / directory, ignore=shutil.ignore_patterns("__pycache__")
        )
    (tmp_path / "nablascope/__init__.py").touch()
    layers = tmp_path / "nablascope/engine/layers"
    (source,) = re.findall(
        r"```python layer\n(.*?)```", (ROOT / "docs/contributing/extending.md").read_text("utf-8"), re.DOTALL
    )
    (layers / "scale.py").write_text(source, "utf-8")
    registry = layers / "registry.py"
    registry.write_text(registry.read_text("utf-8").replace('"dense:Dense",', '"dense:Dense", "scale:Scale",'), "utf-8")

    tests = ROOT / "tests/engine/layers/test_layer_types.py"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "scale", tests]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", timeout=120)
    assert result.returncode == 0, result.stdout  # pytest fails if no test was selected, too
