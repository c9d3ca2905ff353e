"""Tokens and the names of classes, features and targets are rendered as text, without truncation or overlap."""

import itertools

from playwright.sync_api import expect

from support.pages import DENSE, LONG_CLASS_NAME, create_sentence_request

MEASURE_TEXTS = """(root, selector) => [...root.querySelectorAll(selector)].map((element) => {
  const range = new Range();
  range.selectNodeContents(element);
  const [box, frame] = [range, root].map((each) => each.getBoundingClientRect());
  const isInside = box.left >= frame.left - 1 && box.right <= frame.right + 1 && box.bottom <= frame.bottom + 1;
  return {text: element.textContent, x: (box.left + box.right) / 2, width: box.width, isInside};
})"""


def measure_texts(root, selector):
    """Return the text, center and width of each match of `selector`, after asserting that `root` contains it."""
    texts = root.evaluate(MEASURE_TEXTS, selector)
    assert [text["text"] for text in texts if not text["isInside"]] == []
    return texts


def measure_array_labels(app, address):
    app.get_plotted_heatmap(address)
    script = """const {element} = m.findBlock(x).heatmapRow;
        return [...document.querySelectorAll(".heatmap-row")].indexOf(element)"""
    heatmap_row = app.page.locator(".heatmap-row").nth(
        app.evaluate_module("components/heatmaps/heatmap-grid.js", script, address)
    )
    return measure_texts(heatmap_row, ".label-layer > span")


def assert_tokens_are_readable(texts, words, min_count):
    ticks = sorted((text for text in texts if text["text"].split(" · ")[0] in words), key=lambda text: text["x"])
    ticks = list({round(tick["x"]): tick for tick in ticks}.values())  # a δ repeats its value's ticks
    assert len({tick["text"] for tick in ticks}) >= min_count
    # A line box is about a fifth higher than its glyphs.
    assert all(b["x"] - a["x"] >= 0.75 * (a["width"] + b["width"]) / 2 for a, b in itertools.pairwise(ticks))


def assert_name_is_not_truncated(texts, name):
    assert name.replace(" ", "") in "".join(text["text"] for text in texts).replace(" ", "")


def test_tokens_label_every_time_axis_at_any_sequence_length(app):
    page = app.open(DENSE).page
    for width, word_count, min_count in ((1440, 13, 13), (390, 20, 20), (390, 300, 15)):
        step_request, words = create_sentence_request(word_count)
        app.resize_viewport(width).load_step(step_request)
        assert_tokens_are_readable(measure_array_labels(app, "cell.c.value"), words, min_count)
        assert_tokens_are_readable(measure_texts(page.locator(".overview"), ".token"), words, min_count)


def test_tooltips_zoom_dialog_and_exports_show_tokens(app):
    step_request, words = create_sentence_request(40)
    page = app.open(step_request).page
    app.click_cell("cell.c.delta[0,16,1]")
    expect(page.locator("#tooltip")).to_contain_text(f"“{words[16]}”")
    page.keyboard.press("z")
    expect(page.locator("dialog thead")).to_contain_text(words[16])
    expect(page.locator("dialog .xtick text").nth(16)).to_have_text(words[16])
    assert_tokens_are_readable(measure_texts(page.locator(".zoom-plot"), ".xtick text"), words, 40)
    script = """const figure = [...m.heatmapGrids].find(({title}) => title === "cell").createExportFigure();
        return Plotly.toImage(figure, {format: "svg", imageDataOnly: true})"""
    assert f">{words[16]}<" in app.evaluate_module("components/heatmaps/heatmap-grid.js", script)


def test_class_feature_and_target_names_are_not_truncated_at_any_width(app):
    features = ["sepal_length_in_centimetres_before_drying", "<i>宽度</i> & %{x}"]
    page = app.open(DENSE).page
    for field in ("classes", "targets"):
        app.load_step({**DENSE, "labels": {"features": features, field: [LONG_CLASS_NAME, "other"]}})
        for width in (1440, 1000, 760, 390):
            app.resize_viewport(width)
            diagram_texts = measure_texts(page.locator(".overview"), "text")
            for address, name in (("input.a", features[0]), ("input.a", features[1]), ("out.a", LONG_CLASS_NAME)):
                assert_name_is_not_truncated(diagram_texts, name)
                assert_name_is_not_truncated(measure_array_labels(app, f"{address}.value"), name)
            assert_name_is_not_truncated(measure_array_labels(app, "loss.target.value"), LONG_CLASS_NAME)

    app.click_cell("input.a.value[0,1]")
    expect(page.locator("#tooltip")).to_contain_text(features[1])
    page.keyboard.press("z")
    expect(page.locator("dialog tbody th")).to_have_text(features)
    for name in features:
        assert_name_is_not_truncated(measure_texts(page.locator(".zoom-plot"), ".ytick text"), name)


def test_a_long_vector_keeps_its_names(app):
    def create_request(count):
        features = [f"column {index}" for index in range(count)]
        return {**DENSE, "input": [[1] * count], "labels": {"features": features}}

    texts = measure_array_labels(app.open(create_request(30)), "input.a.value")
    assert {text["text"] for text in texts} >= {f"column {index}" for index in range(30)}

    # Past 64 names the vector wraps; the zoom dialog shows it as one column, centered on the selected cell.
    app.load_step(create_request(100)).click_cell("input.a.value[0,87]")
    expect(app.page.locator("#tooltip")).to_contain_text("column 87")
    app.page.keyboard.press("z")
    expect(app.page.locator("dialog .ytick", has_text="column 87")).to_be_visible()
