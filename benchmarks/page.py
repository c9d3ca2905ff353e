"""The page in Chromium: from an edit to the finished redraw, from a click to its explanation, and the first heatmap."""

import os
import shutil
import statistics
from collections.abc import Iterator
from typing import Any

import httpx
from playwright.sync_api import Browser, Page, ViewportSize, sync_playwright

from .support.networks import Request, create_dense_request, create_lenet_request, create_recurrent_request
from .support.server import start_server
from .support.table import Table, format_milliseconds

VIEWPORT: ViewportSize = {"width": 1440, "height": 900}
REPEAT_COUNT = 9

# Each script times inside the page, up to the frame that shows the result.
_HELPERS = """
const store = await import("./static/state/store.js");
const waitForPaint = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
const waitForIdle = () => new Promise((resolve) => setTimeout(resolve, 400));
const waitUntil = async (isDone) => {
  while (!isDone()) await new Promise((resolve) => setTimeout(resolve));
  await waitForPaint();
};
const isDrawn = () => document.body.dataset.status === "drawn"
  && !document.querySelector(".view:not([hidden]) [aria-busy=true], #inspector[aria-busy=true]");
"""
_EDITS = """async ([state, repeats]) => { HELPERS
  store.openDocument(state);
  store.publish("reveal", {layer: state.view.focus});
  await waitUntil(isDrawn);
  const times = [];
  for (let seed = 1; seed <= repeats; seed++) {
    await waitForIdle();
    const field = document.querySelector('[data-key="seed"]');
    field.focus({preventScroll: true});
    const start = performance.now();
    field.value = 100 + seed;
    field.dispatchEvent(new InputEvent("input"));
    await waitUntil(isDrawn);
    times.push((performance.now() - start) / 1000);
  }
  return times;
}""".replace("HELPERS", _HELPERS)
_CLICKS = """async (repeats) => { HELPERS
  const {session} = await import("./static/state/session.js");
  const {selectCell} = await import("./static/state/selection.js");
  store.updateView({name: "step", cell: undefined});
  const tensors = [...session.trace.tensors.values()].filter((tensor) => tensor.grad || tensor.delta);
  const times = [];
  for (let index = 0; index < Math.min(repeats, tensors.length); index++) {
    const {name, grad, shape} = tensors[Math.floor((index * tensors.length) / Math.min(repeats, tensors.length))];
    const cell = `${name}.${grad ? "grad" : "delta"}[${shape.map(() => 0)}]`;
    await waitForIdle();
    const start = performance.now();
    selectCell(cell);
    await waitUntil(() => document.getElementById("inspector").dataset.cell === cell);
    times.push((performance.now() - start) / 1000);
  }
  return times;
}""".replace("HELPERS", _HELPERS)
_LESSON_STATE = 'async (lesson) => (await import("./static/shell/lessons.js")).createLessonState(lesson)'
_FIRST_HEATMAP_OBSERVER = """window.firstHeatmap = new Promise((resolve) => {
  const waitForPaint = () => requestAnimationFrame(() => setTimeout(() => resolve(performance.now() / 1000)));
  const checkForHeatmap = () => document.querySelector(".heatmap-row image") && waitForPaint();
  new MutationObserver(checkForHeatmap).observe(document, {childList: true, subtree: true});
});"""
_SCROLL = """async () => {
  const main = document.getElementById("main"), frames = [];
  for (let last = performance.now(); frames.length < 150; ) {
    main.scrollBy(0, 20);
    await new Promise(requestAnimationFrame);
    frames.push((performance.now() - last) / 1000);
    last = performance.now();
  }
  return frames;
}"""


def _use_generated_data(request: Request) -> Request:
    """The network as the editor would hold it: with generated data, and weights from the seed."""
    batch, *sizes = request["input"].shape
    data = {"task": "random", "batch": batch, "features": sizes[0 if len(sizes) == 3 else -1]}
    data |= {"size": sizes[-1 if len(sizes) == 3 else 0]} if len(sizes) > 1 else {}
    return {"layers": request["layers"], "loss": request["loss"], "data": data}


def _measure_latencies(page: Page, state: dict[str, Any], repeats: int) -> list[float]:
    edits, clicks = page.evaluate(_EDITS, [state, repeats]), page.evaluate(_CLICKS, repeats)
    return [statistics.median(edits), statistics.median(clicks)]


def _measure_first_heatmap(browser: Browser, address: str) -> float:
    with browser.new_context(viewport=VIEWPORT) as context:
        page = context.new_page()
        page.add_init_script(_FIRST_HEATMAP_OBSERVER)
        page.wait_for_timeout(500)  # until the last tab's process has ended, and this one's has started
        page.goto(address, wait_until="commit")
        return float(page.evaluate("firstHeatmap"))


def run() -> Iterator[Table]:
    networks = {
        "LSTM, 30 steps, 16 units": create_recurrent_request("lstm", 30, 16),
        "LeNet, batch 1": create_lenet_request(1),
        "LSTM, 200 steps, 64 units": create_recurrent_request("lstm", 200, 64),
        "LeNet, batch 16": create_lenet_request(16),
        "50 dense layers of 16": create_dense_request([16] * 51, 1),
    }
    with start_server() as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium"))
        first = statistics.median(_measure_first_heatmap(browser, address) for _ in range(5))
        page = browser.new_page(viewport=VIEWPORT)
        page.goto(address)
        page.wait_for_selector("body[data-status=drawn]")
        rows = []
        for name, request in networks.items():
            times = _measure_latencies(
                page, {"step": _use_generated_data(request), "view": {"name": "step"}}, REPEAT_COUNT
            )
            frames = statistics.quantiles(page.evaluate(_SCROLL), n=20)
            rows.append([name, *map(format_milliseconds, (*times, frames[9], frames[18]))])
        columns = ["network", "edit → redraw", "click → explanation", "scrolling: median frame", "95th percentile"]
        yield Table("The page", columns, rows, f"First heatmap with an empty cache: {format_milliseconds(first)}.")

        lessons = httpx.get(f"{address}/api/examples", trust_env=False).json()
        states = {each["id"]: page.evaluate(_LESSON_STATE, each) for each in lessons}
        latencies = {name: _measure_latencies(page, state, 5) for name, state in states.items()}
        rows = []
        for column, name in enumerate(columns[1:3]):
            slowest = max(latencies, key=lambda lesson: latencies[lesson][column])
            times = [each[column] for each in latencies.values()]
            within = f"{sum(time < 0.1 for time in times)} of {len(times)}"
            rows.append(
                [
                    name,
                    format_milliseconds(statistics.median(times)),
                    f"{format_milliseconds(max(times))} ({slowest})",
                    within,
                ]
            )
        yield Table("Every lesson, in its own view", ["", "median lesson", "slowest lesson", "under 100 ms"], rows)
