"""The page is usable before Plotly has loaded, and reports a slow server."""

import pytest
from playwright.sync_api import expect

from support.pages import DENSE

PLOTLY_URL_PATTERN = "**/vendor/plotly.min.js"


@pytest.mark.parametrize(("tab", "drawn"), [("Gradient flow", ".js-plotly-plot"), ("Train", "button.primary")])
def test_a_view_opened_while_plotly_is_loading_is_rendered_after_it_loads(app, tab, drawn):
    pending_routes = []
    app.page.route(PLOTLY_URL_PATTERN, lambda route: pending_routes.append(route))
    app.page.goto(app.server, wait_until="commit")
    app.get_field("seed").fill("3")
    app.get_button(tab).click()
    app.page.wait_for_timeout(300)
    expect(app.page.locator("#views")).to_be_empty()
    pending_routes[0].continue_()
    expect(app.wait_for_status().page.locator(".view:not([hidden])").locator(drawn).first).to_be_visible()
    assert app.step["seed"] == 3


def test_a_failed_download_of_plotly_is_reported_and_retried(app):
    app.page.route(PLOTLY_URL_PATTERN, lambda route: route.abort())
    app.page.goto(app.server)
    expect(app.page.locator("#error-banner")).to_contain_text("The server can't be reached.")
    app.page.unroute(PLOTLY_URL_PATTERN)
    expect(app.wait_for_status().page.locator(".heatmap-row image").first).to_be_visible()
    app.errors[:] = [error for error in app.errors if "net::ERR_FAILED" not in error]  # each failed download


def test_an_overdue_call_is_reported_until_it_completes(app):
    pending_routes = []
    indicator = app.open(DENSE).page.locator("#waiting")
    app.page.route("**/api/step*", lambda route: pending_routes.append(route))
    app.get_field("seed").fill("1")
    app.get_field("seed").fill("2")  # aborts the first call
    expect(indicator).to_be_visible()
    expect(indicator).to_have_text("Waiting for the server…")
    pending_routes[-1].continue_()
    expect(app.wait_for_status().page.locator("#waiting")).to_be_hidden()
