"""A Playwright driver for the page."""

import base64
import json
import os
import shutil
import zlib
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

DESKTOP_VIEWPORT = {"width": 1440, "height": 900}
PHONE_VIEWPORT = {"width": 390, "height": 844}


@contextmanager
def launch_chromium():
    """Yield a browser: $CHROMIUM, or the one on PATH, or else Playwright's own."""
    names = ("chromium", "chromium-browser", "google-chrome")
    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        yield browser
        browser.close()


def encode_fragment(step, view=None):
    saved = json.dumps({"format": 1, "step": step, "view": view or {}}).encode()
    return "#s=" + base64.urlsafe_b64encode(zlib.compress(saved)).decode().rstrip("=")


class App:
    """One tab with the page in it. `errors` collects what reaches the console."""

    def __init__(self, browser, server, viewport=DESKTOP_VIEWPORT, hints=False, **options):
        self.server, self.errors = server, []
        self.context = browser.new_context(viewport=viewport, **options)
        if not hints:
            self.context.add_init_script("try { localStorage.setItem('nablascope.hints', 'seen') } catch {}")
        self.page = self.context.new_page()
        self.page.on("pageerror", lambda error: self.errors.append(error.stack or str(error)))
        self.page.on("console", self._record_console_error)

    def _record_console_error(self, message):
        # Chromium logs every 422, which is a response that the page handles.
        if message.type == "error" and "status of 422" not in message.text:
            self.errors.append(message.text)

    def open(self, step=None, view=None, lesson=None, query=""):
        url_fragment = encode_fragment(step, view) if step else f"#lesson={lesson}" if lesson else ""
        self.page.goto("about:blank")
        self.page.goto(f"{self.server}/{query}{url_fragment}")
        return self.wait_for_status()

    def wait_for_status(self, status="drawn"):
        self.page.wait_for_selector(f"body[data-status={status}]", state="attached")
        return self

    def evaluate_module(self, path, body, argument=None):
        """Run `body` with the page's own module as `m`, and `argument` as `x`."""
        return self.page.evaluate(f"async (x) => {{ const m = await import('./static/{path}'); {body} }}", argument)

    @property
    def step(self):
        return self.evaluate_module("state/store.js", "return m.state.step")

    @property
    def view(self):
        return self.evaluate_module("state/store.js", "return m.state.view")

    def get_field(self, key):
        """Return the control with this path in the request, such as `layers/0/units`."""
        return self.page.locator(f'[data-key="{key}"]')

    def get_button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def get_cell_center(self, cell):
        """Scroll to a cell such as `out.W.value[0,1]`, and return its center in viewport coordinates."""
        return self.evaluate_module(
            "components/heatmaps/heatmap-grid.js",
            """const [address, index] = [x.split("[")[0], JSON.parse(`[${x.split("[")[1]}`)];
            (await import("./static/components/scroll.js")).keepVisible(() => m.getArrayExtents(address, index));
            m.renderVisibleRows(m.heatmapGrids);
            const {heatmapRow, block} = m.findBlock(address, index);
            const [row, col] = block.grid.getPosition(index), {left, top} = heatmapRow.element.getBoundingClientRect();
            return [left + (block.xs[col] + block.xs[col + 1]) / 2, top + (block.ys[row] + block.ys[row + 1]) / 2];""",
            cell,
        )

    def load_step(self, step, view=None):
        """Replace the state with `step` and `view` without reloading the page, and wait until it is drawn."""
        self.evaluate_module(
            "state/store.js", "m.openDocument(x)", {"step": step, "view": {"name": "step", **(view or {})}}
        )
        return self.wait_for_status()

    def resize_viewport(self, width, height=800):
        """Resize the viewport, and wait for the frames in which the heatmaps are laid out again."""
        self.page.set_viewport_size({"width": width, "height": height})
        self.page.evaluate("async () => { for (let i = 0; i < 3; i++) await new Promise(requestAnimationFrame) }")
        return self

    def click_cell(self, cell):
        self.page.mouse.click(*self.get_cell_center(cell))
        self.page.wait_for_selector(f'#inspector[data-cell="{cell}"]', state="attached")

    def get_plotted_heatmap(self, address):
        """Return Plotly's heatmap of an array: `z` is each cell's position on the color scale."""
        return self.evaluate_module(
            "components/heatmaps/heatmap-grid.js",
            """(await import("./static/components/scroll.js")).keepVisible(() => m.getArrayExtents(x));
            m.renderVisibleRows(m.heatmapGrids);
            const {heatmapRow, block} = m.findBlock(x);
            const {z} = heatmapRow.plotElement.data.find((trace) => trace.meta === x);
            return {z, scale: block.panel.scale};""",
            address,
        )
