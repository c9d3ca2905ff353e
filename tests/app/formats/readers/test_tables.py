"""Tables as spreadsheets, pandas and R save and print them."""

import math

import pytest

from nablascope.app.formats.readers.dispatch import parse_arrays
from nablascope.app.formats.readers.result import Column
from nablascope.engine.common.errors import RefusalError

MATRIX = [[1.5, -2], [3, 4.5], [7, 8]]


def read_rows(text, filename="table.csv", **options):
    return parse_arrays(text.encode(), filename, **options).arrays["data"].tolist()


@pytest.mark.parametrize(
    "text",
    [
        "a,empty,b\n1.5,,-2\n3,,4.5\n7,,8\n",
        "a,b\n1.5,-2\n3,4.5\na,b\n7,8\n",
        "a,b\n1.5,-2\n3,4.5\n7,8\n\nSource: field survey\n",
        "id,a,b\n1,1.5,-2\n2,3,4.5\n3,7,8\nSumme,11.5,10.5\n",
        "a,b,\n1.5,-2,\n3,4.5,checked twice\n7,8,\n",
        '"a" "b"\n"first" 1.5 -2\n"second" 3 4.5\n"third" 7 8\n',
        "a,b\n$1.50,-2.0 kg\n$3.00,4.5 kg\n$7.00,8.0 kg\n",
        "                a    b\nMazda RX4     1.5 -2.0\nDatsun 710    3.0  4.5\nValiant       7.0  8.0",
        "   first name  last name\n0         1.5       -2.0\n1         3.0        4.5\n2         7.0        8.0",
        "     a  \\\n0  1.5\n1  3.0\n2  7.0\n\n     b\n0 -2.0\n1  4.5\n2  8.0\n\n[3 rows x 2 columns]",
        "> m\n     [,1] [,2]\n[1,]  1.5 -2.0\n[2,]  3.0  4.5\n[3,]  7.0  8.0",
        "# A tibble: 3 × 2\n      a     b\n  <dbl> <dbl>\n1   1.5  -2  \n2   3     4.5\n3   7     8  ",
    ],
)
def test_table_equals_the_clean_one(text):
    assert read_rows(text) == MATRIX


@pytest.mark.parametrize(
    ("text", "expected"),
    [("[1] 0.5 2.0\n[3] 4.0", [0.5, 2, 4]), ("0    0.5\n1    2.0\nName: y, dtype: float64", [[0.5], [2]])],
)
def test_printed_vector_loses_its_index(text, expected):
    assert read_rows(text, None) == expected


@pytest.mark.parametrize("pattern", ["1949/0{}", "1949-0{}", "{} Jan 2024", "1974Q{}", "2024年{}月", "08:0{}"])
def test_date_column_is_skipped(pattern):
    rows = "".join(f"{pattern.format(number)},{number}.5\n" for number in (1, 2, 3))
    assert read_rows(f"when,value\n{rows}") == [[1.5], [2.5], [3.5]]


@pytest.mark.parametrize(
    ("cells", "classes", "indices"),
    [
        (["3rd", "1st", "3rd"], ["1st", "3rd"], [1, 0, 1]),
        (["1 min", "15 min", "1 min"], ["1 min", "15 min"], [0, 1, 0]),
        (["oak", "Pine", "Oak", "oak"], ["oak", "Pine"], [0, 1, 0, 0]),
        (["café", "cafe\u0301", "tea"], ["café", "tea"], [0, 0, 1]),
        (["0E0", *(f"A{n}" for n in range(10, 40))], ["0E0", *(f"A{n}" for n in range(10, 40))], list(range(31))),
    ],
)
def test_class_names(cells, classes, indices):
    result = parse_arrays(("x,kind\n" + "".join(f"0.5,{cell}\n" for cell in cells)).encode(), "table.csv")
    assert result.columns[1] == Column("kind", classes)
    assert result.arrays["data"][:, 1].tolist() == indices


@pytest.mark.parametrize("text", ["0,1,2\n1,2,3\n4,5,6\n", "country,2019,2020\nPeru,2,3\nChad,5,6\n"])
def test_ambiguous_first_row_needs_header(text):
    with pytest.raises(RefusalError, match="header=true") as error:
        read_rows(text)
    assert error.value.path == ("header",)
    assert [row[1:] for row in read_rows(text, header=True)] == [[2, 3], [5, 6]]
    assert len(read_rows(text, header=False)) == 3


@pytest.mark.parametrize(
    ("last_row", "row_count"), [("Total,4.5,6", 2), ("合计,4.5,6", 2), ("Mean,2.25,3", 2), ("pine,4.5,6", 3)]
)
def test_total_row_is_skipped_but_a_coincidence_is_kept(last_row, row_count):
    assert len(read_rows(f"tree,a,b\noak,1.5,2\nelm,3,4\n{last_row}\n")) == row_count


def test_only_selected_columns_must_be_complete(client):
    text = 'label,"price, net",deck\n0,7.25,\n1,71.5,C\n'
    assert "Line 2, cell 3" in client.post("/api/read", content=text).text
    response = client.post("/api/read", params={"columns": '"price, net",0'}, content=text)
    assert response.json()["arrays"]["data"] == [[7.25, 0], [71.5, 1]]
    assert "label, price, net, deck" in client.post("/api/read?columns=cost", content=text).text
    result = parse_arrays(text.encode(), None, partial=True)
    assert [bool(column.error) for column in result.columns] == [False, False, True]
    assert math.isnan(result.arrays["data"][0, 2])


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("       a    b\n0    1.5  2.5\n..   ...  ...\n99   3.5  4.5\n\n[100 rows x 2 columns]", "omits rows"),
        ("x,genotype\n1,Aa\n2,AA\n3,aa\n", "Use one spelling"),
        ("a,b\n1.5,2\n0..44,3\n2.5,4\n", "0..44"),
    ],
)
def test_incomplete_or_ambiguous_table_is_rejected(text, expected_message):
    with pytest.raises(RefusalError, match=expected_message):
        read_rows(text)
