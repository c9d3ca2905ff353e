import re

import numpy as np
from playwright.sync_api import expect

from nablascope.engine import run

XOR = {
    "layers": [
        {"type": "dense", "name": "<b>hidden", "units": 6, "activation": "tanh"},
        {"type": "dense", "name": "out", "units": 1, "activation": "sigmoid"},
    ],
    "data": {"task": "xor"},
    "loss": {"type": "binary_cross_entropy"},
    "optimizer": {"type": "adam", "lr": 0.05},
}

SLOW_RNN = {
    "layers": [{"type": "rnn", "units": 2}, {"type": "dense", "units": 1}],
    "data": {"task": "sine", "length": 100, "batch": 1},
}


def open_train_view(app, step, steps):
    return app.open(step, {"name": "train", "train": {"steps": steps}})


def get_chart(app, name):
    return app.page.locator(f"[data-chart={name}]")


def get_curves(app, name):
    return get_chart(app, name).evaluate("(plot) => plot.data.map(({name, y}) => ({name, y}))")


def expect_updates(app, count):
    expect(app.page.locator(".train-readout b").first).to_have_text(str(count), timeout=30_000)
    expect(app.get_button("Open checkpoint")).to_be_visible(timeout=30_000)
    app.wait_for_status()


def train_network(app, step, update_count):
    open_train_view(app, step, update_count).get_button("Start training").click()
    expect_updates(app, update_count)


def wait_for_checkpoints(app, count):
    script = "(count) => document.querySelector('[data-chart=loss]').data?.at(-1).x.length >= count"
    app.page.wait_for_function(script, arg=count)


def get_run_rows(app):
    return app.page.locator(".train-runs tbody tr")


def test_training_can_be_continued_restored_and_compared(app):
    open_train_view(app, XOR, 100).get_button("Start training").click()
    expect_updates(app, 100)
    expect(get_chart(app, "boundary")).to_be_visible()
    expect(get_chart(app, "gradients")).to_contain_text("<b>hidden")
    assert get_curves(app, "accuracy")[0]["y"][-1] == 1

    app.get_button("Keep training").click()
    expect_updates(app, 200)
    losses = get_curves(app, "loss")[0]["y"]
    assert len(losses) == 201

    get_chart(app, "loss").locator(".nsewdrag").click(force=True)
    expect(app.page.locator(".train-readout b").first).not_to_have_text("200")
    assert 90 < app.step["step_index"] < 110
    assert run(app.step).loss == losses[app.step["step_index"]]
    app.get_field("train/checkpoint").press("Home")
    expect_updates(app, 0)
    assert app.step == XOR
    app.get_field("train/checkpoint").press("End")

    app.get_field("seed").fill("5")
    app.get_button("Train from the start").click()
    expect_updates(app, 100)
    earlier, now, _ = get_curves(app, "loss")
    assert (earlier["y"], now["name"]) == (losses, "this run: seed 5")
    assert now["y"][0] == run(XOR | {"seed": 5}).loss
    app.get_button("Open checkpoint").click()
    expect(app.page.locator(".view[data-view=step]")).to_be_visible()


def test_the_last_checkpoint_shows_its_own_loss_and_accuracy(app):
    train_network(app, XOR, 6)
    slider, readout = app.get_field("train/checkpoint"), app.page.locator(".train-readout b")
    for update_count in (6, 5):
        trace = run(app.step)
        accuracy = np.mean((trace["out.a.value"] > 0.5) == trace["loss.target.value"])
        expect(readout).to_have_text([str(update_count), f"{trace.loss:.3g}", f"{accuracy:.0%}"])
        slider.press("ArrowLeft")


def test_runs_survive_a_reload_the_language_switch_and_a_change_of_data(app):
    train_network(app, XOR | {"data": {"task": "spirals", "batch": 8}}, 20)
    losses = get_curves(app, "loss")[0]["y"]
    app.page.reload()
    expect_updates(app, 20)
    app.get_field("train/checkpoint").press("ArrowLeft")
    expect_updates(app, 19)
    assert run(app.step).loss == losses[19]

    app.get_field("data/batch").fill("16")
    app.wait_for_status().get_button("Keep training").click()
    expect_updates(app, 39)
    first, last = get_chart(app, "loss").evaluate("(plot) => plot.layout.xaxis.range")
    assert first <= 0 < 39 <= last
    with app.page.expect_event("load"):
        app.get_button("中文").click()
    app.wait_for_status()
    expect(get_chart(app, "loss")).to_contain_text("本次训练")
    earlier, current, _ = get_curves(app, "loss")
    assert earlier["y"] == losses
    assert not re.search("[a-z]", earlier["name"] + current["name"])

    open_train_view(app, XOR, 5)
    expect(get_run_rows(app)).to_have_count(2)
    expect(get_chart(app, "loss")).to_be_hidden()
    get_run_rows(app).last.get_by_role("button").first.click()
    expect(app.page.locator(".train-readout b").first).to_have_text("20")
    assert run(app.step).loss == losses[20]


def test_stop_an_edit_and_a_reload_keep_the_progress_of_a_run(app):
    open_train_view(app, SLOW_RNN, 3000).get_button("Start training").click()
    wait_for_checkpoints(app, 2)
    app.get_field("optimizer/lr").fill("0.01")
    expect(app.page.locator(".train-message")).to_contain_text("continues from there with your edit")
    assert app.step == SLOW_RNN | {"optimizer": {"lr": 0.01}}
    checkpoints = get_chart(app, "loss").evaluate("(plot) => plot.data.at(-1)")

    app.get_button("Keep training").click()
    expect(get_run_rows(app)).to_have_count(2)
    resumed_step = app.step
    assert (resumed_step["step_index"], resumed_step["optimizer"]["lr"]) == (checkpoints["x"][-1], 0.01)
    assert run(resumed_step).loss == checkpoints["y"][-1]
    wait_for_checkpoints(app, 3)
    # Transactions run in order, so after two reads the write in progress and the one queued behind it are complete.
    app.evaluate_module("views/train/storage.js", "await m.loadRuns(); await m.loadRuns()")
    app.page.reload()
    expect(app.wait_for_status().get_button("Open checkpoint")).to_be_visible()
    reloaded_index = app.step["step_index"]
    assert resumed_step["step_index"] < reloaded_index < resumed_step["step_index"] + 3000

    checkpoint_count = len(get_curves(app, "loss")[-1]["y"])
    app.get_button("Keep training").click()
    wait_for_checkpoints(app, checkpoint_count + 1)
    app.get_button("Stop").click()
    expect(app.get_button("Keep training")).to_be_visible()
    assert reloaded_index < app.step["step_index"] < reloaded_index + 3000
    expect(get_run_rows(app)).to_have_count(2)


def test_a_reinitialized_network_is_not_called_trained(app):
    train_network(app, XOR, 5)
    app.get_field("layers/0/units").fill("3")
    expect(app.page.locator(".train-message")).to_contain_text("reinitialized since training: 3 of 4")
    open_train_view(app, XOR | {"step_index": 5, "seed": 1}, 3)
    expect(app.page.locator(".train-message")).to_contain_text("The settings have changed")
    app.get_button("Start training").click()
    expect_updates(app, 3)
    assert get_curves(app, "loss")[-2]["y"][0] == run(XOR | {"seed": 1}).loss


def test_training_waits_for_the_repair_of_the_last_edit_and_follows_undo(app):
    train_network(app, XOR, 5)
    held_routes = []
    app.page.route("**/api/fit", lambda route: held_routes.append(route), times=1)
    with app.page.expect_request("**/api/fit"):
        app.get_field("layers/0/units").fill("3")
    app.get_button("Keep training").click()
    held_routes[0].continue_()
    expect_updates(app, 10)
    assert np.shape(app.step["params"]["out.W"]) == (1, 3)

    app.page.go_back()
    expect_updates(app, 5)
    assert run(app.step).loss == get_curves(app, "loss")[-2]["y"][0]


def test_training_works_where_storage_is_denied(app):
    app.context.add_init_script(
        "Object.defineProperty(window, 'indexedDB', {get() { throw new DOMException('Denied', 'SecurityError') }})"
    )
    train_network(app, XOR, 5)
    expect(app.page.get_by_text("new runs last only until a reload")).to_be_visible()
    app.get_button("Delete").click()
    expect(get_chart(app, "loss")).to_be_hidden()
    app.page.locator("#notifications").get_by_role("button", name="Undo").click()
    expect_updates(app, 5)


def test_storage_merges_two_copies_of_a_run_and_stays_within_its_limits(app):
    result = app.open(XOR).evaluate_module(
        "views/train/storage.js",
        """const {Run} = await import("./static/views/train/run.js");
        const addSteps = (run, from, to, params = {}) => {
          for (let step = from; step < to; step++)
            run.addLine({step, loss: step, gradients: {}, params, optimizer: {}, step_index: step}, from);
          return run;
        };
        await m.saveRun(addSteps(Run.create({}), 0, 3));
        const [[left], [right]] = [await m.loadRuns(), await m.loadRuns()];
        await Promise.all([m.saveRun(addSteps(left, 2, 9)), m.saveRun(addSteps(right, 2, 5))]);
        const [merged] = await m.loadRuns();
        await m.deleteRun(left);
        await m.saveRun(addSteps(right, 4, 400));
        const [pruned] = await m.loadRuns();
        const saveRuns = async (count, step) => {
          for (let seed = 0; seed < count; seed++) {
            const run = addSteps(Run.create({...step, seed}), 0, 1);
            run.header.usedAt = ++pruned.header.usedAt;
            await m.saveRun(run);
          }
          return (await m.loadRuns()).map(({request}) => request.seed).sort((a, b) => a - b);
        };
        return {
          merged: [merged.metrics.map(({loss}) => loss), merged.checkpoints.length],
          pruned: [pruned.metrics.length, pruned.checkpoints.length, pruned.lastCheckpoint.index],
          smallSeeds: await saveRuns(22, {}),
          largeSeeds: await saveRuns(3, {text: "x".repeat(12e6)}),
        };""",
    )
    assert result["merged"] == [list(range(9)), 9]
    assert result["pruned"] == [400, 300, 399]
    assert result["smallSeeds"] == list(range(2, 22))
    assert result["largeSeeds"] == [1, 2]


def test_a_limit_error_and_an_overflow_are_reported(app):
    step = {"layers": [{"type": "dense", "units": 1}], "input": [[3]], "target": [[1]], "optimizer": {"lr": 50}}
    open_train_view(app, step, 10**6).get_button("Start training").click()
    expect(app.page.locator(".train-message")).to_contain_text("the limit is 20,000")
    app.get_field("train/steps").fill("300")
    app.get_field("train/steps").press("Enter")
    expect(app.page.locator(".train-message")).to_contain_text("The training overflowed")
    app.get_button("Show the overflow").click()
    expect(app.page.locator("#inspector")).to_have_attribute("data-cell", app.view["cell"])


def test_a_drawing_becomes_the_first_sample(app):
    app.open({"layers": [{"type": "flatten"}, {"type": "dense", "units": 10}], "data": {"task": "digits"}})
    app.get_button("Draw an input").click()
    pad = app.wait_for_status().get_field("data/drawing")
    pad.press("ArrowRight")
    pad.press("Space")
    app.wait_for_status()  # the response fills in the layer shapes above the pad, which moves it
    box = pad.bounding_box()
    x = box["x"] + box["width"] * 8.5 / 12
    app.page.mouse.move(x, box["y"] + box["height"] * 0.25)
    app.page.mouse.down()
    app.page.mouse.move(x, box["y"] + box["height"] * 0.75)
    app.page.mouse.up()
    app.get_field("data/label").select_option("1")

    trace = run(app.wait_for_status().step)
    drawn_pixels = np.argwhere(trace["input.a.value"][0, 0] == 1).tolist()
    assert drawn_pixels == [[0, 1], *([row, 8] for row in range(3, 9))]
    assert trace["loss.target.value"][0].argmax() == 1
    app.get_button("Remove the drawing").click()
    assert app.step["data"] == {"task": "digits"}


def test_the_decision_boundary_names_its_axes_after_the_features(app):
    step = {name: value for name, value in XOR.items() if name != "data"}
    step |= {"input": [[0, 1], [1, 1]], "target": [[1], [0]], "labels": {"features": ["<b>length", "width"]}}
    titles = get_chart(app, "boundary").locator(".xtitle, .ytitle")
    train_network(app, step, 2)
    expect(titles).to_have_text(["<b>length", "width"])
    train_network(app, XOR, 2)
    expect(titles).to_have_text([re.compile(r"^x\W*1"), re.compile(r"^x\W*2")])


def test_the_charts_follow_the_width_of_the_page(app):
    train_network(app, XOR, 2)
    chart = get_chart(app, "loss")
    app.resize_viewport(390)
    expect(chart.locator(".main-svg").first).to_have_attribute("width", str(chart.evaluate("e => e.clientWidth")))
    assert app.page.evaluate("document.documentElement.scrollWidth") <= 390


PAUSED_STREAM_SCRIPT = """() => {
  const originalFetch = fetch;
  window.fetch = async (url, options) => {
    const response = await originalFetch(url, options);
    if (!String(url).includes("api/train")) return response;
    const lines = (await response.text()).split(/(?<=\\n)/);
    const start = (controller) => {
      window.sendLine = () => controller.enqueue(new TextEncoder().encode(lines.shift()));
      options.signal.addEventListener("abort", () => controller.error(options.signal.reason));
    };
    return new Response(new ReadableStream({start}), response);
  };
}"""
"""Holds back the lines of /api/train; each call of `sendLine` delivers one."""


def test_a_run_without_lines_says_that_it_is_waiting_and_can_be_stopped(app):
    message = open_train_view(app, XOR, 5).page.locator(".train-message")
    app.page.route("**/api/train", lambda route: None, times=1)
    app.get_button("Start training").click()
    expect(message).to_contain_text("Waiting for the server")
    with app.page.expect_event("requestfailed"):
        app.get_button("Stop").click()
    expect(message).to_contain_text("Training repeats the step")
    assert app.step == XOR

    app.page.evaluate(PAUSED_STREAM_SCRIPT)
    app.get_button("Start training").click()
    app.page.wait_for_function("() => 'sendLine' in window")
    expect(message).to_contain_text("Waiting for the server")
    app.page.evaluate("() => { sendLine(); sendLine(); }")
    app.page.wait_for_function("() => !document.querySelector('.train-message').textContent")
    expect(message).to_contain_text("Waiting for the server")
    app.get_button("Stop").click()
    expect_updates(app, 1)
    expect(message).not_to_contain_text("Waiting")
    assert run(app.step).loss == get_curves(app, "loss")[0]["y"][1]


def test_a_log_axis_of_about_one_decade_has_few_ticks(app):
    step = app.open(lesson="xor").step
    train_network(
        app,
        {
            "layers": step["layers"],
            "data": {"task": "xor", "batch": 8},
            "loss": step["loss"],
            "optimizer": {"type": "adam", "lr": 0.02},
        },
        100,
    )
    expect(get_chart(app, "gradients").locator(".ytick")).to_have_text(["0.05", "0.1", "0.2", "0.5"])
