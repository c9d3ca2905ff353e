import csv
import io
import json
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from nablascope.app.formats.readers.dispatch import parse_arrays
from nablascope.app.formats.readers.result import Column
from nablascope.engine.common.errors import RefusalError

MATRIX = [[1, -0.5], [0.25, 4]]
DETERMINISTIC = settings(derandomize=True, database=None, deadline=None, max_examples=100)


def read_data(text, filename=None):
    return parse_arrays(text.encode(), filename).arrays["data"]


def read_notes(text, filename=None):
    return " ".join(map(str, parse_arrays(text.encode(), filename).notes))


@pytest.mark.parametrize(
    "text",
    [
        "[[1, -0.5], [0.25, 4]]",
        "```python\n[[1, -0.5], [0.25, 4]]\n```",
        "import numpy as np\nself.W = np.array([[1, -.5],  # first\n  [1/4, 4],], dtype=np.float32)",
        "W = nn.Parameter(torch.tensor(((1, -0.5), (0.25, 4)), requires_grad=True))",
        "np.array([[1, 0.25], [-0.5, 4]], np.float32).T",
        "dW [[ 1.   -0.5 ]\n [ 0.25  4.  ]]",
        "Out[3]: \narray([[ 1.e+00, -5.e-01],\n       [ 2.5e-01,  4.e+00]], dtype=float32)",
        "[tensor([1., -0.5]), tensor([0.25, 4.], device='cuda:0',\n   grad_fn=<AddBackward0>)]",
        "[[np.float64(1), np.float64(-0.5)], [tensor(0.25, grad_fn=<MeanBackward0>), np.int64(4)]]",
        "Parameter containing:\ntensor([[ 1.0000, -0.5000],\n        [ 0.2500,  4.0000]], requires_grad=True)",
        "tf.Tensor(\n[[ 1.   -0.5 ]\n [ 0.25  4.  ]], shape=(2, 2), dtype=float32)",
        "<tf.Tensor: shape=(2, 2), dtype=float32, numpy=\narray([[1., -0.5],\n [0.25, 4.]], dtype=float32)>",
        "<tf.Variable 'dense/kernel:0' shape=(2, 2) dtype=float32, numpy=\narray([[1., -0.5],\n [0.25, 4.]])>",
        "W1 = [1 -0.5; .25 4]; % weights",
        "W = [1 ...\n -0.5\n .25 4];",
        "[1 .25; -.5 4]'",
        "1 -0.5; 0.25 4",
        ">> W\n\nW =\n\n   1.0e+03 *\n\n    0.0010   -0.0005\n    0.00025    0.0040\n",
        "W =\n\n Column 1:\n\n  1\n  0.25\n\n Column 2:\n\n  -0.5\n  4\n",
        "# name: W\n# type: matrix\n# rows: 2\n# columns: 2\n 1 -0.5\n 0.25 4\n",
        "1\t-0.5\r\n0.25\t4\r\n\r\n",
        "1\t-0,5\n0,25\t4",
        "【【1，－0.5】，【0.25，4】】",
        "1，－0。5\n0。25，4",
        "１、－０．５\n０．２５、４",
        "1  −1/2\n¼  4",
        "1, -5×10⁻¹\n25%, 4",
        "      0    1\n0  1.00 -0.5\n1  0.25  4.0",
        "      a    b\n0  1.00 -0.5\n1  0.25  4.0",
        "| a | b |\n|---|---|\n| 1 | -0.5 |\n| 0.25 | 4 |",
    ],
)
def test_pasted_matrix(text):
    assert read_data(text).tolist() == MATRIX


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffx1,x2\n1,-0.5\n0.25,4\n",
        "Week 3 data\n\nx1;x2\n1;-0,5\n0,25;4\n",
        "Exported,2024\nx1,x2,\n1,-0.5,\n,,\n0.25,4,\n",
        'sep=;\n"x;1";"x2"\n"1";"-0.5"\n"0.25";"4"\n',
        ",a,b\n0,1,-0.5\n1,0.25,4\n",
        "Data (2024)\nx (1),y\n1,-0.5\n0.25,4\n",
        ",0,1\n0,1,-0.5\n1,0.25,4\n",
        "0,1\n1.0,-0.5\n0.25,4.0\n",
        "id,a,b\n7,1,-0.5\n9,0.25,4\n",
        "day,a,b\n2024-01-01,1,-0.5\n2024-01-02,0.25,4\n",
        ",,\n,a,b\n,1,-0.5\n,0.25,4\n",
        "a,b\ncm,kg\n1,-0.5\n0.25,4\n",
        "a,b\n-,-\n1,-0.5\n0.25,4\n",
        "[[1, -0.5], [0.25, 4]]",
    ],
)
def test_saved_table(text):
    assert read_data(text, "a.CSV").tolist() == MATRIX


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("3", 3),
        ("−1/2", -0.5),
        ("lr = 1e-3", 0.001),
        ("tensor(0.5, grad_fn=<MeanBackward0>)", 0.5),
        ("tf.Tensor(0.5, shape=(), dtype=float32)", 0.5),
        ("0.5, -1", [0.5, -1]),
        ("(0.5, -1)", [0.5, -1]),
        ("[ True False]", [1, 0]),
        ("[true, false]", [1, 0]),
        ("[1; 2]", [[1], [2]]),
        ("0\n1", [[0], [1]]),
        ("0 1\n0.5 2", [[0, 1], [0.5, 2]]),
        ("1.234,5;2", [1234.5, 2]),
        ('"1,234.5",2', [1234.5, 2]),
        ("x(:,:,1) =\n 1 2\nx(:,:,2) =\n 3 4", [[[1, 2]], [[3, 4]]]),
    ],
)
def test_shapes_and_number_formats(text, expected):
    assert read_data(text).tolist() == expected


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ("", "no numbers"),
        ("[]", "no numbers"),
        ("hello world", "no numbers"),
        ("[0.1 0.2 ... 0.9 1. ]", "omits elements"),
        ("1 2 3\n4 5", "has 2 cells, expected 3"),
        ("x1,x2\n1,\n3,4\n", "Line 2, cell 2 is empty"),
        ("1,abc\n3,4\n5,6", "Line 1, cell 2"),
        ("nan,nan\n3,4", "Line 1, cell 1"),
        ("a,b\n1,cat\n2,\n3,dog", "Line 3, cell 2"),
        ("[1,, 2]", "empty"),
        ("[[1, 2], [3]]", "data[1] has length 1, expected 2"),
        ("[[1, 2],\n [3, oops]]", "Line 2, cell 2"),
        ("[[1, 2], [3, 4]", "is missing"),
        ('[1, "2"]', 'data[1] is "2"'),
        (f"[1{'0' * 400}]", "overflows"),
        ("{'a': 1}, 'b': 2}", "unexpected “}”"),
        ("[1, null]", "data[1]"),
        ("[1, 1e999]", "finite"),
        ("1/0", "finite"),
        ("10²", "finite"),
        ("[1 - 2]", "finite"),
        ("np.array([1, 2]) * 0.01", "not evaluated"),
        ("[1 2]\nb = [3]", "one array"),
        ("W = 0.01 * np.array([1, 2])", ""),
        ("W = -np.array([1, 2])", ""),
        ("np.zeros((2, 3))", ""),
        ("torch.Tensor(2, 3)", ""),
        ("1,234\t5\n2,345\t6", "decimals or thousands"),
        ("1,5;2.5", "one decimal mark"),
        ("x\n0,5\n1,5", "one number or two"),
        ("W =\n Columns 3 through 4\n 1 2", "lacks rows or columns"),
        ("[" * 50 + "1" + "]" * 50, "nesting"),
        pytest.param("1," * 2_100_000, "limit", id="too many numbers"),
    ],
)
def test_invalid_text_is_rejected_with_its_cause(text, expected_text):
    with pytest.raises(RefusalError) as error:
        read_data(text)
    assert expected_text in str(error.value)


@pytest.mark.parametrize(
    ("text", "expected_start"),
    [
        ("[[1, 2],\n [3],\n [5, 6]]", "Line 2: data[1] has length 1, expected 2"),
        ("[[1],\n [3, 4],\n [5, 6]]", "Line 1: data[0] has length 1, expected 2"),
        ('{"a[": [[1]],\n "b": {"W": [[1, 2],\n\n [3]]}}', "Line 4: b.W[1] has length 1"),
        ("# weights\nW = np.array([[1., 2.],\n [3., 4.],\n [5.]])", "Line 4: data[2] has length 1"),
        ("[tensor([1., 2.]),\n tensor([3.])]", "Line 2: data[1] has length 1"),
        ("[[[1 2]\n  [3 4]]\n\n [[5 6]\n  [7]]]", "Line 5: data[1, 1] has length 1"),
        ("[1 2; 3 4;\n 5]", "Line 2: data[2] has length 1"),
        ("b = [1 2]\nW = [[1, 2],\n [3]]", "Line 3: data[1] has length 1"),
        ("W =\n\n 1 2\n 3 4\n 5", "Line 5: data[2] has length 1"),
        ("x(:,:,1) =\n 1 2\nx(:,:,2) =\n 3 4\n 5 6", "Line 4: data[1] has length 2"),
        ("[1, 2,\n [3]]", "Line 2: data[2] is a list"),
        ("[[1], [2], 3]", "data[2] is a scalar"),
    ],
)
def test_ragged_row_is_located(text, expected_start):
    with pytest.raises(RefusalError) as error:
        read_data(text)
    assert str(error.value).startswith(expected_start)
    assert error.value.code == "shape_mismatch"


def test_notes_list_everything_skipped_or_inferred():
    notes = read_notes("Week 3\n;x;y\n0;0,5;1\n\n1;1,5;2\n", "a.csv")
    for expected_text in ("Week 3", "x, y", "index", "decimal", "empty lines: 4"):
        assert expected_text in notes
    assert "decimal point" in read_notes("0,5")
    assert read_notes("[[1, 2]]") == ""


@pytest.mark.parametrize("names", ["狗 猫", "否 是", "café é", "größe ü", "α δ", "да нет", "°C µm", "ねこ 😀"])
def test_short_utf8_files_keep_their_names(names):
    text = "".join(f"{number},{name}\n" for number, name in enumerate(names.split(), 5))
    result = parse_arrays(f"x,y\n{text}".encode(), "short.csv")
    assert result.columns[1].classes == sorted(names.split())


def test_a_detected_encoding_is_noted():
    assert "GB18030" in str(parse_arrays("长度,品种\n5.1,山鸢尾\n7,变色鸢尾\n".encode("gbk"), "iris.csv").notes[0])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_class_names(encoding):
    result = parse_arrays("花萼长度,品种\n5.1,山鸢尾\n7,变色鸢尾\n4.9,山鸢尾\n".encode(encoding), "iris.csv")
    assert result.columns == [Column("花萼长度"), Column("品种", ["变色鸢尾", "山鸢尾"])]
    assert result.arrays["data"].tolist() == [[5.1, 1], [7, 0], [4.9, 1]]


@pytest.mark.parametrize("text", ['{"fc": {"W": [[1, 2]], "b": 3}}', "{'fc.W': array([[1., 2.]]), 'fc.b': tensor(3.)}"])
def test_objects_keep_their_names(text):
    actual = parse_arrays(text.encode(), None).arrays
    assert {name: array.tolist() for name, array in actual.items()} == {"fc.W": [[1, 2]], "fc.b": 3}


@pytest.mark.parametrize(
    "text",
    [
        '// weights\n{"a": {"b": {"W": [1, 2],}}, "c": {"W": 3},\n "d": 4,}',
        "{'a': {'b': OrderedDict({'W': tensor([1., 2.])})}, 'c': {'W': tensor(3.)}, 'd': 4}",
    ],
)
def test_nested_dict_keys_are_joined_with_dots(text):
    arrays = parse_arrays(text.encode(), None).arrays
    assert {name: array.tolist() for name, array in arrays.items()} == {"a.b.W": [1, 2], "c.W": 3, "d": 4}


def create_array_strategy(min_dims, max_dims, max_side):
    shapes = array_shapes(min_dims=min_dims, max_dims=max_dims, max_side=max_side)
    return arrays(np.float64, shapes, elements=st.floats(-1e30, 1e30))


@DETERMINISTIC
@given(create_array_strategy(0, 4, 3) | create_array_strategy(1, 2, 30))
def test_numpy_and_python_printouts_round_trip(array):
    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
        for text in (str(array), repr(array), repr(array.tolist()), json.dumps(array.tolist(), indent=1)):
            np.testing.assert_array_equal(read_data(text), array, strict=True)


@DETERMINISTIC
@given(create_array_strategy(0, 3, 9))
def test_pytorch_printouts_round_trip(array):
    tensor = pytest.importorskip("torch").tensor(array, requires_grad=True) * 1
    actual = read_data(repr(tensor))
    assert actual.shape == array.shape
    np.testing.assert_allclose(actual, array, rtol=1e-4, atol=1e-4)


@DETERMINISTIC
@given(create_array_strategy(2, 2, 5), st.sampled_from(",;\t "))
def test_csv_round_trips(array, delimiter):
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter).writerows(array.tolist())
    np.testing.assert_array_equal(read_data(stream.getvalue(), "a.csv"), array, strict=True)


FRAGMENTS = [*"[](){},; \t\n\"'.-/=#%*:|x01", "1.5", "nan", "array(", "'k':", "Column 1", "W =", "...", "，", "(:,:,1)"]


@settings(DETERMINISTIC, max_examples=1000)
@given(st.text() | st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join), st.sampled_from([None, "a.csv"]))
def test_any_text_gives_finite_arrays_or_a_short_error(text, filename):
    try:
        is_valid = all(a.size and np.isfinite(a).all() for a in parse_arrays(text.encode(), filename).arrays.values())
    except RefusalError as error:
        is_valid = 0 < len(str(error)) < 400
    assert is_valid


@pytest.mark.parametrize(
    "text", ["W1 = [1 -0.5; 0.25 4];\nb1 = [0.3 1];", "W1 = np.array([[1, -0.5],\n  [0.25, 4]])\n\nb1 = [0.3, 1]\n"]
)
def test_several_assignments_keep_their_names(text):
    arrays = parse_arrays(text.encode(), None).arrays
    assert {name: array.tolist() for name, array in arrays.items()} == {"W1": MATRIX, "b1": [0.3, 1]}
    with pytest.raises(RefusalError, match="Two arrays are named"):
        parse_arrays(text.replace("b1", "W1").encode(), None)
