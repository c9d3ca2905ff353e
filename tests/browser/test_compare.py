"""Gradient flow's Compare panel, and the legends that it shares with Train."""

import re

from playwright.sync_api import expect

from nablascope.engine import Step, run
from nablascope.engine.request.validation import parse_model
from nablascope.engine.training.run import iterate_training_lines

CELL, OUTPUT = {"units": 4, "output": "last"}, {"type": "dense", "units": 4, "activation": "softmax"}
LSTM = {
    "layers": [{"type": "lstm", **CELL}, OUTPUT],
    "data": {"task": "remember", "length": 4},
    "loss": {"type": "cross_entropy"},
    "optimizer": {"type": "adam", "lr": 0.1},
}
UPDATE_COUNT = 30


def open_compare(app, step, query="", **choices):
    app.open(step, {"name": "flow", "flow": {"panel": "compare", **choices}}, query=query)
    return app.page.locator(".comparison tbody th"), app.page.locator(".comparison tbody td:nth-child(3)")


def format_loss(step):
    return f"{run(step).loss:.3g}"


def create_trained_request():
    *_, last = iterate_training_lines(parse_model(Step, LSTM), UPDATE_COUNT)
    params = {name: array.tolist() for name, array in last["params"].items()}
    return LSTM | {"params": params, "step_index": UPDATE_COUNT}


def test_the_three_cells_of_a_trained_network_are_all_untrained(app):
    trained = create_trained_request()
    labels, losses = open_compare(app, trained, cells=True)
    expected_losses = [
        format_loss(LSTM | {"layers": [{"type": cell, **CELL}, OUTPUT], "step_index": UPDATE_COUNT})
        for cell in ("rnn", "gru", "lstm")
    ]
    expect(losses).to_have_text(expected_losses)
    expect(labels).to_have_text(["1. RNN · untrained", "2. GRU · untrained", "3. LSTM · untrained"])

    app.get_button("Pin this network").click()
    expect(losses).to_have_text([*expected_losses, format_loss(trained)])
    expect(labels.last).to_contain_text("weights of update 30")
    app.get_button("Open").first.click()
    assert not app.step["params"]
    assert "step_index" not in app.step
    expect(labels.first).to_have_text("1. RNN · untrained")
    expect(app.page.locator(".comparison tbody tr").first).to_contain_text("current")
    app.get_button("Open").last.click()
    assert (app.step["params"], app.step["step_index"]) == (trained["params"], UPDATE_COUNT)


def test_a_network_with_mixed_cells_is_listed_after_the_three_cells(app):
    step = LSTM | {"layers": [{"type": "gru", "units": 2}, *LSTM["layers"]]}
    _, losses = open_compare(app, step, cells=True)
    expect(losses).to_have_count(4)
    expect(losses.last).to_have_text(format_loss(step))


def test_a_pin_with_another_seed_gets_the_same_batch(app):
    step = {"layers": [{"type": "dense", "units": 2}], "data": {"task": "random"}}
    _, losses = open_compare(app, step, pins=[{"change": {"seed": 3}}])
    trace = run(step)
    batch = {"input": trace["input.a.value"], "target": trace["loss.target.value"]}
    expect(losses).to_have_text([format_loss({"layers": step["layers"], "seed": 3} | batch), format_loss(step)])


def test_legends_are_translated(app):
    pinned_layers = [{"type": "lstm", **CELL, "units": 3, "bidirectional": True, "init": "zeros"}, OUTPUT]
    labels, _ = open_compare(app, LSTM, query="?lang=zh", pins=[{"change": {"layers": pinned_layers}}])
    expect(labels).to_have_count(2)
    pinned, current = labels.all_inner_texts()
    assert {"单元数 3", "双向", "权重初始化 全零"} <= set(pinned.split(" · "))
    assert {"单元数 4", "关闭双向", "权重初始化 自动"} <= set(current.split(" · "))
    assert not re.search("[a-z]", app.page.locator(".chart-frame .legend").first.inner_text())
