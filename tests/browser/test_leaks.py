"""Many edits leak no memory, DOM nodes or event listeners."""

from support.pages import DENSE, LSTM

EDIT_SCRIPT = """for (let index = 0; index < x.count; index++) {
  m.updateRequest({...x.steps[Math.floor(index / 5) % 2], seed: index % 10}, {typing: "edits"});
  while (document.body.dataset.status !== "drawn") await new Promise((resolve) => setTimeout(resolve));
}"""


def test_500_edits_leave_memory_and_listeners_flat(new_app):
    app = new_app(viewport={"width": 1280, "height": 560}).open(DENSE)
    devtools = app.context.new_cdp_session(app.page)
    devtools.send("Performance.enable")

    def measure_after_edits(count):
        app.evaluate_module("state/store.js", EDIT_SCRIPT, {"count": count, "steps": [DENSE, LSTM]})
        app.page.wait_for_timeout(1500)
        for _ in range(2):
            devtools.send("HeapProfiler.collectGarbage")
        return {metric["name"]: metric["value"] for metric in devtools.send("Performance.getMetrics")["metrics"]}

    baseline, final = measure_after_edits(100), measure_after_edits(400)
    assert final["JSEventListeners"] <= baseline["JSEventListeners"] + 10
    assert final["Nodes"] <= baseline["Nodes"] * 1.1
    assert final["JSHeapUsedSize"] <= baseline["JSHeapUsedSize"] + 3e6
