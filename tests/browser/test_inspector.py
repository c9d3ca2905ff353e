"""Explaining a value, following its factors, and editing it."""

import re

import pytest
from playwright.sync_api import expect

from support.pages import CNN, DENSE, LSTM

ZERO = re.compile("^0$")


@pytest.mark.parametrize(
    ("step_request", "start"),
    [(DENSE, "hidden.W.grad[1,0]"), (CNN, "conv.W.grad[1,0,2,1]"), (LSTM, "cell.W_xi.grad[0,1]")],
)
def test_factors_lead_from_a_first_layer_gradient_to_the_loss_and_back(app, step_request, start):
    app.open(step_request).click_cell(start)
    inspector = app.page.locator("#inspector")
    hop_count = 0
    while not inspector.locator('.chip[data-cell^="loss.target"]').count():
        expect(inspector.locator(".finite-difference.agrees")).to_be_visible()
        current_cell = inspector.get_attribute("data-cell")
        inspector.locator('.factors .chip[data-cell*=".delta["]').filter(has_not_text=ZERO).first.click()
        expect(inspector).not_to_have_attribute("data-cell", current_cell)
        hop_count += 1
        assert hop_count < 20

    assert inspector.get_attribute("data-cell").startswith("out.")
    expect(inspector.locator(".breadcrumbs li")).to_have_count(hop_count)
    inspector.locator(".breadcrumbs button").first.click()
    expect(inspector).to_have_attribute("data-cell", start)


def test_operands_are_outlined_and_the_tooltip_is_exact(app, client):
    app.open(DENSE).click_cell("hidden.z.delta[0,1]")
    expect(app.page.locator('[data-layer="out"] .overlay-layer .operand')).to_have_count(4)  # two weights and two δ
    expect(app.page.locator(".edge.operand")).to_have_count(2)
    value = client.post("/api/step", json=DENSE).json()["activations"]["hidden.z"]["delta"][0][1]
    assert float(app.page.locator("#tooltip b").inner_text().replace("−", "-")) == value


def test_following_a_factor_skips_copies(app):
    app.open(CNN).click_cell("out.z.value[0,0]")
    app.page.locator('.chip[data-cell="flat.a.value[0,5]"]').click()
    expect(app.page.locator("#inspector")).to_have_attribute("data-cell", "pool.a.value[0,1,0,1]")


def test_editing_a_weight_recomputes_the_step_and_can_be_undone(app, client):
    app.open(DENSE).page.mouse.dblclick(*app.get_cell_center("out.W.value[1,2]"))
    app.page.locator(".cell-input").fill("3/2")
    app.page.keyboard.press("Enter")

    expect(app.page.locator(".cell-input")).to_have_count(0)
    assert app.wait_for_status().step["params"]["out.W"][1][2] == 1.5
    expect(app.page.locator('[data-layer="out"] .label-layer').get_by_text("1.5", exact=True)).to_have_count(1)
    expect(app.page.locator(".loss b")).to_have_text(f"{client.post('/api/step', json=app.step).json()['loss']:.4g}")
    app.page.locator("#undo").click()
    assert app.wait_for_status().step == DENSE


def test_typed_values_use_the_server_parser_and_invalid_text_is_kept(app):
    page = app.open(DENSE).page
    page.mouse.dblclick(*app.get_cell_center("input.a.value[0,0]"))
    inline_input = page.locator(".cell-input")
    inline_input.fill("1 2")
    inline_input.press("Enter")
    expect(inline_input).to_have_attribute("aria-invalid", "true")
    expect(page.get_by_text("Expected one number")).to_be_visible()
    inline_input.fill("7")
    inline_input.press("Escape")
    expect(inline_input).to_have_count(0)
    assert app.step == DENSE

    app.get_field("value").fill("25%")
    page.keyboard.press("Enter")
    expect(app.get_field("value")).to_have_value("0.25")
    assert app.wait_for_status().step["input"] == [[0.25, -1]]


def test_editing_generated_data_keeps_the_other_values(app, client):
    activations = client.post("/api/step", json=LSTM).json()["activations"]
    app.open(LSTM).click_cell("input.a.value[0,1,2]")
    app.get_field("value").fill("9")
    app.page.keyboard.press("Enter")

    activations["input.a"]["value"][0][1][2] = 9
    assert app.wait_for_status().step["input"] == activations["input.a"]["value"]
    assert app.step["target"] == activations["loss.target"]["value"]


def test_cells_are_reached_by_keyboard_and_shown_as_a_table(app):
    app.open(DENSE).page.locator(".heatmap-row").first.focus()
    for key in ("ArrowRight", "ArrowRight", "ArrowDown", "ArrowDown", "ArrowDown"):
        app.page.keyboard.press(key)
    expect(app.page.locator("#inspector")).to_have_attribute("data-cell", "hidden.W.grad[0,0]")
    app.page.keyboard.press("z")
    expect(app.page.locator("dialog tbody td")).to_have_count(6)


def test_padding_and_overflow_look_different_from_zero(app):
    step_request = {
        "layers": [{"type": "rnn", "name": "r", "units": 1, "activation": "linear", "bias": False}],
        "input": [[[1], [0], [0]], [[0]]],
        "target": [[[0], [0], [0]], [[0]]],
        "params": {"r.W_x": [[1]], "r.W_h": [[1e200]]},
    }
    texts = (
        app.open(step_request)
        .page.locator('[data-layer="r"] .heatmap-row')
        .first.locator(".label-layer > span, .label-layer .cells > span")
    )
    expect(texts.filter(has_text="∞").first).to_be_attached()
    app.get_field("sample").fill("1")
    expect(texts.filter(has_text="·").first).to_be_attached()
    expect(texts.filter(has_text="∞")).to_have_count(0)


def test_tokens_are_not_parsed_as_html(app):
    tokens = ["<s>", "<b>", "&lt;"]
    step_request = {**LSTM, "data": None, "input": [[[1], [2], [3]]], "target": [0], "labels": {"tokens": [tokens]}}
    labels = app.open(step_request).page.locator(".label-layer > span, .label-layer .cells > span").all_text_contents()
    assert set(tokens) <= set(labels)
