"""Links, saved files and exports."""

import json
import shlex
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from nablascope.engine import run

FIXTURES = Path(__file__).parent / "fixtures"
STEP = {
    "layers": [{"type": "dense", "name": "it's <b>$x", "units": 2, "activation": "tanh"}],
    "input": [[0.5, -1]],
    "target": [[1, 0]],
}
CELL = "it's <b>$x.W.grad[1,0]"


def click_export_item(app, item):
    app.page.locator("[popovertarget=export-menu]").click()
    app.get_button(item).click()


def capture_download(app, action):
    with app.page.expect_download() as download:
        action()
    return download.value.path()


def open_file(app, file):
    with app.page.expect_file_chooser() as chooser:
        click_export_item(app, "Open a saved file…")
    chooser.value.set_files(file)


def assert_fixture_values(app, name, cell):
    """Users keep links and files. If this fails, fix the code or add a format version; never change the fixtures."""
    app.page.wait_for_selector(f'#inspector[data-cell="{cell}"]', state="attached")
    expected = json.loads((FIXTURES / "format-1.numbers.json").read_text())[name]
    actual = app.evaluate_module(
        "state/session.js",
        """const {parseCellAddress} = await import("./static/api/trace.js"), {trace} = m.session;
        const getValue = (key) => trace.response[key] ?? trace.getValue(parseCellAddress(key));
        return Object.fromEntries(x.map((key) => [key, getValue(key)]));""",
        list(expected),
    )
    assert actual == pytest.approx(expected, rel=1e-10)
    assert app.view["sample"] == 1


def test_a_format_1_link_and_file_keep_their_numbers(app):
    app.page.goto(f"{app.server}/{(FIXTURES / 'format-1.link').read_text().strip()}")
    assert_fixture_values(app, "link", "conv2d1.W.grad[1,0,2,1]")
    open_file(app, FIXTURES / "format-1.nablascope.json")
    assert_fixture_values(app, "file", "lstm1.c.delta[1,2,0]")

    before = app.step
    for content, cause in [
        ('{"format": 1, "step": {"lay', "not a saved network"),
        ('{"format": 2, "step": {}}', "newer"),
        ('{"format": 1, "step": {"layers": [{"type": "dense"}]}}', "units"),
    ]:
        open_file(app, {"name": "a.json", "mimeType": "application/json", "buffer": content.encode()})
        expect(app.page.locator("#notifications")).to_contain_text(cause)
    assert app.step == before


def test_a_link_restores_everything_and_a_large_state_goes_in_a_file(new_app):
    app, other = new_app(permissions=["clipboard-read", "clipboard-write"]), new_app()
    app.open(STEP, {"cell": CELL}).get_field("layers/0/activation").select_option("sigmoid")
    app.get_button("Share").click()
    app.get_button("Copy").click()
    expect(app.get_button("Copied")).to_be_visible()
    other.page.goto(app.page.evaluate("navigator.clipboard.readText()"))
    assert (other.wait_for_status().step, other.view) == (app.step, app.view)
    assert (other.step["layers"][0]["activation"], other.view["cell"]) == ("sigmoid", CELL)
    frame = app.page.get_by_label("Embed in a page").input_value()
    other.page.goto(ElementTree.fromstring(frame).get("src"))
    assert other.wait_for_status().step == app.step
    expect(other.page.locator("#editor")).to_be_hidden()
    other.open()

    random = np.random.default_rng(0)
    large = STEP | {"input": random.random((500, 14)).tolist(), "target": [[1, 0]] * 500}
    app.open(large).get_button("Share").click()
    expect(app.page.get_by_role("dialog")).to_contain_text("too large for a link")
    open_file(other, capture_download(app, app.page.get_by_role("dialog").get_by_text("Save to a file").click))
    expect(other.page.locator("#notifications")).to_contain_text("Opened")
    assert other.step == large


def test_a_comparison_made_from_the_first_lesson_is_exported_with_its_legend(app):
    app.open().get_field("data").select_option("remember")
    app.wait_for_status().get_field("layers/0/type").select_option("rnn")
    assert [(layer["type"], layer.get("output")) for layer in app.wait_for_status().step["layers"]] == [
        ("rnn", "last"),
        ("dense", None),
    ]
    expect(app.page.locator("#lesson p")).to_have_text(["You have changed the network. Reset the lesson"])
    for name in ("Gradient flow", "Compare", "RNN, GRU and LSTM"):
        app.get_button(name).click()
    expect(app.page.locator(".chart-frame .legend > *").nth(1)).to_have_text("2. GRU")

    click_export_item(app, "A figure, as PNG or SVG…")
    app.page.get_by_role("dialog").get_by_role("combobox").select_option(label="Each network's gradient norm by layer")
    svg = ElementTree.parse(capture_download(app, app.get_button("Download SVG").click)).getroot()
    assert "2. GRU" in svg.itertext()


def test_exports(app, client):
    app.open(STEP, {"cell": CELL})
    trace, address = run(STEP), CELL.partition("[")[0]
    with np.load(capture_download(app, lambda: click_export_item(app, "Every array, as .npz"))) as archive:
        assert archive[address].tolist() == trace[address].tolist()
    assert (
        json.loads(capture_download(app, lambda: click_export_item(app, "Every array, as JSON")).read_text())["loss"]
        == trace.loss
    )

    click_export_item(app, "An array, as CSV…")
    table = np.loadtxt(
        capture_download(app, app.get_button("Download CSV").click), delimiter=",", skiprows=1, encoding="utf-8"
    )
    assert table[:, 1:].tolist() == trace[address].tolist()

    click_export_item(app, "curl command…")
    _, url, *_, body = shlex.split(app.page.get_by_role("textbox", name="curl command").input_value())
    assert (url, json.loads(body)) == (f"{app.server}/api/step", STEP)
    app.page.keyboard.press("Escape")

    click_export_item(app, "PyTorch script…")
    script = capture_download(app, app.get_button("Download step.py").click).read_text()
    assert script == client.post("/api/export/pytorch", json={"step": STEP}).text
    app.page.keyboard.press("Escape")

    click_export_item(app, "A figure, as PNG or SVG…")
    app.page.get_by_role("dialog").get_by_role("combobox").select_option(label=STEP["layers"][0]["name"])
    svg = ElementTree.parse(capture_download(app, app.get_button("Download SVG").click)).getroot()
    texts = ["".join(text.itertext()) for text in svg.iterfind(".//{*}text")]
    assert {"it's <b>$x", f"{trace[address][0, 1]:.3g}"} <= set(texts)
    with Image.open(capture_download(app, app.get_button("Download PNG").click)) as image:
        assert image.width == 3 * int(svg.get("width"))
        assert np.ptp(np.asarray(image.convert("RGB")), axis=2).max() > 60  # some cell has a color


def test_a_format_1_link_with_booleans_and_numeric_strings_opens_with_the_same_numbers(app):
    assert app.open(STEP | {"input": [["1_0", True]]}).step["input"] == [[10, 1]]
