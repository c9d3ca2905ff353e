"""The figures inside a layer's card."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from nablascope.engine import run
from support.browser import PHONE_VIEWPORT
from support.networks import create_random_request

CNN = create_random_request(
    [
        {"type": "conv2d", "name": "conv", "filters": 2, "kernel": 2, "stride": 2, "padding": 1},
        {"type": "max_pool", "name": "pool", "size": [3, 2]},
    ],
    "images",
)
WORDS = ["the", "film", "<b>was</b>", "not", "at", "all", "good"]
TEXT = {
    "layers": [
        {"type": "conv1d", "name": "low", "filters": 1, "kernel": 2, "padding": "causal"},
        {"type": "conv1d", "name": "high", "filters": 1, "kernel": 2, "padding": "causal", "dilation": 3},
    ],
    "input": [[[0], [1], [2], [0], [3], [4], [0]]],
    "target": [[[0]] * len(WORDS)],
    "params": {"low.W": [[[1, 1]]], "high.W": [[[1, 1]]]},
    "labels": {"tokens": [WORDS]},
}


def open_figure(app, step_request, layer, name, options=None, **view):
    page = app.open(
        step_request, {"focus": layer, "picture": {"layer": layer, "name": name, **(options or {})}, **view}
    ).page
    expect(page.locator(".figure > .hint")).not_to_be_empty()
    return page


def parse_number(text):
    return float(text.removeprefix("δ ").replace("\N{MINUS SIGN}", "-"))


def get_diagram_values(page):
    numbers = page.locator(".circuit:visible .number")
    return dict(numbers.evaluate_all("all => all.map((each) => [each.dataset.cell, each.textContent])"))


def get_panels(app):
    """Return the values of each heatmap in the open figure."""
    return app.evaluate_module(
        "components/heatmaps/heatmap-grid.js",
        """const grid = [...m.heatmapGrids].find((each) => each.element.closest(".figure"));
        return grid.rows.flatMap((row) => row.layout.blocks).map(({panel}) => Array.from(panel.data));""",
    )


@pytest.mark.parametrize(
    ("layer", "part", "time", "previous_state", "output"),
    [
        ({"type": "rnn"}, None, 0, "it.h0.value[1,1]", "it.a.delta[1,0,1]"),
        ({"type": "gru", "bidirectional": True}, "reverse", 1, "it.reverse.h.value[1,2,1]", "it.a.delta[1,1,3]"),
        ({"type": "gru", "reset": "after", "output": "last"}, None, 3, "it.h.value[1,1,1]", "it.a.delta[1,1]"),
        ({"type": "encoder_decoder", "cell": "lstm"}, "decoder", 0, "it.decoder.c0.value[1,1]", "it.a.delta[1,0,1]"),
    ],
)
def test_the_cell_diagram_shows_the_trace_values(app, layer, part, time, previous_state, output):
    step_request = create_random_request([layer | {"name": "it", "units": 2}], "sequences")
    displayed = get_diagram_values(
        open_figure(app, step_request, "it", "cell", {"part": part, "unit": 1}, sample=1, time=time)
    )
    assert {previous_state, output} <= displayed.keys()
    trace = run(step_request)
    for cell, text in displayed.items():
        array_ref, index = trace.parse_element_address(cell, ())
        assert parse_number(text) == pytest.approx(trace[array_ref.address][index], rel=0.06), cell


def test_the_cell_diagram_follows_the_cursor_and_the_player_with_no_request(app):
    page = app.open(create_random_request([{"type": "lstm", "name": "it", "units": 2}], "sequences")).page
    assert page.evaluate("performance.getEntries().filter(({name}) => name.includes('pictures/')).length") == 1
    app.get_button("Cell diagram").click()
    app.get_field("unit").select_option(label="2")
    for _ in range(2):
        page.get_by_label("Time step", exact=True).press("ArrowRight")
    page.locator('.circuit:visible [data-cell="it.c.delta[0,1,1]"]').press("Space")
    page.wait_for_selector('#inspector[data-cell="it.c.delta[0,1,1]"]', state="attached")
    assert (app.view["time"], app.view.get("moment")) == (2, None)

    app.get_button("Backward").click()
    expect(page.locator(".frame-caption")).to_be_visible()
    requests = []
    page.on("request", lambda request: request.resource_type == "fetch" and requests.append(request.url))
    for _ in range(30):
        if page.locator('.circuit:visible .active[data-cell="it.c.delta[0,2,1]"]').count():
            break
        page.keyboard.press("ArrowRight")
    displayed = get_diagram_values(page)
    assert ("?" in displayed["it.c.delta[0,2,1]"], "?" in displayed["it.c.delta[0,1,1]"], requests) == (False, True, [])
    expect(page.locator(".circuit:visible")).to_be_in_viewport(ratio=0.99)


def test_gradient_contributions_are_paginated_and_sum_to_the_gradient(app):
    step_request = create_random_request([{"type": "rnn", "name": "it", "units": 2}], "sequences", (14, 9))
    page = open_figure(app, step_request, "it", "shares", {"parameter": "<nothing>", "first": "x"})
    app.get_field("parameter").select_option(label="W_x")
    app.get_button("Later steps").click()
    expect(page.locator(".figure-controls")).to_contain_text("Steps 13\N{EN DASH}14 of 14")
    _, last_contribution, previous_sum, total = get_panels(app)
    gradient = run(step_request)["it.W_x.grad"].ravel()
    np.testing.assert_allclose([total, np.add(previous_sum, last_contribution)], [gradient, gradient])


def test_convolution_figures_follow_the_pointer_and_the_keyboard(app):
    page, trace = open_figure(app, CNN, "conv", "window", sample=1), run(CNN)
    result, total = app.get_field("result"), page.locator(".figure-sum b").last

    def expect_figure_result(address, *index):
        expect(result).to_have_text(f"{address}[{','.join(map(str, index))}]")
        assert parse_number(total.inner_text()) == pytest.approx(trace[address][index], rel=1e-3)

    page.mouse.move(*app.get_cell_center("conv.z.value[1,1,0,2]"))
    expect_figure_result("conv.z.value", 1, 1, 0, 2)
    hovered = app.evaluate_module(
        "components/heatmaps/overlays.js", "return m.overlayState.hovered.map(({index}) => index)"
    )
    assert hovered == [[1, channel, 0, col] for channel in (0, 1) for col in (3, 4)]  # its top row is padding
    app.click_cell("conv.z.value[1,1,0,2]")
    page.mouse.move(0, 0)
    page.keyboard.press("ArrowDown")
    expect_figure_result("conv.z.value", 1, 1, 1, 2)

    app.get_button("Rotated kernel").click()
    app.click_cell("input.a.delta[1,1,2,3]")
    expect_figure_result("input.a.delta", 1, 1, 2, 3)
    assert trace["conv.W.value"][:, 1, ::-1, ::-1].ravel().tolist() in get_panels(app)
    app.get_button("Kernel gradient").click()
    app.click_cell("conv.W.grad[1,0,1,0]")
    expect_figure_result("conv.W.grad", 1, 0, 1, 0)

    app.get_button("Forward").click()
    expect(page.locator(".figure-mask")).to_be_visible()
    page.keyboard.press("Escape")
    app.get_button("Upsampled δ").click()
    expect(page.locator(".overlay-layer .argmax")).to_have_count(2 * trace["pool.a.value"][1].size)
    expect(page.locator(".overlay-layer .hovered")).to_have_count(0)
    assert trace["conv.a.delta"][1].ravel().tolist() in [panel[len(panel) // 2 :] for panel in get_panels(app)]
    app.get_button("Output size").first.click()
    expect(page.locator(".figure-output-size .eyebrow")).to_have_text(
        ["General formula", "Output rows", "Output columns"]
    )
    expect(page.locator(".figure-output-size math").last).to_have_text(re.compile(r"6\+2.*=4$"))
    app.get_button("Output size").first.click()
    expect(page.locator(".figure")).to_have_count(0)


def test_ngrams_and_the_receptive_field_show_their_tokens_on_a_phone(new_app):
    app = new_app(viewport=PHONE_VIEWPORT)
    page = open_figure(app, TEXT, "high", "ngrams")
    expect(page.locator(".figure mark")).to_have_text([WORDS[step] for step in (1, 2, 4, 5)])
    expect(page.locator(".figure table")).to_be_in_viewport()
    app.get_button("Receptive field").last.click()
    page.get_by_label("Output time step").fill("5")
    expect(page.locator(".figure .token.in-field")).to_have_text([WORDS[step] for step in (0, 1, 3, 4)])
    token_xs = page.locator(".figure .token").evaluate_all("all => all.map((token) => token.getBBox().x)")
    assert token_xs == sorted(set(token_xs))
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]


def test_counts_of_one_are_singular(app):
    layer = {"type": "conv2d", "name": "conv", "filters": 1, "kernel": 1, "bias": False}
    page = open_figure(app, {"layers": [layer], "input": [[[[1, 2]]]], "target": [[[[0, 0]]]]}, "conv", "size")
    expect(page.locator(".figure > .hint")).to_contain_text("has 1 parameter;")
    expect(page.locator('[data-layer="conv"] > header')).to_contain_text("1 filter ·")
