"""The selected cell, its explanation, the player's array and every select are visible at every width."""

import pytest
from playwright.sync_api import expect

from support.browser import PHONE_VIEWPORT, encode_fragment
from support.pages import CNN, DENSE, LSTM

# The outlines are in `pointer-events: none` overlays, so the hit test looks for the ancestor that owns them.
IS_UNCOVERED = """([selector, owner]) => [...document.querySelectorAll(selector)].some((element) => {
  const {left, right, top, bottom} = element.getBoundingClientRect();
  return [top + 1, bottom - 1].every((y) =>
    element.closest(owner).contains(document.elementFromPoint((left + right) / 2, y)));
})"""
FIND_TRUNCATED_OPTIONS = """() => [...document.querySelectorAll("select")].filter((select) => select.checkVisibility())
  .flatMap((select) => {
    const [style, selectedIndex] = [getComputedStyle(select), select.selectedIndex];
    const truncated = [...select.options].filter((option) => {
      option.selected = true;
      const arrowWidth = style.appearance === "none" ? 0 : 14;
      const width = select.clientWidth - parseFloat(style.paddingLeft) - parseFloat(style.paddingRight) - arrowWidth;
      const probe = document.body.appendChild(document.createElement("div"));
      probe.textContent = option.text;
      Object.assign(probe.style, {position: "fixed", font: style.font, lineHeight: 1.1, width: `${width + 1}px`,
        whiteSpace: style.whiteSpace, overflowWrap: style.overflowWrap});
      const overflows = probe.scrollWidth > probe.clientWidth || probe.offsetHeight > select.clientHeight;
      probe.remove();
      const box = select.getBoundingClientRect();
      const panel = select.closest("dialog, .menu, #editor, #main").getBoundingClientRect();
      return overflows || box.left < panel.left || box.right > panel.right;
    });
    select.selectedIndex = selectedIndex;
    return truncated.map((option) => option.text);
  })"""


def wait_until_uncovered(frame, selector, owner):
    frame.wait_for_function(IS_UNCOVERED, arg=[selector, owner])


def wait_for_selection(frame):
    wait_until_uncovered(frame, "#inspector .selected-value", "#inspector")
    wait_until_uncovered(frame, "#inspector .formula", "#inspector")
    wait_until_uncovered(frame, ".overlay-layer .selected", ".heatmap-row")


def test_a_link_on_a_phone_shows_its_cell_below_a_lazily_loaded_figure(new_app):
    view = {"cell": "out.W.grad[2,7]", "picture": {"layer": "conv", "name": "window"}}
    app = new_app(viewport=PHONE_VIEWPORT, hints=True).open(CNN, view)
    app.page.wait_for_selector(".figure .heatmap-row")
    wait_for_selection(app.page)

    app.get_button("Show or hide the explanation").click()
    expect(app.page.locator("#inspector .formula")).to_be_hidden()
    app.page.evaluate("scrollTo(0, 0)")
    app.get_button("Show or hide the explanation").click()
    wait_for_selection(app.page)


def test_a_link_in_an_iframe_shows_its_cell_and_does_not_scroll_the_embedding_page(app):
    step_request = {**LSTM, "data": {**LSTM["data"], "batch": 2}}
    source = f"{app.server}/?embed{encode_fragment(step_request, {'cell': 'out.z.delta[1,2]'})}"
    html = f'<!doctype html><p style="height: 500px"></p><iframe src="{source}" width="760" height="720"></iframe>'
    app.page.route("**/course", lambda route: route.fulfill(content_type="text/html", body=html))
    app.page.goto(f"{app.server}/course")
    wait_for_selection(app.page.frames[1])
    assert app.page.evaluate("scrollY") == 0


def test_a_cell_tapped_at_the_bottom_of_a_phone_stays_above_the_inspector(new_app):
    app = new_app(viewport=PHONE_VIEWPORT).open(DENSE)
    assert app.get_cell_center("out.W.grad[1,2]")[1] > 0.7 * PHONE_VIEWPORT["height"]
    app.click_cell("out.W.grad[1,2]")
    wait_for_selection(app.page)


def test_the_inspector_is_usable_while_the_editor_is_open(new_app):
    app = new_app(viewport={"width": 1200, "height": 800}).open(DENSE)
    app.get_button("Edit").click()
    for width, units in ((1200, 4), (1000, 5), (760, 6), (390, 7)):
        app.resize_viewport(width).click_cell(f"hidden.z.delta[0,{units - 2}]")
        wait_for_selection(app.page)
        app.get_field("layers/0/units").fill(str(units))
        app.wait_for_status()
        wait_until_uncovered(app.page, "#inspector .selected-value", "#inspector")


@pytest.mark.parametrize("picture", [None, {"layer": "cell", "name": "cell"}], ids=["heatmaps", "cell diagram"])
def test_the_player_keeps_the_active_value_below_the_toolbar(new_app, picture):
    app = new_app(viewport={"width": 390, "height": 640}).open(LSTM, {"picture": picture, "moment": 5})
    active_selectors = (".circuit .active", "svg") if picture else (".overlay-layer .active", ".heatmap-row")
    wait_until_uncovered(app.page, *active_selectors)
    for key in ["ArrowRight"] * 6 + ["ArrowLeft"] * 6:
        app.page.keyboard.press(key)
        is_in_diagram = app.page.locator(".circuit .active").count() > 0
        wait_until_uncovered(
            app.page, *(active_selectors if is_in_diagram else (".overlay-layer .active", ".heatmap-row"))
        )


@pytest.mark.parametrize("locale", ["en", "zh-CN"])
def test_no_option_of_a_select_is_truncated(new_app, locale):
    name = "a recurrent layer with a very long name"
    block = {"type": "residual", "layers": [{"type": "residual", "layers": [{"type": "dense", "units": 3}]}]}
    layers = [{"type": "gru", "name": name, "units": 3}, block, *LSTM["layers"]]
    app = new_app(locale=locale).open({**LSTM, "layers": layers}, {"open": "layers/1/layers/0/layers/0"})
    app.page.locator(".editor-toggle").dispatch_event("click")
    app.page.evaluate("document.querySelectorAll('#editor details').forEach((details) => { details.open = true })")
    assert app.page.locator("#editor select:visible").count() >= 8

    def find_truncated_options():
        return {
            width: options
            for width in (1440, 1000, 760, 390)
            if (options := app.resize_viewport(width).page.evaluate(FIND_TRUNCATED_OPTIONS))
        }

    app.page.locator("[popovertarget=display-menu]").click()
    assert find_truncated_options() == {}
    app.evaluate_module("state/store.js", "m.updateView({name: 'check'})")
    app.page.wait_for_selector(".view[data-view=check] select")
    assert find_truncated_options() == {}


def test_a_stale_view_is_dimmed_after_a_delay(new_app):
    app = new_app(reduced_motion="reduce")
    page = app.open(DENSE, {"cell": "out.W.grad[0,0]"}).page
    read_opacities = "['views', 'inspector'].map((id) => getComputedStyle(document.getElementById(id)).opacity)"
    pending_routes = []
    page.route("**/api/step*", lambda route: pending_routes.append(route))
    # The opacities are read in the task that starts the request, so no time has passed for the transition.
    edit = f"m.updateRequest({{...m.state.step, seed: 7}}); return [document.body.dataset.status, ...{read_opacities}]"
    assert app.evaluate_module("state/store.js", edit) == ["running", "1", "1"]
    page.wait_for_function(f"() => {read_opacities}.every((opacity) => opacity === '0.35')")
    pending_routes[0].continue_()
    app.wait_for_status()
    assert page.evaluate(read_opacities) == ["1", "1"]


def test_a_scroll_event_during_a_layout_change_keeps_the_selected_cell_visible(new_app):
    page = new_app(viewport=PHONE_VIEWPORT).open(DENSE, {"cell": "out.W.grad[1,2]"}).page
    wait_for_selection(page)
    # Within a frame, scroll events precede ResizeObserver callbacks. The padding simulates a figure that loads late.
    page.evaluate("""() => {
      document.body.style.overflowAnchor = "none";
      document.querySelector(".overview").style.paddingTop = "2000px";
      dispatchEvent(new Event("scroll"));
    }""")
    wait_for_selection(page)
