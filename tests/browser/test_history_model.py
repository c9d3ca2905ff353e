"""Random edits, Undo, Redo, Back, Forward and reloads, compared with a model: a list of field texts and an index."""

import random

import numpy as np
import pytest
from playwright.sync_api import expect

from support.pages import DENSE

INITIAL_TEXTS = {
    "layers/0/units": "3",
    "optimizer/lr": "",
    "input": "0.5, -1",
    "params/hidden.W": "",
    "params/out.b": "",
}
ACTION_WEIGHTS = {"type": 10, "undo": 2, "redo": 2, "back": 2, "forward": 2, "reload": 1}


def generate_text(rng, key):
    if key == "layers/0/units":
        return rng.choice("2233340")
    row_count, column_count = {
        "optimizer/lr": (1, 1),
        "input": (1, rng.choice([2, 2, 2, 3])),
        "params/hidden.W": (rng.choice([2, 3, 3]), 2),
        "params/out.b": (1, 2),
    }[key]
    text = "\n".join(" ".join(f"0.{rng.randint(1, 9)}" for _ in range(column_count)) for _ in range(row_count))
    return text + ".." * (rng.random() < 0.15)


def parse_texts(texts):
    """The arrays that the texts describe, by key; None if a text is invalid or the shapes disagree."""
    if any(".." in text for text in texts.values()):
        return None
    arrays = {key: np.loadtxt(text.replace(",", "").splitlines(), ndmin=2) for key, text in texts.items() if text}
    shape = (int(texts["layers/0/units"]), arrays["input"].shape[1])
    return arrays if shape[0] and arrays.get("params/hidden.W", np.empty(shape)).shape == shape else None


def assert_page_matches(app, texts):
    for key, text in texts.items():
        expect(app.get_field(key)).to_have_value(text)
    arrays = parse_texts(texts)
    app.wait_for_status("drawn" if arrays else "error")
    assert app.page.evaluate("document.body.matches('.has-error')") == (not arrays)
    if not arrays:
        return
    actual = app.evaluate_module(
        "state/session.js",
        """const {trace} = m.session;
        return {
          "layers/0/units": trace.getTensor("hidden.a").shape[1],
          "optimizer/lr": trace.response.learning_rate,
          "input": trace.getNestedArray("input.a.value"),
          "params/hidden.W": trace.getNestedArray("hidden.W.value"),
          "params/out.b": trace.getNestedArray("out.b.value"),
        };""",
    )
    for key, expected in arrays.items():
        assert np.array(actual[key], ndmin=2).tolist() == expected.tolist(), key


@pytest.mark.parametrize("seed", range(2))
def test_nothing_typed_is_lost_and_an_undimmed_view_matches_the_fields(app, seed):
    rng, history, index = random.Random(seed), [INITIAL_TEXTS], 0
    app.open(DENSE).get_field("params/more").click()
    for action in rng.choices(list(ACTION_WEIGHTS), list(ACTION_WEIGHTS.values()), k=50):
        if action == "type":
            key = rng.choice(list(INITIAL_TEXTS))
            if (text := generate_text(rng, key)) == history[index][key]:
                continue
            app.get_field(key).fill(text)
            app.get_field("seed").focus()
            history[index + 1 :] = [history[index] | {key: text}]
            index += 1
        elif action == "reload":
            app.page.reload()
            app.page.wait_for_selector("body:is([data-status=drawn], [data-status=error])", state="attached")
            if not app.get_field("transposed").is_visible():
                app.get_field("params/more").click()
        elif 0 <= (next_index := index + (-1 if action in ("undo", "back") else 1)) < len(history):
            index = next_index
            if action in ("undo", "redo"):
                app.page.locator(f"#{action}").click()
            else:
                app.page.evaluate(f"navigation.{action}().finished.then(() => {{}})")
        if action != "type" or rng.random() < 0.7:  # the next action may also come before the response
            entry_id = app.evaluate_module("state/store.js", "return m.getCurrentEntry().id")
            app.page.wait_for_function("id => history.state?.id === id", arg=entry_id)
            assert_page_matches(app, history[index])
