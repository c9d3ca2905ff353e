"""The page and the server parse and format numbers by the same rules."""

import math

import numpy as np
from playwright.sync_api import expect

from nablascope.engine.common.messages import format_number
from support.pages import CNN, DENSE


def test_messages_and_the_page_format_numbers_alike(app):
    rng = np.random.default_rng(0)
    boundaries = [0.0, -0.0, 1e-3, 0.0009996, 99999.0, 1e5, 5e-324, 1.7976931348623157e308, math.inf, -math.inf]
    ties = [1.125, 12250.0, -0.03125, 1005.0, 2.5e5 + 500]
    values = [12300.0, -1.7e-5, math.nan, *boundaries, *ties]
    values += (rng.normal(size=500) * 10.0 ** rng.integers(-12, 12, 500)).tolist()
    actual = app.open(DENSE).evaluate_module("lib/numbers.js", "return x.map((value) => m.formatNumber(value))", values)
    assert actual[:3] == ["12300", "−1.7e−5", "NaN"]
    assert actual == [format_number(value) for value in values]


def test_a_setting_accepts_the_notations_of_an_array_input(app):
    app.open(DENSE)
    for text in ("25%", "1/4", "０。２５", ".25"):
        app.get_field("optimizer/lr").fill(text)
        app.get_field("input").fill(f"{text} 1")
        assert app.wait_for_status().step == DENSE | {"input": [[0.25, 1]], "optimizer": {"lr": 0.25}}

    app.get_field("optimizer/lr").fill("1/")
    expect(app.wait_for_status("error").get_field("optimizer/lr")).to_have_attribute("aria-invalid", "true")
    expect(app.page.locator("#error-banner")).to_contain_text("“1/”")
    assert app.step["optimizer"] == {"lr": 0.25}


def test_a_layer_setting_accepts_a_pair_or_a_named_value(app):
    app.open(CNN)
    for field, text, expected in [
        ("kernel", "2×3", [2, 3]),
        ("kernel", "(3, 2)", [3, 2]),
        ("kernel", "3,", 3),
        ("padding", "same", "same"),
    ]:
        app.get_field(f"layers/0/{field}").fill(text)
        assert app.wait_for_status().step["layers"][0][field] == expected


def test_an_unparsed_setting_is_dropped_with_its_dataset(app):
    app.open({"layers": DENSE["layers"], "data": {"task": "spirals"}}).get_field("data/noise").fill("1/")
    app.wait_for_status("error").get_field("data").select_option("xor")
    assert app.wait_for_status().step["data"] == {"task": "xor"}
