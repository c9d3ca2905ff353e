"""`numbers_only`, the strict mode for every number that is typed on the page."""

import io

import numpy as np
import pytest

from nablascope.app.formats.readers.dispatch import parse_arrays
from nablascope.engine.common.errors import RefusalError


@pytest.mark.parametrize(
    "text",
    [
        "\n1 -0.5\n\n0.25 4\n\n",
        "1, -0.5,\n1/4, 4,",
        "\t1\t-0,5\n\t0,25\t4",
        "1 -0.5; 0.25 4",
        "[[ 1.   -0.5 ]\n [ 0.25  4.  ]]",
        "Parameter containing:\ntensor([[ 1.0000, -0.5000],\n        [ 0.2500,  4.0000]], requires_grad=True)",
        ">> W\n\nW =\n\n    1.0000   -0.5000\n    0.2500    4.0000\n",
        "     [,1] [,2]\n[1,] 1.00 -0.5\n[2,] 0.25  4.0\n",
        "      0    1\n0  1.00 -0.5\n1  0.25  4.0",
        "   leaf length  leaf width\n0         1.00        -0.5\n1         0.25         4.0",
    ],
)
def test_matrix_is_read(text):
    assert parse_arrays(text.encode(), None, numbers_only=True).arrays["data"].tolist() == [[1, -0.5], [0.25, 4]]


@pytest.mark.parametrize(
    ("text", "line", "expected_text"),
    [
        ("0..44 1\n2 3", 1, "0..44"),
        ("0..44\n1\n2", 1, "0..44"),
        ("a", 1, "a"),
        ("a b\n1 2\n3 4", 1, "a"),
        ("a 1\nb 2\na 3", 1, "a"),
        ("   a  2\n0  1  2\n1  3  4", 1, "a 2"),
        ("title\n1 2\n3 4", 1, "title"),
        ("title\n[1, 2]", 1, "title"),
        ("1 2\n#3 4\n5 6", 2, "#3"),
        ("1 2\n3 4\ntotal 6", 3, "total"),
        ("2024-01-01 1\n2024-01-02 2", 1, "2024-01-01"),
        ("1.5kg\n2.5kg", 1, "1.5kg"),
        ("1 2\n0 3 4\n1 5 6", 1, "1 2"),
        ("1 2 3\n\n4 5\n6 7 8", 3, "4 5"),
        ("     x    y\n0  1.5  oak\n1  2.5  elm", 2, "oak"),
        (",1,2", 1, "empty"),
        ("[True, False]", 1, "True"),
        ("W = [1,\n true]", 2, "true"),
        ("[1] TRUE FALSE", 1, "TRUE"),
        ("['1', '2']", 1, "'1'"),
        *((text, 1, text) for text in ("1.5×2", "0x10", "3×", "3*3", "1/2/3", "1/0")),
    ],
)
def test_error_names_the_line_and_its_text(text, line, expected_text):
    with pytest.raises(RefusalError, match=rf"Line {line}\b") as error:
        parse_arrays(text.encode(), None, numbers_only=True)
    assert expected_text in str(error.value)


@pytest.mark.parametrize(
    ("expected", "texts"),
    [
        (0, ["0", "-0", "0/5"]),
        (3, ["3", " +3 ", "3\n", "3.", "３", "3。", "003", "0.3E1", "３ｅ０"]),
        (2024, ["2024"]),
        (-0.5, ["−.5", "–0.5", "－０．５", "-0。5", "-。5", "-1 / 2", "1/ -2", "－１／２", "-50%"]),
        (0.0005, ["1/2000", "1e-3/2", "５Ｅ－４", "5。e-4"]),
        ([3, 3], ["3×3", "3x3", "3 X 3", "３ｘ３", "3 3", "3,3", "3，3", "3、3", "3;3", "3； 3", "3, 3,", "3\u30003"]),
        ([1, 28, 10], ["1×28×10"]),
        ([1, 200, 300], ["1, 200 300", "1 200、 300"]),
        ([0.25, 0.5], ["1 / 4 1 / 2", "25%，50%", "¼、½", "。25，。5", "[1 /4, 0。5]"]),
    ],
)
def test_typed_number_is_a_scalar_and_typed_list_is_a_vector(expected, texts):
    for text in texts:
        assert parse_arrays(text.encode(), None, numbers_only=True).arrays["data"].tolist() == expected, text


@pytest.mark.parametrize("text", ["1,2;3,4", "1,2;\n3,4", "1,5 2,5", "1;,5", "1,200 300"])
def test_comma_that_could_be_a_decimal_mark_is_rejected(text):
    with pytest.raises(RefusalError) as error:
        parse_arrays(text.encode(), None, numbers_only=True)
    assert error.value.code == "ambiguous_input"


@pytest.mark.parametrize(
    ("text", "expected_start"),
    [("[[1, true]]", "data[0, 1] is true"), ('[1, "2"]', 'data[1] is "2"'), ('{"W": [1], "b": "2"}', 'b is "2"')],
)
def test_json_booleans_and_strings_are_rejected(text, expected_start):
    with pytest.raises(RefusalError) as error:
        parse_arrays(text.encode(), None, numbers_only=True)
    assert str(error.value).startswith(expected_start)


def test_boolean_dtype_is_rejected():
    np.save(stream := io.BytesIO(), [True, False])
    with pytest.raises(RefusalError, match="dtype bool"):
        parse_arrays(stream.getvalue(), "mask.npy", numbers_only=True)


def test_query_parameter(client):
    assert client.post("/api/read", content="a b\n1 2").status_code == 200
    assert client.post("/api/read?numbers_only=true", content="a b\n1 2").status_code == 422
    assert client.post("/api/read?numbers_only=true&header=true", content="1 2").status_code == 422
