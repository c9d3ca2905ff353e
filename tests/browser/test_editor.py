"""Editing a network in the page, comparing the plotted values with the API's."""

import time

import numpy as np
import pytest
from playwright.sync_api import expect

from nablascope.engine.layers.registry import LAYER_TYPES
from support.pages import DENSE, assert_plots_match


def add_layer(app, layer_type, list_key="layers"):
    app.get_field(f"{list_key}/add").select_option(layer_type)
    app.wait_for_status()


def set_field(app, key, value):
    control = app.get_field(key)
    if control.evaluate("element => element.tagName") == "SELECT":
        control.select_option(value)
    else:
        control.fill(str(value))
    app.wait_for_status()


def get_target(app):
    return app.evaluate_module("state/session.js", "return m.session.trace.getNestedArray('loss.target.value')")


def test_an_edit_redraws_every_array_with_the_apis_numbers(app, client):
    app.open(DENSE)
    set_field(app, "layers/0/units", 5)
    set_field(app, "layers/0/activation", "tanh")
    app.get_field("input").fill("1/4, −2, 3")
    expect(app.page.locator("[data-shape-of=input]")).to_have_text("3")
    app.get_field("target").fill("1 0.5")
    expect(app.page.locator(".overview")).to_contain_text("target 0.5")

    assert app.step["input"] == [[0.25, -2, 3]]
    assert get_target(app) == [[1, 0.5]]
    expect(app.page.locator("[data-count-of=all]")).to_have_text("32 parameters")
    assert_plots_match(app, client)


def tab_to(app, key, backwards=False):
    for _ in range(60):
        app.page.keyboard.press("Shift+Tab" if backwards else "Tab")
        if app.page.evaluate("document.activeElement.dataset.key") == key:
            return
    pytest.fail(f"Tab never reaches {key}")


def type_slowly(app, key, text, backwards=False):
    """Wait for each keystroke's evaluation, so that every partially typed number is run and repaired."""
    tab_to(app, key, backwards)
    app.page.keyboard.press("ControlOrMeta+a")
    for character in text:
        app.page.keyboard.type(character)
        app.page.wait_for_timeout(50)
        app.page.wait_for_selector("body:not([data-status=running])", state="attached")
    expect(app.get_field(key)).to_have_value(text)


def test_a_network_in_the_x_w_convention_is_entered_by_keyboard(app):
    layers = [{"type": "dense", "name": name, "units": units} for name, units in (("hidden", 3), ("out", 2))]
    app.open({"layers": layers, "input": [[0, 0]], "target": [[0, 1]]}, {"open": "layers/1"})
    type_slowly(app, "layers/1/units", "1")
    expect(app.page.locator("#error-banner")).to_contain_text("target has shape 1 × 2")
    type_slowly(app, "target", "1")
    tab_to(app, "params/more")
    app.page.keyboard.press("Enter")
    type_slowly(app, "params/hidden.W", "1 2 3\n4 5 6")
    expect(app.page.locator("#editor")).to_contain_text("The shape is 2 × 3, expected 3 × 2")
    tab_to(app, "transposed", backwards=True)
    app.page.keyboard.press("Space")
    type_slowly(app, "params/hidden.b", "0，0。5，0")
    type_slowly(app, "params/out.W", "1\n0\n-1")
    type_slowly(app, "input", "1, 2", backwards=True)  # after its first digit, hidden.W doesn't fit

    # hidden = (9, 12.5, 15), out = -6, and so δ = -7 there.
    expect(app.page.locator(".loss b")).to_have_text("24.5")
    assert app.step["params"]["hidden.W"] == [[1, 4], [2, 5], [3, 6]]
    expect(app.page.locator(".notification")).to_have_count(0)


def test_a_one_unit_rnn_with_an_initial_state(app):
    set_field(app.open(DENSE), "layers/0/type", "rnn")
    app.get_field("layers/1").click()
    app.get_button("Remove").click()
    expect(app.get_field("layers/add")).to_be_focused()
    app.wait_for_status("error").get_field("layers/0").click()
    app.get_field("layers/0/units").fill("1")
    type_slowly(app, "input", "1\n2\n3")
    type_slowly(app, "target", "0, 1, 0")
    expect(app.page.locator("[data-shape-of='layers/0']")).to_contain_text("3 steps × 1")
    app.get_field("layers/0/more").click()
    set_field(app, "layers/0/initial_state/h", "1/2")

    (layer,) = app.step["layers"]
    assert (layer["units"], layer.get("activation"), layer["initial_state"]) == (1, None, {"h": [0.5]})
    assert (app.step["input"], get_target(app)) == ([[[1], [2], [3]]], [[[0], [1], [0]]])


def test_an_invalid_edit_shows_an_error_at_its_field_and_keeps_the_heatmaps(app):
    app.open(DENSE)
    before = app.get_plotted_heatmap("hidden.W.value")
    app.get_field("layers/0/units").fill("0")
    app.wait_for_status("error")
    expect(app.get_field("layers/0/units")).to_have_attribute("aria-invalid", "true")
    expect(app.page.locator("#editor .field-error")).to_contain_text("must be at least 1")
    assert app.get_plotted_heatmap("hidden.W.value") == before

    app.page.keyboard.press("Control+z")
    assert app.wait_for_status().step == DENSE
    expect(app.page.locator("#editor .field-error")).to_have_count(0)


def test_generated_data_is_offered_for_a_shape_mismatch_only(app):
    app.open(DENSE).get_field("layers/0/units").fill("0")
    expect(app.wait_for_status("error").get_button("Use generated data")).to_have_count(0)
    set_field(app, "layers/0/units", 3)
    app.get_field("target").fill("1 2 3\n4 5 6")
    app.get_button("Use generated data").click()
    assert app.wait_for_status().step["data"]["task"] == "random"


def test_a_late_response_never_overwrites_a_newer_one(app):
    app.open(DENSE)
    pending_routes = []
    app.page.route("**/api/step*", lambda route: pending_routes.append((route, route.fetch())), times=1)
    app.get_field("layers/0/units").fill("4")
    while not pending_routes:
        app.page.wait_for_timeout(20)
    set_field(app, "layers/0/units", 6)
    pending_routes[0][0].fulfill(response=pending_routes[0][1])
    app.page.wait_for_timeout(200)
    assert len(app.get_plotted_heatmap("hidden.W.value")["z"]) == 6


def test_weights_stay_with_their_layer_through_moves_and_renames(app):
    weights = [[1, 2], [3, 4]]
    layers = [{"type": "dense", "units": 2}, {"type": "dense", "units": 2}]
    app.open({**DENSE, "layers": layers, "params": {"dense1.W": weights}})
    app.get_button("Move down").click()
    expect(app.get_field("layers/1")).to_be_focused()
    app.wait_for_status().page.locator(".settings summary").click()
    app.get_field("layers/1/name").fill("dense2")
    app.page.keyboard.press("Enter")
    expect(app.page.locator("#editor .field-error")).to_contain_text("must be unique")
    app.get_field("layers/1/name").fill("<b>mine")

    assert [layer["name"] for layer in app.wait_for_status().step["layers"]] == ["dense2", "<b>mine"]
    assert app.step["params"] == {"<b>mine.W": weights}
    expect(app.page.locator(".card h2").nth(1)).to_have_text("<b>mine")


def test_reload_and_back_lose_nothing(app):
    app.open(DENSE)
    set_field(app, "layers/0/activation", "relu")
    first = app.step
    set_field(app, "seed", 7)
    app.click_cell("out.W.grad[1,2]")
    step, view = app.step, app.view

    app.page.reload()
    assert (app.wait_for_status().step, app.view) == (step, view)
    app.page.wait_for_timeout(500)
    link = app.page.url
    app.page.go_back()
    expect(app.get_field("seed")).to_have_value("0")
    assert app.wait_for_status().step == first

    app.page.goto("about:blank")
    app.page.goto(link)
    assert (app.wait_for_status().step, app.view["cell"]) == (step, view["cell"])


def test_a_slow_reload_keeps_the_edit_made_just_before_it(app):
    def delay_response(route):
        time.sleep(0.8)  # the address bar is written meanwhile
        route.continue_()

    app.open(DENSE).page.wait_for_timeout(500)
    app.page.route(f"{app.server}/", delay_response)
    with app.page.expect_event("domcontentloaded"):
        app.evaluate_module("state/store.js", "m.amendEdit({step: {...m.state.step, seed: 7}}); location.reload();")
    assert app.wait_for_status().step["seed"] == 7


@pytest.mark.parametrize("navigates_back", [True, False])
def test_a_reload_while_the_page_starts_never_opens_another_entry(app, navigates_back):
    app.open(DENSE | {"seed": 77})
    if navigates_back:
        app.page.goto(f"{app.server}/?lang=en#lesson=gru")
        app.wait_for_status()
    pending_routes = []
    app.page.route("**/api/examples", lambda route: pending_routes.append(route))
    with app.page.expect_request("**/api/examples"):
        app.page.go_back() if navigates_back else app.page.goto(f"{app.server}/?lang=en#lesson=gru")
    with app.page.expect_request("**/api/examples"):
        app.page.reload()
    app.page.unroute("**/api/examples")
    app.wait_for_status()
    assert (app.step.get("seed") == 77, app.view.get("lesson")) == ((True, None) if navigates_back else (False, "gru"))


def test_a_damaged_link_is_reported_and_opens_a_lesson(app):
    app.page.goto(f"{app.server}/#s=eJyrVkrLL8pNLFGy")
    expect(app.wait_for_status().page.locator("#notifications")).to_contain_text("damaged")
    assert app.view["lesson"]


def test_the_json_view_applies_only_a_request_that_runs(app):
    app.open(DENSE).get_button("JSON").click()
    textarea = app.page.locator("dialog textarea")
    text = textarea.input_value()
    textarea.fill(text.replace('"units": 3', '"unit": 3'))
    app.get_button("Apply").click()
    expect(app.page.locator("dialog .error")).to_contain_text("units")
    textarea.fill(text.replace('"units": 3', '"units": 4'))
    app.get_button("Apply").click()
    expect(app.page.locator("dialog")).to_have_count(0)
    assert app.wait_for_status().step["layers"][0]["units"] == 4


def test_applying_the_update_starts_the_next_iteration(app, client):
    first = client.post("/api/step", json=DENSE).json()
    app.open(DENSE).get_button("Apply this update").click()
    expect(app.page.locator(".loss b")).to_have_text(f"{first['loss_after']:.4g}")
    np.testing.assert_array_equal(app.step["params"]["out.W"], first["parameters"]["out.W"]["updated"])


def test_every_layer_type_can_be_added_and_has_a_card(app, client):
    start = {"layers": [{"type": "dense", "name": "out", "units": 2}], "data": {"task": "random"}}
    app.open(start)
    for layer_type in LAYER_TYPES:
        add_layer(app, layer_type)
        assert layer_type in [layer["type"] for layer in app.step["layers"]]
        assert_plots_match(app, client, f"{layer_type}1.a")
        app.page.locator("#undo").click()
        assert app.wait_for_status().step == start


def test_a_three_width_text_cnn_from_the_forms_alone(app, client):
    app.open({"layers": [{"type": "dense", "name": "out", "units": 2}], "data": {"task": "random"}})
    add_layer(app, "embedding")
    set_field(app, "data", "sentence")
    assert [layer["type"] for layer in app.step["layers"]] == ["embedding", "global_max_pool", "dense"]
    app.get_field("layers/1").click()
    set_field(app, "layers/1/type", "parallel")
    branch = "layers/1/branches/0"
    app.get_button("Remove this branch").last.click()
    app.wait_for_status().get_field(f"{branch}/0").click()
    set_field(app, f"{branch}/0/type", "conv1d")
    add_layer(app, "global_max_pool", branch)
    for index, width in ((1, 3), (2, 4)):
        app.get_field("layers/1/branch").click()
        app.wait_for_status().get_field(f"layers/1/branches/{index}/0").click()
        set_field(app, f"layers/1/branches/{index}/0/kernel", width)

    branches = app.step["layers"][1]["branches"]
    assert [(convolution["kernel"], pool["type"]) for convolution, pool in branches] == [
        (width, "global_max_pool") for width in (2, 3, 4)
    ]
    assert_plots_match(app, client)


def test_an_encoder_decoder_from_the_forms_alone(app, client):
    app.open({**DENSE, "input": None, "target": None, "data": {"task": "random"}})
    set_field(app, "layers/0/type", "encoder_decoder")
    set_field(app, "layers/0/cell", "lstm")
    set_field(app, "data", "reverse")
    set_field(app, "data/length", 4)
    app.get_field("sample").fill("2")

    assert app.step["layers"][0]["cell"] == "lstm"
    assert app.step["loss"]["type"] == "cross_entropy"
    assert_plots_match(app, client, sample=2)


@pytest.mark.parametrize("failure", ["connection", "gateway"])
def test_the_page_reports_an_unreachable_server_and_reconnects(app, failure):
    app.open(DENSE)
    app.page.route("**/*", lambda route: route.abort() if failure == "connection" else route.fulfill(status=502))
    app.get_field("layers/0/units").fill("4")
    expect(app.page.locator("#error-banner")).to_contain_text("can't be reached")
    app.page.unroute("**/*")
    assert len(app.wait_for_status().get_plotted_heatmap("hidden.W.value")["z"]) == 4
    app.errors[:] = [error for error in app.errors if "Failed to load resource" not in error]


def test_typing_a_number_keeps_the_lengths_of_a_padded_batch(app):
    layers = [{"type": "rnn", "units": 1, "output": "last"}]
    app.open({"layers": layers, "input": [[[1], [2]], [[3], [0]]], "lengths": [2, 1], "target": [[0], [0]]})
    app.get_field("input").fill("[[[5], [2]], [[3], [0]]]")
    assert (app.wait_for_status().step["input"][0][0], app.step["lengths"]) == ([5], [2, 1])


def test_initial_weights_survive_an_update_and_a_reload(app):
    initial_params = {"out.b": [0.25, 0.5]}
    app.open(DENSE | {"params": initial_params}).get_button("Apply this update").click()
    expect(app.page.locator("#undo")).to_be_enabled()
    app.page.reload()
    assert (
        app.wait_for_status().evaluate_module(
            "state/initial-parameters.js", "return m.restoreInitialParameters(x).params", app.step
        )
        == initial_params
    )
