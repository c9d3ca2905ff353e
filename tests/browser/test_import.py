"""Importing input and target data."""

import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

DENSE = {"layers": [{"type": "dense", "name": "out", "units": 2}], "input": [[0.5, -1]], "target": [[1, 0]]}
IRIS_CSV = "id,长度,width,品种\n1,5.1,3,山鸢尾\n2,7,2,<b>x\n3,4.9,1,变色鸢尾\n"


def open_import_dialog(app, destination="input"):
    app.get_field("import-input").click()
    app.get_field("destination").select_option(destination)


def paste_text(app, text, destination="input"):
    open_import_dialog(app, destination)
    app.page.get_by_label("Text to import").fill(text)


def upload_file(app, name, content, mime_type=""):
    with app.page.expect_file_chooser() as chooser:
        app.get_button("Choose a file…").click()
    chooser.value.set_files({"name": name, "mimeType": mime_type, "buffer": content})


def expect_dialog_text(app, text):
    expect(app.page.get_by_role("dialog")).to_contain_text(text)


def confirm_import(app):
    app.get_button("Import").click()
    return app.wait_for_status().step


def create_npz(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def test_a_dropped_table_with_class_names(app):
    app.open(DENSE).page.evaluate(
        """(text) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([text], "flowers.csv"));
            document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
        }""",
        IRIS_CSV,
    )
    expect_dialog_text(app, "0 = <b>x")
    app.page.get_by_label("Column width").select_option("skip")
    assert app.step == DENSE
    step = confirm_import(app)
    assert step["input"] == [[5.1], [7], [4.9]]
    assert [step["labels"]["classes"][np.argmax(row)] for row in step["target"]] == ["山鸢尾", "<b>x", "变色鸢尾"]
    assert (step["layers"][0]["units"], step["loss"]["type"]) == (3, "cross_entropy")

    paste_text(app, "[2, 2, 0]", "target")
    assert np.argmax(confirm_import(app)["target"], axis=1).tolist() == [2, 2, 0]
    paste_text(app, "1.5\n-2\n30", "target")
    step = confirm_import(app)
    assert (step["target"], step["layers"][0]["activation"]) == ([[1.5], [-2], [30]], "linear")


def test_sequences(app):
    app.open({"layers": [{"type": "gru", "units": 1}], "data": {"task": "random", "batch": 2}})
    paste_text(app, "a\tb\ty\n1\t2\t0.1\n3\t4\t0.2\n5\t6\t0.3")
    step = confirm_import(app)
    assert (step["input"], step["target"]) == ([[[1, 2], [3, 4], [5, 6]]], [[[0.1], [0.2], [0.3]]])

    paste_text(app, "tensor([[1., 2.],\n        [3., 4.]])")
    app.get_field("layout").select_option(label="rows are sequences: 2 × 2 × 1")
    expect_dialog_text(app, "The previous target is repeated")
    assert confirm_import(app)["input"] == [[[1], [2]], [[3], [4]]]
    paste_text(app, "[5 6; 7 8]", "target")
    assert confirm_import(app)["target"] == [[[5], [6]], [[7], [8]]]

    app.open({"layers": [{"type": "encoder_decoder", "cell": "rnn", "units": 1}], "data": {"task": "random"}})
    paste_text(app, "[1, 2]", "decoder_input")
    assert confirm_import(app)["decoder_input"] == [[[1], [2]]]
    open_import_dialog(app)
    upload_file(app, "batch.npz", create_npz(x=np.ones((3, 4, 1)), lengths=[4, 1, 2]))
    step = confirm_import(app)
    assert (step["lengths"], np.shape(step["decoder_input"])) == ([4, 1, 2], (3, 2, 1))


def test_an_image(app):
    app.open({"layers": [{"type": "conv2d", "filters": 1, "kernel": 2}], "data": {"task": "random", "size": 4}})
    pixels = np.zeros((1200, 1200, 3), np.uint8)
    pixels[:600] = 255
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    open_import_dialog(app)
    upload_file(app, "photo.png", file.getvalue(), "image/png")
    app.page.get_by_label("Invert colors").check()
    np.testing.assert_allclose(confirm_import(app)["input"], [[[[0] * 4] * 2 + [[1] * 4] * 2]], atol=0.2)
