import numpy as np
import pytest
from playwright.sync_api import expect

from nablascope.engine import run

OUTPUT_LAYER = {"type": "dense", "name": "out", "units": 2}
TOKENS = ["the", "cat", "<s>", "sat", "on", "the", "mat"]
CAUSAL_CONV = {"type": "conv1d", "filters": 3, "kernel": 2, "padding": "causal", "activation": "tanh"}
TEXT_CNN = {
    "layers": [{"type": "embedding", "vocabulary": 7, "units": 3}, CAUSAL_CONV, CAUSAL_CONV, OUTPUT_LAYER],
    "input": [list(range(7))],
    "target": [[[0, 1]] * 7],
    "labels": {"tokens": [TOKENS]},
}


def create_recurrent_request(kind, steps, **fields):
    layer = {"type": kind, "units": 4, "output": "last", **fields}
    return {"layers": [layer, OUTPUT_LAYER], "data": {"task": "random", "size": steps}}


def create_flow_view(**choices):
    return {"name": "flow", "flow": choices}


def get_curves(app, label):
    """Return the y values of each trace of the chart with accessible name `label`, by trace name."""
    app.page.wait_for_selector(".flow-cards[aria-busy=false], .remedy-outcome", state="attached")
    chart = app.page.get_by_role("img", name=label, exact=True)
    chart.locator(".main-svg").first.wait_for()
    return dict(chart.evaluate("chart => chart.data.map(({name, y}) => [name, y])"))


def test_a_linear_rnn_is_plotted_down_to_1e_300_and_explained(app):
    step = create_recurrent_request("rnn", 101, activation="linear", recurrent_init="identity", recurrent_gain=0.001)
    app.open(step, create_flow_view(panel=["not a panel"], pins=7))
    (sizes,) = get_curves(app, "Gradient norm by time step").values()
    assert sizes[0] / sizes[-1] == pytest.approx(1e-300, rel=1e-9, abs=0)
    expect(app.page.locator(".y-ticks > *", has_text="1e−300")).to_be_visible()
    expect(app.get_button("Paths")).to_be_disabled()

    app.get_button("Jacobians").click()
    expect(app.page.locator(".summary")).to_contain_text("γ = 0.001 is below 1")
    assert get_curves(app, "Each step's Jacobian")["each step"] == pytest.approx([0.001] * 100)

    app.get_button("Eigenvalues").click()
    measured, formula = get_curves(app, "The closed form").values()
    assert formula == pytest.approx(measured, rel=1e-9, abs=0)
    expect(app.page.get_by_text("by weights, × 1 by saturation")).to_be_visible()
    assert app.view["flow"]["panel"] == "eigenvalues"


def test_a_row_of_the_time_dependencies_colors_the_receptive_field(app):
    app.open(TEXT_CNN, create_flow_view(panel="triangle", row=3))
    colored_tokens = app.page.locator(".token-list li:not(.zero-gradient)")
    expect(colored_tokens).to_have_text(["cat", "<s>", "sat"])
    app.page.mouse.move(
        *app.evaluate_module(
            "views/flow/dependency-heatmaps.js",
            """const {left, top} = document.querySelector(".dependency-heatmap").getBoundingClientRect();
            const {xs, ys} = m.getFirstRowLayout().blocks[0];
            return [left + xs[0] + 2, top + ys[6] + 2];""",
        )
    )
    expect(colored_tokens).to_have_text(["on", "the", "mat"])
    app.page.get_by_role("slider", name="Time step of the loss").press("Home")
    expect(colored_tokens).to_have_text(["the"])
    app.page.get_by_label("Tensor", exact=True).select_option("conv1d2.z")
    expect(colored_tokens).to_have_text(["sat"])


def test_the_direct_path_is_the_forget_gate(app):
    step = create_recurrent_request("lstm", 9, bidirectional=True)
    app.open(step, create_flow_view(panel="paths", layer="lstm1.reverse"))
    paths = get_curves(app, "The four paths of each step")
    assert list(paths) == ["direct path", "forget gate", "input gate", "candidate", "sum of all paths"]
    assert paths["direct path"] == pytest.approx(run(step)["lstm1.reverse.f.value"][0, -2::-1].max(axis=1))


def test_compare_follows_pins_edits_and_cells(app):
    step = create_recurrent_request("rnn", 8)
    app.open(step, create_flow_view(panel="compare"))
    counts = app.page.locator(".comparison tbody td:nth-child(2)")
    app.get_button("Pin this network").click()
    expect(app.get_button("Pin this network")).to_be_disabled()
    app.get_field("layers/0/units").fill("2")
    expect(counts).to_have_text(["42", "18"])
    expect(app.page.locator(".comparison tbody th").first).to_contain_text("units 4")
    pinned, _ = get_curves(app, "Each network's gradient norm by time step").values()
    assert pinned == pytest.approx(np.linalg.norm(run(step)["rnn1.h.delta"][0], axis=1))

    app.get_button("RNN, GRU and LSTM").click()
    expect(counts).to_have_text(["18", "42", "54", "42"])
    scales = app.evaluate_module(
        "components/heatmaps/heatmap-grid.js",
        "return [...m.heatmapGrids].flatMap(s => s.rows).flatMap(s => s.layout.blocks).map(b => b.panel.scale)",
    )
    assert scales == [scales[0]] * 4
    app.get_button("Unpin").click()
    expect(counts).to_have_count(3)
    app.get_button("Open").last.click()
    assert app.step["layers"][0]["type"] == "lstm"


def test_a_pin_that_cannot_run_shows_its_error_beside_the_other_networks(app):
    pins = [{"label": "<b>broken</b>", "change": {"layers": [{"type": "conv2d"}]}}]
    app.open(create_recurrent_request("gru", 5), create_flow_view(panel="compare", pins=pins))
    expect(app.page.locator(".comparison tbody tr").first).to_contain_text("<b>broken</b>In layer “conv2d”")
    assert len(get_curves(app, "Each network's gradient norm by time step")) == 1


def test_a_finding_leads_to_its_cell_and_its_remedy_shows_before_and_after(app):
    step = create_recurrent_request("lstm", 40) | {"data": {"task": "random", "size": 40, "batch": 8}}
    app.open(step)
    finding = app.page.get_by_role("group", name="Vanishing gradient")
    finding.get_by_role("button", name="Show the cell").click()
    app.page.wait_for_selector('#inspector[data-cell^="lstm1.c.delta[4,0,"]', state="attached")

    app.get_button("Set the forget gate's bias to 4").click()
    expect(app.page.locator(".remedy-outcome .effective")).to_be_visible()
    expect(finding).to_have_count(0)
    assert app.step["layers"][0]["forget_bias"] == 4
    sizes = get_curves(app, "δ before and after the remedy")
    assert sizes["After the remedy"][0] > 1e4 * sizes["Before the remedy"][0]
    losses = get_curves(app, "Loss during the trial")
    assert losses["Before the remedy"][0] == pytest.approx(run(step).loss)
    assert losses["After the remedy"][0] == pytest.approx(run(app.step).loss)
    assert losses["After the remedy"][-1] < losses["Before the remedy"][-1]

    app.page.locator(".remedy-outcome").get_by_role("button", name="Undo").click()
    expect(finding).to_be_visible()
    assert app.step == step


def create_sigmoid_stack(batch):
    layers = [{"type": "dense", "units": 16, "activation": "sigmoid"}] * 9
    return {"layers": [*layers, OUTPUT_LAYER], "data": {"task": "random", "batch": batch}}


def test_a_harmful_remedy_is_listed_with_its_losses_and_has_no_button(app):
    app.open(create_sigmoid_stack(batch=16))
    app.page.get_by_text("Trial results").click()
    result = app.page.locator(".trials li", has_text="Add residual connections")
    expect(result).to_contain_text("Harmful")
    expect(result).to_contain_text("After 200 updates the loss is higher")
    expect(app.page.get_by_role("button", name="Add residual connections")).to_have_count(0)


def test_a_remedy_without_a_gain_is_not_green_and_has_its_own_chinese_labels(app):
    app.open(create_sigmoid_stack(batch=1), query="?lang=zh")  # the output's bias alone fits one sample
    app.page.locator('.remedies button[data-verdict="neutral"]').first.click()
    expect(app.page.locator(".remedy-outcome dt")).to_have_text(["修正前", "修正后", "试训"])
    expect(app.page.locator(".remedy-outcome .trial-verdict")).to_have_text("无明显改善")
    expect(app.page.locator(".remedy-outcome .effective")).to_have_count(0)
    assert list(get_curves(app, "修正前后的 δ")) == ["修正前", "修正后"]


def test_an_invalid_edit_survives_the_buttons_of_a_remedy(app):
    step = {"layers": [OUTPUT_LAYER | {"units": 1, "activation": "sigmoid"}], "input": [1], "target": [0]}
    step["params"] = {"out.W": [[9]]}
    app.open(step)
    remedy = app.get_button("Use binary cross-entropy")
    remedy.wait_for()
    app.evaluate_module("state/store.js", "m.updateRequest({...m.state.step, seed: -1})")
    app.wait_for_status("error")
    expect(remedy).to_be_disabled()
    app.evaluate_module("state/store.js", "m.undoEdit()")
    remedy.click()

    undo = app.page.locator(".remedy-outcome").get_by_role("button", name="Undo")
    expect(undo).to_be_enabled()
    app.evaluate_module("state/store.js", "m.updateRequest({...m.state.step, loss: {type: 'unknown'}})")
    expect(undo).to_be_disabled()
    app.evaluate_module("state/store.js", "m.undoEdit(); m.updateRequest({...m.state.step, seed: -1})")
    app.wait_for_status("error")
    undo.click()
    assert app.step == step | {"seed": -1}


def test_an_edit_cancels_the_trials_and_a_failed_request_can_be_repeated(app):
    routes = []
    app.page.route("**/api/remedies", lambda route: routes.append(route))
    with app.page.expect_request("**/api/remedies"), app.page.expect_request("**/api/step?*remedies=false"):
        app.open(create_sigmoid_stack(batch=16))
    expect(app.page.locator(".remedies")).to_have_text("Trying remedies…")

    with app.page.expect_event("requestfailed"), app.page.expect_request("**/api/remedies") as second_request:
        app.evaluate_module("state/store.js", "for (const seed of [1, 2, 3]) m.updateRequest({...m.state.step, seed})")
    assert second_request.value.post_data_json["step"]["seed"] == 3
    app.wait_for_status()
    routes[1].fulfill(status=422, json={"detail": [{"msg": "Refused."}]})
    expect(app.page.locator(".remedies")).to_contain_text("The remedies could not be tried. Refused.")

    app.page.unroute("**/api/remedies")
    app.get_button("Try the remedies again").click()
    app.page.locator(".remedies button[data-verdict]").first.wait_for()


def test_ticks_align_with_the_plotted_values_at_any_width(app):
    step = create_recurrent_request("rnn", 21, activation="linear", recurrent_init="identity", recurrent_gain=0.5)
    app.open(step, create_flow_view(panel="jacobians"))
    label = "The product of the Jacobians"
    assert get_curves(app, label)["true product"][19] == pytest.approx(0.5)
    frame = app.page.locator(".chart-frame", has=app.page.get_by_role("img", name=label))

    def get_center(locator):
        box = locator.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    for width in (1440, 390):
        app.page.set_viewport_size({"width": width, "height": 900})
        chart = frame.locator(".chart")
        expect(chart.locator(".main-svg").first).to_have_attribute("width", str(chart.evaluate("e => e.clientWidth")))
        points = chart.locator(".point")
        find_x_tick, find_y_tick = (frame.locator(ticks).get_by_text for ticks in (".x-ticks", ".y-ticks"))
        assert get_center(find_x_tick("10", exact=True))[0] == pytest.approx(get_center(points.nth(9))[0], abs=1)
        assert get_center(find_y_tick("1", exact=True))[1] == pytest.approx(get_center(points.last)[1], abs=1)
        expected_y = np.interp(-3, [np.log10(0.5**20), 0], [get_center(points.first)[1], get_center(points.last)[1]])
        assert get_center(find_y_tick("0.001", exact=True))[1] == pytest.approx(expected_y, abs=1)


def test_a_layer_s_name_stays_text_around_a_chart(app):
    step = create_recurrent_request("rnn", 5, name="<img src=x>")
    app.open(step, create_flow_view())
    expect(app.page.locator(".legend").first).to_have_text("∂L/∂<img src=x>.h")
    expect(app.page.locator(".x-ticks > *", has_text="<img src=x>")).to_be_visible()
    expect(app.page.locator(".chart-frame img")).to_have_count(0)


def test_a_wide_token_stays_whole_and_ends_above_the_axis_title(app):
    wide_token = "W" * 24
    data = {"task": "next_token", "text": f"a b c d e f g h {wide_token} i j k l m n o p", "split": "words"}
    layers = [{"type": "rnn", "units": 3}, {"type": "dense", "units": 17, "activation": "softmax"}]
    app.open({"layers": layers, "data": data, "loss": {"type": "cross_entropy"}}, create_flow_view())
    frame = app.page.locator(".chart-frame", has_text=wide_token).first
    token, title = (each.bounding_box() for each in (frame.get_by_text(wide_token), frame.locator(".x-title")))
    assert token["height"] > token["width"]
    assert title["y"] - 20 < token["y"] + token["height"] <= title["y"] + 1


def test_a_remedy_reports_a_new_finding_and_can_be_undone_after_a_later_edit(app):
    original = app.open(lesson="deep-sigmoid").step
    app.get_button("Add batch norm").click()
    card = app.page.locator(".remedy-outcome")
    expect(card).to_contain_text("New finding: Exploding gradient.")
    app.get_field("seed").fill("7")
    expect(card.locator("dl")).to_have_count(0)
    card.get_by_role("button", name="Undo").click()
    assert app.wait_for_status().step == original | {"seed": 7}
    expect(card).to_have_count(0)
