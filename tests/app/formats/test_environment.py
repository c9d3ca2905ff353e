"""The formats take limits and cancellation from the context, and run without the packages that Pyodide lacks."""

import io
import itertools
import subprocess
import sys

import numpy as np
import pytest

from nablascope.app.formats.readers.dispatch import parse_arrays
from nablascope.engine.common.context import ExecutionContext, OperationCancelledError
from nablascope.engine.common.errors import RefusalError
from nablascope.engine.common.limits import Limits

PROGRAM = r"""
import importlib, io, pkgutil, sys

sys.modules.update(dict.fromkeys(["orjson", "PIL", "safetensors", "ml_dtypes", "fastapi", "starlette"]))
import numpy as np
from nablascope.app import formats
from nablascope.app.formats.exporters import serialize_npz
from nablascope.app.formats.pytorch.script import generate_script
from nablascope.app.formats.readers.dispatch import parse_arrays
from nablascope.engine import RefusalError, run

for module in pkgutil.walk_packages(formats.__path__, f"{formats.__name__}."):
    importlib.import_module(module.name)
for body in (b"[[1, 2]]", b"tensor([[1., 2.]])", b"day,a,b\n2024-01-05,1,2\n"):
    assert parse_arrays(body, "table.csv").arrays["data"].tolist() == [[1, 2]]
trace = run({"layers": [{"type": "dense", "units": 1}], "input": [[1, 2]], "target": [[0]]})
assert parse_arrays(serialize_npz(trace, ["input.a"], True), None).arrays["input.a.value"].tolist() == [[1, 2]]
assert "[[1.0, 2.0]]" in generate_script(trace)
for body in (b"\x89PNG", b"\xff\xd8\xff", b"\2\0\0\0\0\0\0\0{}"):
    try:
        parse_arrays(body, None)
    except RefusalError as error:
        print(error.code, str(error).partition(",")[0])
"""


def test_only_images_and_safetensors_need_packages_that_pyodide_lacks():
    process = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=False)
    assert process.stdout.splitlines() == [
        "unsupported Reading PNG requires the package pillow",
        "unsupported Reading JPEG requires the package pillow",
        "unsupported Reading .safetensors requires the package ml-dtypes",
    ], process.stderr


def save_zeros(size):
    np.savez_compressed(stream := io.BytesIO(), W=np.zeros(size))
    return stream.getvalue()


@pytest.mark.parametrize(
    ("body", "limits"),
    [
        (b"1 2 3", Limits(file_bytes=4)),
        (b"1,2,3\n4,5,6\n", Limits(file_numbers=4)),
        (b"[[[1]]]", Limits(nesting=2)),
        pytest.param(save_zeros(1000), Limits(file_bytes=1000), id="uncompressed size"),
        pytest.param(save_zeros(1000), Limits(file_numbers=999), id="element count"),
    ],
)
def test_limits_come_from_the_context(body, limits):
    assert parse_arrays(body, None).arrays
    with pytest.raises(RefusalError) as error:
        parse_arrays(body, None, context=ExecutionContext(limits))
    assert error.value.code == "limit_exceeded"


def test_a_long_table_is_cancelled_while_it_is_parsed():
    poll_counter = itertools.count()
    with pytest.raises(OperationCancelledError):
        parse_arrays(b"1.5\n" * 20_000, None, context=ExecutionContext(is_cancelled=lambda: next(poll_counter) > 10))
