"""Accessibility: axe-core, narrow screens, both themes and languages, and embedding."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from support.browser import DESKTOP_VIEWPORT, PHONE_VIEWPORT
from support.pages import DENSE, LSTM

AXE_SCRIPT_PATH = Path(__file__).parents[2] / "node_modules/axe-core/axe.min.js"
LIST_VIOLATIONS_SCRIPT = """async () => (await axe.run()).violations
  .filter(({impact}) => ["serious", "critical"].includes(impact))
  .map(({id, nodes}) => `${id}: ${nodes[0].html.slice(0, 160)} ${nodes[0].failureSummary}`)"""


def visit_all_views(app):
    """Yield the name of each view and dialog while it is on the screen."""
    page = app.open(LSTM, {"cell": "cell.c.delta[0,1,0]", "lesson": "four-equations"}).page
    page.wait_for_selector("#inspector[data-cell]", state="attached")
    yield "step"
    page.keyboard.press("ArrowRight")
    expect(page.locator(".frame-caption")).to_be_visible()
    yield "player"
    page.keyboard.press("Escape")
    page.locator(".lesson-picker").click()
    yield "gallery"
    page.keyboard.press("Escape")
    page.locator(".heatmap-row").first.press("z")
    expect(page.locator("dialog table")).to_be_visible()
    yield "zoom"
    page.keyboard.press("Escape")
    for view in ("flow", "train", "check"):
        page.locator(f'.tab[data-view="{view}"]').click()
        expect(page.locator(f'.view[data-view="{view}"] .card:visible').first).to_be_visible()
        page.wait_for_load_state("networkidle")
        yield view


@pytest.mark.skipif(not AXE_SCRIPT_PATH.exists(), reason="needs `npm install`")
@pytest.mark.parametrize(
    ("scheme", "viewport"), [("light", DESKTOP_VIEWPORT), ("dark", PHONE_VIEWPORT)], ids=["light", "dark phone"]
)
def test_axe_finds_no_serious_violation(new_app, scheme, viewport):
    app = new_app(color_scheme=scheme, viewport=viewport, hints=True)
    app.context.add_init_script(path=AXE_SCRIPT_PATH)
    assert {name: found for name in visit_all_views(app) if (found := app.page.evaluate(LIST_VIOLATIONS_SCRIPT))} == {}


def test_nothing_is_wider_than_a_phone_in_chinese(new_app):
    app = new_app(viewport=PHONE_VIEWPORT, locale="zh-CN")
    widths = {name: app.page.evaluate("document.documentElement.scrollWidth") for name in visit_all_views(app)}
    assert set(widths.values()) == {PHONE_VIEWPORT["width"]}, widths


def test_the_language_follows_the_browser_and_a_switch_keeps_the_state(new_app):
    app = new_app(locale="zh-CN").open(DENSE)
    app.click_cell("hidden.z.delta[0,1]")
    expect(app.page.locator("#inspector .description")).to_contain_text("误差项")
    app.get_field("layers/0/units").fill("0")
    expect(app.page.locator("#error-banner")).to_contain_text("不能小于 1")
    app.get_button("English").click()
    expect(app.page.locator("#error-banner")).to_contain_text("must be at least 1")
    expect(app.get_field("layers/0/units")).to_have_value("0")


def test_hints_are_shown_once_and_not_in_an_embedded_page(new_app):
    app = new_app(hints=True)
    expect(app.open(query="?embed").page.locator("#editor")).to_be_hidden()
    expect(app.page.locator(".hints")).to_have_count(0)
    expect(app.open().page.locator(".hints li")).to_have_count(3)
    app.get_button("Got it").click()
    expect(app.open().page.locator(".hints")).to_have_count(0)


def test_the_page_loads_nothing_from_other_hosts(app):
    urls = []
    app.page.on("request", lambda request: urls.append(request.url))
    list(visit_all_views(app))
    assert [url for url in urls if not url.startswith((app.server, "data:", "blob:"))] == []
