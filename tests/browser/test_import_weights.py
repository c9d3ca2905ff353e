"""Importing a weights file: the dialog loads nothing that the file and the user's choices do not determine."""

import io

import numpy as np
from playwright.sync_api import expect

DENSE = {"type": "dense", "units": 2}
STEP = {"layers": [DENSE | {"name": "out"}], "input": [[0.5, -1]], "target": [[1, 0]]}


def create_module(path, *shape):
    """Return the arrays of a module whose weight has `shape`, with distinct values."""
    weight = np.arange(np.prod(shape)).reshape(shape) + len(path)
    return {f"{path}.weight": weight, f"{path}.bias": np.arange(shape[0]) + len(path)}


def upload_file(app, name, content):
    with app.page.expect_file_chooser() as chooser:
        app.get_button("Choose a file…").click()
    chooser.value.set_files({"name": name, "mimeType": "", "buffer": content})


def import_arrays(app, step, arrays):
    app.open(step).get_field("import-weights").click()
    np.savez(file := io.BytesIO(), **arrays)
    upload_file(app, "model.npz", file.getvalue())


def expect_blocked(app, text):
    expect(app.page.get_by_role("dialog")).to_contain_text(text)
    expect(app.get_button("Import")).to_be_disabled()


def confirm_import(app):
    app.get_button("Import").click()
    return app.wait_for_status().step


def test_unreadable_files_and_plain_matches(app):
    import_arrays(app, STEP, {"fc.weight": np.ones((2, 9))})
    expect_blocked(app, "fc.weight2 × 9")
    app.get_field("network").select_option("new")
    expect_blocked(app, "fc.weight is not a key of a flat nn.Sequential")
    for name, content, cause in [
        ("model.pt", b"\x80\x02}", "numpy.savez"),
        ("cut.npz", b"PK\x03\x04" + bytes(40), "truncated"),
        ("fake.png", b"1,2", "not PNG"),
    ]:
        upload_file(app, name, content)
        expect_blocked(app, cause)
    assert app.step == STEP

    import_arrays(app, STEP, {"fc.weight": np.eye(2), "fc.bias": [3, 4]})
    assert confirm_import(app)["params"] == {"out.W": [[1, 0], [0, 1]], "out.b": [3, 4]}
    app.get_field("import-weights").click()
    app.page.get_by_label("Text to import").fill("array([[1, 2], [3, 4]])")
    app.page.get_by_role("dialog").get_by_label("x·W convention").check()
    assert confirm_import(app)["params"] == {"out.W": [[1, 3], [2, 4]], "out.b": [3, 4]}


def test_the_user_assigns_equal_shapes(app):
    arrays = create_module("<b>up", 2, 2) | create_module("down", 2, 2)
    import_arrays(app, STEP | {"layers": [DENSE, DENSE]}, arrays)
    expect_blocked(app, "Select the source of each")
    app.get_button("Assign in the order of the names").click()
    expect(app.get_button("Import")).to_be_enabled()
    app.page.get_by_label("Source of dense1").select_option(label="down")
    expect_blocked(app, "Make the choices above")
    app.page.get_by_label("Source of dense2").select_option(label="<b>up")
    params = confirm_import(app)["params"]
    assert (params["dense1.W"], params["dense2.W"]) == (arrays["down.weight"].tolist(), arrays["<b>up.weight"].tolist())


def test_training_mode_flatten_order_and_unsupported_modules_are_choices(app):
    layers = [{"type": "conv1d", "filters": 2, "kernel": 1}, {"type": "batch_norm"}, {"type": "flatten"}, DENSE, DENSE]
    arrays = create_module("conv", 2, 3, 1) | create_module("bn", 2) | create_module("fc", 2, 6)
    arrays |= {"bn.running_mean": [0, 0], "bn.running_var": [1, 1]}
    arrays |= {"head.weight_g": np.ones((2, 1)), "head.weight_v": np.ones((2, 2))}
    import_arrays(app, {"layers": layers, "data": {"task": "random", "size": 3}}, arrays)
    app.get_field("flatten_order").select_option("channels_first")
    expect_blocked(app, "reordered to (time, unit)")
    app.get_field("skip_unsupported").check()
    expect_blocked(app, "Use training mode")
    app.get_field("training_mode").check()
    params = confirm_import(app)["params"]
    assert params["dense1.W"][0] == [2, 5, 3, 6, 4, 7]
    assert "dense2.b" not in params


def test_a_sequential_of_linear_modules_keeps_the_data(app):
    import_arrays(app, STEP, create_module("0", 5, 2) | create_module("2", 2, 5))
    for key, value in [("activation", "sigmoid"), ("module/3", "end"), ("loss", "cross_entropy")]:
        expect_blocked(app, "Complete every field")
        app.get_field(key).select_option(value)
    step = confirm_import(app)
    assert [layer["activation"] for layer in step["layers"]] == ["sigmoid", "softmax"]
    assert step["input"] == STEP["input"]


def test_a_convolutional_sequential_needs_every_setting(app):
    import_arrays(app, STEP, create_module("0", 2, 1, 3, 3) | create_module("4", 3, 8))
    for index, value in [(1, "relu"), (2, "max_pool"), (3, "flatten"), (5, "end")]:
        app.get_field(f"module/{index}").select_option(value)
    app.get_field("loss").select_option("mse")
    for key, text in [("0/stride", "(2, 2)"), ("0/padding", "1"), ("2/size", "2"), ("2/stride", "2")]:
        app.get_field(f"module/{key}").fill(text)
    app.get_field("input_shape").fill("1, 8, o")
    expect_blocked(app, "must be numbers")
    app.page.keyboard.press("Backspace")
    app.page.keyboard.type("18", delay=60)  # The form is rebuilt between keystrokes.
    expect_blocked(app, "4.weight is 3 × 8")
    expect(app.get_field("input_shape")).to_have_value("1, 8, 18")
    app.get_field("input_shape").fill("1x8x8")
    step = confirm_import(app)
    assert [layer["type"] for layer in step["layers"]] == ["conv2d", "max_pool", "flatten", "dense"]
    assert (step["layers"][0]["stride"], step["layers"][0]["padding"], step["data"]["size"]) == ([2, 2], 1, 8)
