"""What the reader is looking at is asked for along with each edit."""

from playwright.sync_api import expect

from nablascope.engine import run
from support.pages import LSTM

CELL = "cell.W_xi.grad[0,1]"


def wait_for_explanation(app, seed):
    inspector = app.page.locator("#inspector")
    value = run(LSTM | {"seed": seed})["cell.W_xi.grad"][0, 1]
    expect(inspector.locator('[data-key="selected-value"]')).to_contain_text(
        app.evaluate_module("lib/numbers.js", "return m.formatNumber(x, 6)", value)
    )


def open_app(app):
    app.open(LSTM | {"seed": 0}, {"cell": CELL})
    wait_for_explanation(app, 0)
    asked = []
    app.page.on("request", lambda request: "/api/explain" in request.url and asked.append(request.post_data_json))
    return asked


def test_an_explanation_is_asked_for_once_and_before_the_step_is_back(app):
    asked, held = open_app(app), []
    app.page.route("**/api/step*", lambda route: held.append(route))
    with app.page.expect_response("**/api/explain*"):
        app.get_field("seed").fill("5")
    wait_for_explanation(app, 0)  # it belongs with the heatmaps, which are still the old ones
    held[0].continue_()
    wait_for_explanation(app, 5)
    assert [each["step"]["seed"] for each in asked] == [5]


def test_a_slow_explanation_does_not_hold_the_heatmaps_up(app):
    held = []
    open_app(app)
    app.page.route("**/api/explain*", lambda route: held.append(route))
    app.get_field("seed").fill("5")
    assert app.wait_for_status().evaluate_module("state/session.js", "return m.session.trace.request.seed") == 5
    expect(app.page.locator("#inspector")).to_have_attribute("aria-busy", "true")
    held[0].continue_()
    wait_for_explanation(app, 5)


def test_a_closed_explanation_is_not_asked_for(app):
    asked = open_app(app)
    app.page.locator("#inspector").get_by_role("button", name="Close").click()
    app.get_field("seed").fill("5")
    app.wait_for_status()
    assert asked == []


def test_no_number_of_an_older_network_waits_behind_another_view(app):
    held = []
    open_app(app)
    app.get_button("Gradient flow").click()
    app.get_field("seed").fill("5")
    app.wait_for_status().page.route("**/api/explain*", lambda route: held.append(route))
    with app.page.expect_request("**/api/explain*"):
        app.get_button("One step").click()
    expect(app.page.locator("#inspector .selected-value")).to_have_count(0)
    app.page.unroute("**/api/explain*")
    wait_for_explanation(app, 5)


def test_a_question_that_the_new_network_changes_is_withdrawn(app):
    step = {"layers": [{"type": "lstm", "units": 16}, {"type": "dense", "units": 1}], "data": {"task": "sine"}}
    expect(
        app.open(step, {"name": "flow", "flow": {"panel": "triangle"}}).page.locator(".heatmap-row image")
    ).to_be_attached()
    app.page.route("**/api/flow*", lambda route: None, times=1)
    with app.page.expect_event("requestfailed", lambda request: "/api/flow" in request.url):
        app.get_field("data/length").fill("450")
