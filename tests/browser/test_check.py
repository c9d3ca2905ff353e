"""The view "Check my backprop", from the download to the verdict."""

import json
import subprocess
import sys

import numpy as np
from playwright.sync_api import expect

from support.browser import PHONE_VIEWPORT
from support.course_programs import CLASSIFIER, SEQUENCE_MODEL, run_classifier, run_sequence_model
from support.student_programs import run_lstm

VIEW = {"name": "check"}
TWO_LAYERS = {
    "layers": [
        {"type": "dense", "name": 'my "first"', "units": 3, "activation": "tanh"},
        {"type": "dense", "name": "out", "units": 2},
    ],
    "input": [[0.5, -1.0], [0.2, 0.8]],
    "target": [[1.0, 0.0], [0.0, 1.0]],
}
USER_PASS = """
h = np.tanh(x @ my__first__W.T + my__first__b)
d_out = (h @ out_W.T + out_b - y) / len(x)
d_h = d_out @ out_W * {slope}
mine["out.W.grad"], mine['my "first".W.grad'] = d_out.T @ h, d_h.T @ x
"""


def upload_file(app, path):
    with app.page.expect_file_chooser() as chooser:
        app.get_button("Choose a file").click()
    chooser.value.set_files(path)


def reload_after_state_saved(app):
    """Reload once `history.state` holds the current view, which the page writes shortly after each change."""
    wait = "const { state } = await import('./static/state/store.js'), text = JSON.stringify;"
    wait += "while (text(history.state?.view) !== text(state.view)) await new Promise(requestAnimationFrame);"
    app.page.evaluate(f"async () => {{ {wait} }}")
    app.page.reload()
    app.wait_for_status()


def test_the_round_trip_finds_a_bug_and_passes_after_the_fix(app, tmp_path):
    page = app.open(TWO_LAYERS, VIEW).page
    with page.expect_download() as download:
        app.get_button("Download given.npz").click()
    download.value.save_as(tmp_path / download.value.suggested_filename)
    python = page.get_by_label("Python", exact=True).input_value()

    def run_user_code(slope):
        script = python.replace("np.savez", USER_PASS.format(slope=slope) + "np.savez")
        subprocess.run([sys.executable, "-"], input=script.encode(), cwd=tmp_path, check=True)
        upload_file(app, tmp_path / "mine.npz")

    run_user_code("1")
    expect(page.locator(".diagnosis h2")).to_have_text('First wrong array: my "first".W.grad')
    expect(page.locator(".cause")).to_have_attribute("data-kind", "missing_derivative")
    run_user_code("(1 - h**2)")
    expect(page.locator(".diagnosis")).to_contain_text("All 2 of your arrays are correct")
    reload_after_state_saved(app)
    expect(page.locator(".diagnosis")).to_contain_text("All 2 of your arrays are correct")
    app.get_field("seed").fill("5")
    expect(page.locator(".diagnosis h2")).to_have_text("First wrong array: out.W.grad")


def test_a_dropped_lstm_shows_the_time_step_the_element_and_the_difference(app):
    request, mine = run_lstm("no dc_next")
    step, arrays = json.loads(json.dumps([request, mine], default=np.ndarray.tolist))
    page = app.open(step, VIEW).page
    transfer = page.evaluate_handle(
        "(text) => { const t = new DataTransfer(); t.items.add(new File([text], 'mine.json')); return t }",
        json.dumps(arrays),
    )
    page.dispatch_event(".drop-zone", "drop", {"dataTransfer": transfer})
    expect(page.locator(".first-mismatch")).to_contain_text("m.c.delta[0,2,0] (sample 1, time step 3)", timeout=30_000)
    expect(page.locator("[data-view=check] .overlay-layer .selected")).to_have_count(3)
    drawn = app.evaluate_module(
        "components/heatmaps/heatmap-grid.js",
        """const { rows } = [...m.heatmapGrids].find((grid) => grid.title === x);
        return rows.flatMap((row) => row.layout.blocks.map((block) => [...block.panel.data]));""",
        "m.c.delta",
    )
    actual, expected = mine["m.c.delta"].ravel(), run_lstm()[1]["m.c.delta"].ravel()
    np.testing.assert_allclose(drawn, [actual, expected, actual - expected], atol=1e-12)

    app.get_button("m.b_f.grad").click()
    expect(page.locator(".first-mismatch")).to_contain_text("m.b_f.grad[0]")
    app.get_button("Explain the expected value").click()
    expect(page.locator("#inspector")).to_have_attribute("data-cell", "m.b_f.grad[0]")


def test_pasting_and_bad_files_on_a_phone(new_app, tmp_path):
    app = new_app(viewport=PHONE_VIEWPORT)
    step = {"layers": [{"type": "dense", "name": "d", "units": 1}], "params": {"d.W": [[1, 1]]}}
    page = app.open(step | {"input": [1, 2], "target": [1]}, VIEW).page
    text = page.get_by_label("Your array, as your program prints it")
    text.fill("[[1, 2], [3]]")
    expect(page.locator(".paste .error")).to_be_visible()
    text.fill("tensor([[-2., -4.]])")
    expect(page.locator(".paste")).to_contain_text("Parsed with shape 1 × 2:[[-2, -4]]")
    app.get_button("Check these numbers").click()
    expect(page.locator(".cause")).to_have_attribute("data-kind", "sign")

    (tmp_path / "cut.npz").write_bytes(b"PK\x03\x04 cut short")
    upload_file(app, tmp_path / "cut.npz")
    expect(page.locator(".array-inputs .error")).to_contain_text("cut.npz")
    np.save(tmp_path / "db.npy", [2.0])
    upload_file(app, tmp_path / "db.npy")
    page.get_by_label("The address of").select_option("d.b.grad")
    expect(page.locator(".array-list li")).to_contain_text(["2 of 2 wrong", "correct"])
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]


def test_arrays_that_are_too_large_for_the_url_get_a_warning(app, tmp_path):
    step = {"layers": [{"type": "dense", "name": "d", "units": 110}], "input": [0] * 100, "target": [0] * 110}
    page = app.open(step, VIEW).page
    np.savez(tmp_path / "mine.npz", **{"d.W.grad": np.zeros((110, 100))})
    upload_file(app, tmp_path / "mine.npz")
    expect(page.locator(".diagnosis")).to_contain_text("1 array matches")
    expect(page.get_by_text("After a reload, submit them again.")).to_be_visible()
    reload_after_state_saved(app)
    expect(page.get_by_text("Submit them again.")).to_be_visible()


def test_time_major_arrays_and_stacked_gates_lead_to_the_bug(app, tmp_path):
    request, mine = run_lstm("no f")
    page = app.open(json.loads(json.dumps(request, default=np.ndarray.tolist)), VIEW).page
    lines = page.get_by_label("Python", exact=True).input_value().splitlines()
    split = next(line for line in lines if line.startswith("# mine |=")).replace("ifog", "ifgo")
    script = {"np": np, "mine": {}, "dW_x": np.vstack([mine[f"m.W_x{gate}.grad"] for gate in "ifgo"])}
    exec(split.removeprefix("# "), script)
    np.savez(tmp_path / "mine.npz", **script["mine"], **{"m.h.value": mine["m.h.value"].transpose(1, 2, 0)})
    upload_file(app, tmp_path / "mine.npz")
    expect(page.locator(".cause")).to_have_attribute("data-kind", "transposed")
    page.get_by_role("button", name="transpose them").click()
    expect(page.locator(".cause")).to_have_attribute("data-kind", "missing_factor", timeout=30_000)


def download_given(app, label="Download given.npz"):
    with app.page.expect_download() as download:
        app.get_button(label).click()
    app.wait_for_status()
    with np.load(download.value.path()) as archive:
        return dict(archive)


def submit_arrays(app, directory, arrays):
    np.savez(directory / "mine.npz", **arrays)
    upload_file(app, directory / "mine.npz")


def test_an_omitted_bias_shows_by_default_and_per_sample_deltas_pass(app, tmp_path):
    page = app.open(CLASSIFIER, VIEW).page
    page.get_by_label("First randomize parameters").uncheck()
    original = download_given(app)
    assert app.step == CLASSIFIER
    submit_arrays(app, tmp_path, run_classifier(original, "no b1", "no b2"))
    expect(page.locator(".diagnosis.partial")).to_contain_text("Code that omits h.b, o.b would also pass")
    download_given(app, "Randomize them and download given.npz")
    expect(page.locator(".diagnosis")).to_contain_text("from the previous numbers")
    app.get_button("Undo").first.click()
    expect(page.locator(".diagnosis.partial")).to_be_visible()

    given = download_given(app.open(CLASSIFIER, VIEW))
    np.testing.assert_array_equal(given["h.W.value"], original["h.W.value"])
    submit_arrays(app, tmp_path, run_classifier(given, "no b1", "no b2"))
    expect(page.locator(".cause")).to_have_attribute("data-kind", "missing_bias")
    submit_arrays(app, tmp_path, run_classifier(given))
    expect(page.locator(".diagnosis.correct")).to_contain_text("omit the mean over samples")


def test_code_that_starts_from_zeros_can_drop_the_initial_state(app, tmp_path):
    page = app.open(SEQUENCE_MODEL, VIEW).page
    submit_arrays(app, tmp_path, run_sequence_model(download_given(app), "zero h0"))
    app.get_button("My network always starts from 0").click()
    expect(page.locator(".diagnosis")).to_contain_text("6 arrays match")
    assert not download_given(app)["r.h0.value"].any()


def test_nan_is_a_wrong_element_and_an_error_suspends_the_verdict(app, tmp_path):
    page = app.open(CLASSIFIER, VIEW).page
    mine, passed = run_classifier(download_given(app)), page.locator("[data-view=check] .correct")
    submit_arrays(app, tmp_path, mine | {"h.b.grad": mine["h.b.grad"] * [1, np.nan, np.inf, 1]})
    expect(page.locator(".first-mismatch")).to_contain_text("2 of 4. The first is h.b.grad[1]: yours is NaN or ∞")
    reload_after_state_saved(app)
    expect(page.locator(".cause")).to_have_attribute("data-kind", "non_finite")

    submit_arrays(app, tmp_path, mine)
    expect(passed).to_have_count(9)
    (tmp_path / "cut.npz").write_bytes(b"PK\x03\x04 cut short")
    upload_file(app, tmp_path / "cut.npz")
    expect(passed).to_have_count(0)
    reload_after_state_saved(app)
    app.get_button("Check my previous arrays").click()
    expect(passed).to_have_count(9)

    text = page.get_by_label("Your array, as your program prints it")
    text.fill("[[1, 2], [3]]")
    expect(passed).to_have_count(0)
    text.fill("[nan -inf 1.]")
    expect(page.locator(".paste")).to_contain_text("[NaN, -Infinity, 1]")
    expect(passed).to_have_count(9)

    app.evaluate_module("state/store.js", "m.updateRequest({ ...m.state.step, input: [[true]] })")
    expect(passed).to_have_count(0)
    app.get_button("Undo").first.click()
    expect(passed).to_have_count(9)


def test_stored_booleans_and_strings_convert_to_the_numbers_that_numpy_made(app):
    elements = [True, False, "1_0", " -2.5e-1 ", "３"]
    layers = [{"type": "rnn", "name": "1", "units": 5, "bias": True, "initial_state": {"h": elements}}]
    stored = {"layers": layers, "input": [elements], "params": {"1.b": elements}, "labels": {"classes": ["1"]}}
    converted = app.open(CLASSIFIER).evaluate_module(
        "state/legacy-arrays.js", "return m.convertLegacyArrays(x)", stored
    )
    numbers = [1, 0, 10, -0.25, 3]
    expected = stored | {"input": [numbers], "params": {"1.b": numbers}}
    expected["layers"] = [layers[0] | {"initial_state": {"h": numbers}}]
    assert json.dumps(converted) == json.dumps(expected)
