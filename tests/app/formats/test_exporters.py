import csv
import io
import itertools

import numpy as np
import pytest

from nablascope.app.formats.exporters import serialize_csv
from nablascope.engine import run

STEP = {
    "layers": [
        {"type": "rnn", "name": "=记忆", "units": 2},
        {"type": "dropout", "rate": 0.5},
        {"type": "dense", "name": "out", "units": 2},
    ],
    "input": [[[0.5], [-1.0]], [[2.0]]],
    "target": [[[1, 0], [0, 1]], [[1, 1]]],
    "labels": {"tokens": [["=1+1", 'a,"b'], ["猫"]], "classes": ["@SUM(A1)", "狗"]},
}


def fetch_npz(client, **options):
    return dict(np.load(io.BytesIO(client.post("/api/export/npz", json={"step": STEP, **options}).content)))


def fetch_csv(client, address, step=STEP):
    body = client.post("/api/export/csv", json={"step": step, "array": address}).content
    return list(csv.reader(io.StringIO(body.decode("utf-8-sig"))))


def test_npz_contains_the_trace(client):
    trace, arrays = run(STEP), fetch_npz(client)
    assert list(arrays) == [*trace, "lengths", "loss"]
    assert all(np.array_equal(arrays[address], trace[address]) for address in trace)
    assert (arrays["loss"], arrays["lengths"].tolist()) == (trace.loss, [2, 1])
    assert set(fetch_npz(client, include="out.W")) == {"out.W.value", "out.W.grad", "out.W.updated", "lengths", "loss"}


def test_given_omits_computed_arrays(client):
    names = ["input.a", "loss.target", "=记忆.h0", "dropout1.mask", *run(STEP).plan.parameters]
    assert set(fetch_npz(client, given=True)) == {"lengths", *(f"{name}.value" for name in names)}


def test_csv_omits_padding_and_escapes_labels(client):
    header, *rows = fetch_csv(client, "out.a.delta")
    assert header == ["batch", "time", "token", "'@SUM(A1)", "狗"]
    assert [row[:3] for row in rows] == [["0", "0", "'=1+1"], ["0", "1", 'a,"b'], ["1", "0", "猫"]]
    assert [list(map(float, row[3:])) for row in rows] == run(STEP)["out.a.delta"].reshape(-1, 2)[:3].tolist()
    assert fetch_csv(client, "=记忆.b.grad")[0] == ["out", "'=记忆.b.grad"]


def export_labels(labels):
    """Return the CSV text of an output with `labels` as both its tokens and its classes."""
    count = len(labels)
    step = {"layers": [{"type": "activation"}], "input": -np.ones((1, count, count))}
    trace = run(step | {"target": step["input"], "labels": {"tokens": [labels], "classes": labels}})
    return serialize_csv(trace, trace.array_refs["activation1.a.value"]).decode("utf-8-sig")


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_no_label_starts_a_formula_with_any_delimiter(delimiter):
    prefixes = [
        "".join(parts) for parts in itertools.product(["", "a", ",", ";", "\t", "\n", "\r", '"', " "], repeat=3)
    ]
    for prefix, formula in zip(prefixes, itertools.cycle(["=A1", "+A1", "-A1", "@A1", "＝A1"]), strict=False):
        text = export_labels([prefix + formula + prefix, formula])
        cells = itertools.chain.from_iterable(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))
        assert not [cell for cell in cells if cell.lstrip().startswith(formula)], text


def test_labels_are_quoted_and_otherwise_unchanged_unless_they_contain_a_formula():
    labels = ["a;b", "x-1", "1,-1", 'say "hi"', "two\nlines", "a;=1+1;"]
    text = export_labels(labels)
    assert next(csv.reader(io.StringIO(text, newline="")))[3:] == [*labels[:-1], "a;'=1+1;"]
    assert '0,0,"a;b",-1.0,' in text


def test_overflow_is_a_spreadsheet_error(client):
    step = {"layers": [{"type": "dense", "units": 1}], "input": [1e300], "target": [0]}
    assert fetch_csv(client, "loss.terms.value", step)[1] == ["0", "#NUM!"]


def test_unknown_arrays_are_rejected(client):
    assert client.post("/api/export/csv", json={"step": STEP, "array": "out.W"}).status_code == 422
    assert client.post("/api/export/npz", json={"step": STEP, "include": "nothing"}).status_code == 422


def test_the_script_is_served(client):
    assert "self.out = nn.Linear(2, 2)" in client.post("/api/export/pytorch", json={"step": STEP}).text


def test_column_names_head_the_input_and_the_target(client):
    step = STEP | {"labels": {"features": ["age"], "targets": ["height", "weight"]}}
    assert fetch_csv(client, "input.a.value", step)[0][2:] == ["age"]
    assert fetch_csv(client, "loss.target.value", step)[0][2:] == ["height", "weight"]
    assert fetch_csv(client, "out.z.delta", step)[0][2:] == ["unit 0", "unit 1"]
