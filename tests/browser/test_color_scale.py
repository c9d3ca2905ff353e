"""The shared color scale of δ and gradients excludes rounding error and outliers, and nothing else."""

import numpy as np
import pytest
from playwright.sync_api import expect

from support.pages import DENSE, assert_plots_match

HIDDEN, OUTPUT = DENSE["layers"]


def get_max_color_intensity(app, address):
    """Return the largest absolute position of `address` on its color scale, from 0 to 1."""
    return np.abs(app.get_plotted_heatmap(address)["z"]).max()


def count_clip_markers(app, address):
    app.get_plotted_heatmap(address)
    script = "return m.findBlock(x).heatmapRow.plotElement.querySelectorAll('.scatterlayer .point').length"
    return app.evaluate_module("components/heatmaps/heatmap-grid.js", script, address)


def test_rounding_error_does_not_widen_the_scale(app, client):
    def create_request(bias):
        layers = [{"type": "dense", "name": "hidden", "units": 3, "bias": bias}, {"type": "batch_norm"}, OUTPUT]
        return {"layers": layers, "data": {"task": "random", "size": 3, "batch": 5}}

    noise = client.post("/api/step", json=create_request(True)).json()["parameters"]["hidden.b"]["grad"]
    assert 0 < np.abs(noise).max() < 1e-15
    expected_scale = app.open(create_request(False), {"scale": "log"}).get_plotted_heatmap("hidden.W.grad")["scale"]
    app.load_step(create_request(True), {"scale": "log"})
    assert app.get_plotted_heatmap("hidden.W.grad")["scale"] == pytest.approx(expected_scale)
    assert get_max_color_intensity(app, "hidden.b.grad") < 0.05


def test_a_vanishing_gradient_has_low_color_intensity(app):
    # δ shrinks tenfold at each time step, to 1e-29 of the last step's: far below rounding error, yet exact.
    recurrent = {
        "layers": [{"type": "rnn", "name": "cell", "units": 1, "activation": "linear", "output": "last"}],
        "input": [[[1]] * 30],
        "target": [[0]],
        "params": {"cell.W_x": [[1]], "cell.W_h": [[0.1]]},
    }
    positions = np.array(app.open(recurrent).get_plotted_heatmap("cell.h.delta")["z"][0])
    assert positions[0] < 0.1
    assert positions[-1] > 0.9
    np.testing.assert_allclose(np.diff(positions), 1 / 30.5, rtol=0.05)

    # A saturated output leaves one large δ over tiny ones. Clipping it must not give them strong colors.
    for target in (0, 1e6):
        app.load_step({**DENSE, "target": [[target, target]], "params": {"out.b": [30, 30]}})
        assert get_max_color_intensity(app, "out.a.delta") > 0.9
        assert get_max_color_intensity(app, "hidden.W.grad") < 0.3


def test_an_outlier_is_clipped_and_marked(app, client):
    step_request = {
        "layers": [HIDDEN, {**OUTPUT, "units": 3, "activation": "softmax"}],
        "input": [[0.5, -1]],
        "target": [0],
        "params": {"out.b": [-40, 0, 0]},
        "loss": {"type": "cross_entropy"},
    }
    scale = app.open(step_request).get_plotted_heatmap("out.a.delta")["scale"]
    assert 1 <= scale["limit"] < 10  # ∂L/∂a is −1/a, about −1e17
    assert_plots_match(app, client)
    assert (count_clip_markers(app, "out.a.delta"), count_clip_markers(app, "hidden.a.delta")) == (1, 0)
    expect(app.page.locator('[data-layer="out"] .label-layer')).to_contain_text("▲ = off scale")
    app.click_cell("out.a.delta[0,0]")
    expect(app.page.locator("#tooltip")).to_contain_text("off scale")
    app.page.keyboard.press("z")
    expect(app.page.locator("dialog .scatterlayer .point")).to_have_count(1)
    app.page.keyboard.press("Escape")

    # One sample's target dominates every weight's gradient; those arrays get their own range, in their captions.
    layers = [HIDDEN, {**OUTPUT, "activation": "linear"}]
    step_request = {"layers": layers, "input": [[0.5, -1], [1, 1], [0, 2]], "target": [[0, 1], [1, 0], [3e6, 1e6]]}
    app.load_step(step_request)
    response = client.post("/api/step", json=step_request).json()
    inlier_maximum = max(
        np.abs(tensor["delta"][:2]).max() for tensor in response["activations"].values() if tensor.get("delta")
    )
    assert app.get_plotted_heatmap("out.z.delta")["scale"]["limit"] == pytest.approx(inlier_maximum)
    gradient = np.array(response["parameters"]["out.W"]["grad"])
    np.testing.assert_allclose(app.get_plotted_heatmap("out.W.grad")["z"], gradient / np.abs(gradient).max())
    expect(app.page.locator('[data-layer="out"] .label-layer').first).to_contain_text("▲ ±")
