"""The import dialog's choices for a table."""

import json
from collections import Counter

import numpy as np
from playwright.sync_api import expect

DENSE = {"layers": [{"type": "dense", "name": "out", "units": 1}], "input": [[0.5, -1]], "target": [[1]]}
CNN = {"layers": [{"type": "conv2d", "filters": 1, "kernel": 2}], "data": {"task": "random", "size": 4}}


def upload_table(app, content):
    app.get_field("import-input").click()
    with app.page.expect_file_chooser() as chooser:
        app.get_button("Choose a file…").click()
    buffer = content.encode() if isinstance(content, str) else content
    chooser.value.set_files({"name": "table.csv", "mimeType": "", "buffer": buffer})


def confirm_import(app):
    app.get_button("Import").click()
    return app.wait_for_status().step


def expect_error(app, text):
    expect(app.page.get_by_role("dialog").get_by_role("alert")).to_contain_text(text)
    expect(app.get_button("Import")).to_be_disabled()


def test_header_and_incomplete_columns(app):
    upload_table(app.open(DENSE), "0,1,2\n1,2,3\n4,5,6\n")
    expect_error(app, "could be column names or data")
    app.get_field("header").select_option("true")
    assert confirm_import(app)["input"] == [[1, 2, 3], [4, 5, 6]]

    upload_table(app, "target,age,deck,fare\n0.5,22,,7\n1.5,,C,71\n2.5,26,,8\n")
    expect_error(app, "Line 3, cell 2 is empty")
    app.get_field("skip-rows").check()
    step = confirm_import(app)
    assert (step["input"], step["target"]) == ([[22, 7], [26, 8]], [[0.5], [2.5]])
    assert step["labels"] == {"features": ["age", "fare"], "targets": ["target"]}


def test_class_numbers(app):
    app.open(DENSE)
    for first in (0, 1):
        upload_table(app, "x,y,kind\n" + "".join(f"{row}.5,2,{first + row % 3}\n" for row in range(6)))
        step = confirm_import(app)
        assert step["target"] == np.eye(3)[[0, 1, 2] * 2].tolist()
        assert step["labels"] == {"features": ["x", "y"], "classes": [str(first + index) for index in range(3)]}
    upload_table(app, "x,label\n0.5,1\n1.5,2\n2.5,3\n")
    app.get_field("target-kind").select_option("numbers")
    step = confirm_import(app)
    assert (step["target"], step["loss"]["type"]) == ([[1], [2], [3]], "mse")

    upload_table(app, "a,b,target\n0,0,0\n0,1,1\n1,0,1\n1,1,0\n")
    assert confirm_import(app)["target"] == [[0], [1], [1], [0]]


def test_sorted_table_on_a_convolutional_network(app):
    upload_table(
        app.open(CNN), "x,y,species\n" + "".join(f"{row},{row % 2},tree {row // 512}\n" for row in range(2048))
    )
    step = confirm_import(app)
    assert [layer["type"] for layer in step["layers"]] == ["dense", "dense"]
    assert [row // 512 for row, _ in step["input"]] == np.argmax(step["target"], axis=1).tolist()
    assert Counter(row // 512 for row, _ in step["input"]) == dict.fromkeys(range(4), 128)
    assert 200 < sum(parity for _, parity in step["input"]) < 312

    header = ",".join(["label", *(f"pixel{index}" for index in range(16))])
    upload_table(app.open(CNN), header + "".join(f"\n{row % 2}" + ",0.5" * 16 for row in range(16)))
    step = confirm_import(app)
    assert (step["layers"][0]["type"], np.shape(step["input"])) == ("conv2d", (16, 1, 4, 4))


def test_saved_file_with_a_byte_order_mark(app):
    app.open(DENSE)
    for value, encoding in enumerate(["utf-8-sig", "utf-16"]):
        step = DENSE | {"input": [[value, 7]]}
        upload_table(app, json.dumps({"format": 1, "step": step, "view": {}}).encode(encoding))
        assert confirm_import(app) == step
