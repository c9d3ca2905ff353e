"""The player, quiz mode, the worked solution and applying the update."""

import pytest
from playwright.sync_api import expect

from support.pages import DENSE, LSTM

PROGRESS = "return m.overlayState.progress && [m.overlayState.progress.address, m.overlayState.progress.timeStep]"


def test_the_keyboard_plays_a_whole_pass_with_no_request_and_no_redraw(app, client):
    page = app.open(LSTM).page
    page.keyboard.press("ArrowRight")
    expect(page.locator(".frame-caption")).to_be_visible()
    expect(page.locator(".overlay-layer .pending-mask").first).to_be_visible()
    expect(page.locator(".loss b")).to_have_text("?")
    app.evaluate_module(
        "components/heatmaps/heatmap-grid.js",
        "for (const grid of m.heatmapGrids) for (const row of grid.rows) row.render()",
    )
    page.evaluate("() => { window.redraws = 0; Plotly.react = Plotly.newPlot = Plotly.redraw = () => redraws++; }")
    requests = []
    page.on("request", lambda request: request.resource_type == "fetch" and requests.append(request.url))

    stages = client.post("/api/order", json={"step": LSTM}).json()[1:]
    expected = [[each["address"], t] for stage in stages for t in stage["times"] or [None] for each in stage["arrays"]]
    played = []
    for _ in expected:
        played.append(app.evaluate_module("components/heatmaps/overlays.js", PROGRESS))
        expect(page.locator(".overlay-layer .active").first).to_be_in_viewport()
        page.keyboard.press("ArrowRight")

    assert played == expected
    assert [time for address, time in played if address == "cell.c.delta"] == [2, 1, 0]
    expect(page.locator(".overlay-layer .pending-mask")).to_have_count(0)
    assert (requests, page.evaluate("redraws")) == ([], 0)


def test_playback_advances_until_a_phase_is_selected(app):
    page = app.open(DENSE).page
    app.get_button("Play or pause").click()
    expect(page.locator(".frame-caption p")).to_have_text("The output of “hidden”")
    app.get_button("Backward").click()
    expect(page.locator(".frame-caption p")).to_have_text(
        "The derivative of the loss with respect to the output of “out”"
    )
    expect(app.get_button("Play or pause")).to_have_text("▶")
    page.keyboard.press("Escape")
    expect(page.locator(".overlay-layer .pending-mask")).to_have_count(0)


def test_quiz_mode_reveals_only_the_clicked_value(app):
    page = app.open(DENSE).page
    app.get_button("Display").click()
    page.get_by_label("Hide the values").check()
    page.keyboard.press("Escape")
    masks = page.locator('[data-layer="hidden"] .quiz-mask')
    expect(masks).to_have_count(2 + 6 + 3 + 4 * 3)  # δx, the two gradients, and z and a with their δ
    expect(page.get_by_text("before the update")).to_be_hidden()
    app.click_cell("hidden.z.value[0,1]")
    expect(masks).to_have_count(22)


def test_the_worked_solution_shows_each_computation(app):
    step_request = {
        "layers": [{"type": "dense", "name": "out", "units": 1}],
        "input": [[1, 2]],
        "target": [[1]],
        "params": {"out.W": [[3, 4]]},
    }
    app.open(step_request).get_button("Display").click()
    app.get_button("Worked solution…").click()
    solution = app.page.locator(".solution")
    expect(solution).to_contain_text("out.z.value[0,0] = 3 × 1 + 4 × 2 + 0 = 11")
    expect(solution).to_contain_text("out.W.grad[0,1] = 10 × 2 = 20")
    expect(solution).to_contain_text("out.W.updated[0,1] = 4 + (−1) × 0.1 × 20 = 2")
    app.page.emulate_media(media="print")
    expect(app.page.locator("#editor")).to_be_hidden()


def test_only_step_follows_the_time_cursor(app):
    step_request = {**LSTM, "layers": [{"type": "rnn", "name": "cell", "units": 3}, LSTM["layers"][1]]}
    app.open(step_request).page.get_by_label("Only this time step's loss").check()
    app.wait_for_status().get_field("time").fill("1")
    assert app.wait_for_status().step["loss"]["only_step"] == 1
    assert [any(column) for column in zip(*app.get_plotted_heatmap("cell.h.delta")["z"], strict=True)] == [
        True,
        True,
        False,
    ]


def test_apply_update_sets_the_updated_parameters_unless_the_stream_is_truncated(app, client):
    page = app.open(DENSE).page
    first_line = client.post("/api/train", json={"step": DENSE, "steps": 1}).text.splitlines(keepends=True)[0]
    page.route(
        "**/api/train*", lambda route: route.fulfill(content_type="application/x-ndjson", body=first_line), times=1
    )
    app.get_button("Apply this update").click()
    expect(page.get_by_text("be reached")).to_be_visible()
    assert app.step == DENSE

    app.get_button("Apply this update").click()
    expect(page.locator("#undo")).to_be_enabled()
    expected = client.post("/api/step", json=DENSE).json()["parameters"]["out.b"]["updated"]
    assert app.step["params"]["out.b"] == pytest.approx(expected)
