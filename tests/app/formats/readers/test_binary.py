import io
import pickle
import struct
import zipfile
import zlib

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

from nablascope.app.formats.readers.dispatch import parse_arrays
from nablascope.engine.common.errors import RefusalError

W = np.array([[1, -0.5, 3], [0.25, 4, 0]])
PIXELS = np.arange(24, dtype=np.uint8).reshape(2, 4, 3) * 10


def save_to_bytes(save, *arguments, **options):
    stream = io.BytesIO()
    save(stream, *arguments, **options)
    return stream.getvalue()


def encode_image(pixels, format_name="PNG", **options):
    return save_to_bytes(Image.fromarray(pixels).save, format_name, **options)


def get_error(body, filename=None):
    with pytest.raises(RefusalError) as error:
        parse_arrays(body, filename)
    return str(error.value)


FILES = {
    "a.npy": save_to_bytes(np.save, W),
    "a.npz": save_to_bytes(np.savez_compressed, W=W),
    "a.safetensors": safetensors.numpy.save({"W": W}),
    "a.png": encode_image(PIXELS),
    "a.jpg": encode_image(PIXELS, "JPEG"),
}


@pytest.mark.parametrize("array", [W, W.T, W.astype(">f4"), W.astype(np.int8), W > 0, np.array(2.0)])
def test_npy(array):
    np.testing.assert_array_equal(
        parse_arrays(save_to_bytes(np.save, array), "a.npy").arrays["data"], array.astype(float), strict=True
    )


def test_archives_keep_their_names():
    bfloat = safetensors.numpy.save({"fc.weight": W.astype(ml_dtypes.bfloat16), "n": np.array(7)})
    for body in (bfloat, save_to_bytes(np.savez, **{"fc.weight": W, "n": 7})):
        assert {k: v.tolist() for k, v in parse_arrays(body, None).arrays.items()} == {"fc.weight": W.tolist(), "n": 7}


@pytest.mark.parametrize(
    ("pixels", "expected"),
    [
        (PIXELS, PIXELS.transpose(2, 0, 1) / 255),
        (PIXELS[..., 0], PIXELS[None, ..., 0] / 255),
        (np.array([[0, 13107, 65535]], np.uint16), [[[0, 0.2, 1]]]),
        (np.array([[[0, 0], [0, 255]]], np.uint8), [[[1, 0]]]),
    ],
)
def test_image_pixels(pixels, expected):
    np.testing.assert_array_equal(parse_arrays(encode_image(pixels), "a.png").arrays["data"], expected)


def test_exif_orientation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert parse_arrays(encode_image(PIXELS, "JPEG", exif=exif), "a.jpg").arrays["data"].shape == (3, 4, 2)


def test_size_limits_are_checked_from_the_header():
    header = b"IHDR" + struct.pack(">II", 50_000, 50_000) + FILES["a.png"][24:29]
    png = FILES["a.png"][:12] + header + struct.pack(">I", zlib.crc32(header)) + FILES["a.png"][33:]
    npy = save_to_bytes(
        np.lib.format.write_array_header_1_0, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    )
    for body in (png, npy, save_to_bytes(np.savez_compressed, W=np.zeros(5_000_000))):
        assert "limit" in get_error(body)


def test_pickle_error_contains_working_export_code(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    model = torch.nn.Linear(2, 3)
    checkpoint = save_to_bytes(lambda stream: torch.save(model.state_dict(), stream))
    message = get_error(checkpoint, "renamed.npz")
    assert message == get_error(pickle.dumps(W)) == get_error(b"1 2", "model.pth")
    monkeypatch.chdir(tmp_path)
    exec(message[message.index("import") :], {"model": model})
    assert (
        parse_arrays((tmp_path / "weights.npz").read_bytes(), None).arrays["weight"].tolist() == model.weight.tolist()
    )


def test_unsupported_content_is_named():
    workbook = io.BytesIO()
    with zipfile.ZipFile(workbook, "w") as archive:
        archive.writestr("xl/workbook.xml", "")
    assert "CSV" in get_error(workbook.getvalue(), "a.xlsx")
    assert "object" in get_error(save_to_bytes(np.save, {"W": W}))
    assert "complex" in get_error(save_to_bytes(np.save, W * 1j))
    assert "W[1]" in get_error(save_to_bytes(np.savez, W=[0, np.nan]))
    assert "not .npy" in get_error(b"1,2", "a.npy")
    assert "PNG" in str(parse_arrays(FILES["a.png"], "a.csv").notes[0])


@pytest.mark.parametrize("filename", FILES)
def test_corrupt_files_give_an_error_or_finite_arrays(filename):
    body = FILES[filename]
    assert "truncated" in get_error(body[: len(body) // 2], filename)
    rng = np.random.default_rng(0)
    for _ in range(300):
        changed = bytearray(body)
        changed[rng.integers(len(body))] = rng.integers(256)
        try:
            arrays = parse_arrays(bytes(changed), filename).arrays
        except RefusalError:
            continue
        assert all(np.isfinite(array).all() for array in arrays.values())
