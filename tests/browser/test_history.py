"""Typed text and edits survive typos, shape changes, an unreachable server, Undo, Back and a reload."""

import numpy as np
import pytest
from playwright.sync_api import expect

from support.browser import encode_fragment
from support.pages import CNN, DENSE

DENSE_WITH_PARAMS = DENSE | {"params": {"hidden.W": [[1, 2], [3, 4], [5, 6]]}}


def type_text(app, key, text, status="drawn"):
    app.get_field(key).fill(text)
    return app.wait_for_status(status)


def open_weight_inputs(app, step):
    app.open(step).get_field("params/more").click()
    return app


def wait_for_browser_history(app):
    app.page.wait_for_function("!navigation.transition")
    entry_id = app.evaluate_module("state/store.js", "return m.getCurrentEntry().id")
    app.page.wait_for_function("id => history.state?.id === id", arg=entry_id)


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("params/hidden.W", "0.1 0.2\n0.3 0..44\n0.5 0.6"),
        ("params/hidden.W", "0..44 0.2\n0.1 0.2\n0.3 0.4\n0.5 0.6"),
        ("params/hidden.W", "[[1, 2], [3], [4, 5, 6]]"),
        ("input", "1 2\n3"),
        ("input", "1 a\n2 b"),
        ("target", "0 l"),
    ],
)
def test_invalid_text_survives_other_edits_undo_and_reload(app, key, text):
    type_text(open_weight_inputs(app, DENSE_WITH_PARAMS), key, text, "error")
    type_text(app, "optimizer/lr", "0.5", "error").get_field("layers/1").click()
    expect(app.get_field(key)).to_have_value(text)
    app.page.reload()
    expect(app.wait_for_status("error").get_field(key)).to_have_value(text)
    expect(app.get_field(key)).to_have_attribute("aria-invalid", "true")
    expect(app.page.locator("#views")).not_to_have_css("opacity", "1")
    assert app.step == DENSE_WITH_PARAMS | {"optimizer": {"lr": 0.5}}

    app.get_button("Discard the typed text").click()
    expect(app.wait_for_status().get_field(key)).not_to_have_value(text)
    app.page.locator("#undo").click()
    expect(app.wait_for_status("error").get_field(key)).to_have_value(text)


def test_a_typed_matrix_is_validated_again_when_the_shape_changes(app):
    text = "1 2\n3 4\n5 6\n7 1/8"
    type_text(open_weight_inputs(app, DENSE), "params/hidden.W", text, "error")
    for units, status in (("4", "drawn"), ("2", "error"), ("4", "drawn")):
        type_text(app, "layers/0/units", units, status).get_field("seed").focus()
        expect(app.get_field("params/hidden.W")).to_have_value(text)
        expected = [[1, 2], [3, 4], [5, 6], [7, 0.125]] if status == "drawn" else None
        assert app.step.get("params", {}).get("hidden.W") == expected


def test_typed_weights_follow_a_renamed_layer_and_are_dropped_with_a_removed_one(app):
    type_text(open_weight_inputs(app, DENSE), "params/hidden.b", "1 2 3..", "error").get_field("layers/0/more").click()
    type_text(app, "layers/0/name", "a/b", "error")
    expect(app.get_field("params/a/b.b")).to_have_value("1 2 3..")
    assert type_text(app, "params/a/b.b", "1 2 3").step["params"] == {"a/b.b": [1, 2, 3]}
    app.get_button("Remove").click()
    assert "params" not in app.wait_for_status().step


def test_kernels_are_typed_as_blocks_of_rows(app):
    kernels = np.arange(18).reshape(2, 1, 3, 3)
    text = "\n\n".join("\n".join(", ".join(map(str, row)) for row in kernel[0]) for kernel in kernels)
    type_text(open_weight_inputs(app, CNN), "params/conv.W", text)
    assert app.step["params"] == {"conv.W": kernels.tolist()}
    expect(open_weight_inputs(app, app.step).get_field("params/conv.W")).to_have_value(text)


def test_text_typed_while_the_server_is_unreachable_is_applied_on_reconnecting(app):
    app.open(DENSE_WITH_PARAMS).page.route("**/*", lambda route: route.abort())
    app.get_field("input").clear()
    app.get_field("input").press_sequentially("0.1 0.2", delay=20)
    type_text(app, "optimizer/lr", "0.5", "error").page.unroute("**/*")
    assert app.wait_for_status().step == DENSE_WITH_PARAMS | {"input": [[0.1, 0.2]], "optimizer": {"lr": 0.5}}
    app.errors[:] = [error for error in app.errors if "Failed to load resource" not in error]


def test_a_repair_never_reverses_a_setting_that_has_not_run_yet(app):
    type_text(app.open(DENSE, {"open": "layers/1"}), "layers/1/units", "1", "error")
    type_text(app, "input", "1, 2, 3", "error").get_field("layers/add").select_option("dropout")
    app.wait_for_status("error").page.reload()
    type_text(app.wait_for_status("error"), "seed", "3", "error")
    step = type_text(app, "target", "1").step
    assert (step["layers"][-1]["units"], step["input"]) == (1, [[1, 2, 3]])


@pytest.mark.parametrize("has_navigation_api", [True, False])
def test_back_and_undo_share_one_history(app, has_navigation_api):
    if not has_navigation_api:
        app.context.add_init_script("delete window.navigation")
    type_text(type_text(app.open(DENSE), "seed", "1"), "optimizer/lr", "0.5")
    app.page.go_back()
    expect(app.get_field("optimizer/lr")).to_have_value("")
    app.page.locator("#undo").click()
    assert app.wait_for_status().step == DENSE
    app.page.reload()
    app.wait_for_status().page.locator("#redo").dblclick()
    assert app.wait_for_status().step == DENSE | {"seed": 1, "optimizer": {"lr": 0.5}}


def test_a_link_opened_in_the_same_tab_can_be_undone_with_its_view(app):
    app.open(DENSE, {"cell": "out.W.grad[1,2]"}).page.goto(f"{app.server}/{encode_fragment(CNN, {'scale': 'own'})}")
    expect(app.get_field("layers/3")).to_be_visible()
    app.page.locator("#undo").click()
    assert (app.wait_for_status().step, app.view) == (DENSE, {"name": "step", "cell": "out.W.grad[1,2]"})
    wait_for_browser_history(app)
    app.page.go_forward()
    expect(app.get_field("layers/3")).to_be_visible()


def test_a_notification_undoes_the_change_that_it_reports(app):
    type_text(app.open(DENSE_WITH_PARAMS), "layers/0/units", "4")
    type_text(app, "optimizer/lr", "0.5").page.locator(".notification").get_by_text("Undo").click()
    assert app.wait_for_status().step == DENSE_WITH_PARAMS | {"optimizer": {"lr": 0.5}}

    type_text(app, "layers/0/units", "4").get_field("seed").focus()
    type_text(app, "layers/0/units", "5")
    expect(app.page.locator(".notification")).to_contain_text("hidden.W")
    expect(app.page.locator(".notification").get_by_text("Undo")).to_have_count(0)


def test_unapplied_json_survives_closing_the_dialog_and_a_reload(app):
    app.open(DENSE).get_button("JSON").click()
    app.page.locator("dialog textarea").fill('{"layers": [')
    app.page.reload()
    app.wait_for_status().get_button("JSON").click()
    expect(app.page.locator("dialog textarea")).to_have_value('{"layers": [')
    app.get_button("Discard the typed text").click()
    assert '"hidden"' in app.page.locator("dialog textarea").input_value()
