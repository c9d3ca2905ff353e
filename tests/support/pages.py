"""Requests for browser tests, and a comparison of the plotted heatmaps with the API response."""

import numpy as np

DENSE = {
    "layers": [
        {"type": "dense", "name": "hidden", "units": 3, "activation": "sigmoid"},
        {"type": "dense", "name": "out", "units": 2, "activation": "sigmoid"},
    ],
    "input": [[0.5, -1]],
    "target": [[0, 1]],
}
_CLASSIFIER = {"type": "dense", "name": "out", "units": 3, "activation": "softmax"}
CNN = {
    "layers": [
        {"type": "conv2d", "name": "conv", "filters": 2, "kernel": 3, "activation": "tanh"},
        {"type": "max_pool", "name": "pool", "size": 2},
        {"type": "flatten", "name": "flat"},
        _CLASSIFIER,
    ],
    "data": {"task": "random", "size": 6},
    "loss": {"type": "cross_entropy"},
}
LSTM = {
    "layers": [{"type": "lstm", "name": "cell", "units": 3, "output": "last"}, _CLASSIFIER],
    "data": {"task": "random", "size": 3},
    "loss": {"type": "cross_entropy"},
}

LONG_CLASS_NAME = "WWW <b>overwhelmingly</b> negative, 非常非常非常非常负面的评论"


def create_sentence_request(word_count):
    """Return a request that classifies one sentence of `word_count` distinct words, and the words."""
    words = [f"{('so', 'extraordinarily', 'film')[index % 3]}{index}" for index in range(word_count)]
    request = {
        "layers": LSTM["layers"],
        "input": [[[index % 5 / 5] for index in range(word_count)]],
        "target": [0],
        "labels": {"tokens": [words], "classes": [LONG_CLASS_NAME, "neutral", "positive"]},
        "loss": {"type": "cross_entropy"},
    }
    return request, words


def assert_plots_match(app, client, name_prefix="", sample=0):
    response = client.post("/api/step", json=app.step).json()
    tensors = {
        name: each
        for name, each in (response["activations"] | response["parameters"]).items()
        if name.startswith(name_prefix)
    }
    assert tensors
    for name, tensor in tensors.items():
        for kind in ("value", "delta", "grad"):
            if tensor.get(kind) is not None and name != "loss.terms":
                plotted = app.get_plotted_heatmap(f"{name}.{kind}")
                actual = [value for row in plotted["z"] for value in row if value is not None]
                expected = _normalize_to_scale(_flatten_in_plot_order(tensor, kind, sample), plotted["scale"])
                if len(tensor["axes"]) == 4 or "offset" in tensor["axes"]:  # the layout determines the order of tiles
                    actual, expected = sorted(actual), sorted(expected)
                np.testing.assert_allclose(actual, expected, atol=1e-12, err_msg=f"{name}.{kind}")


def _flatten_in_plot_order(tensor, kind, sample):
    """Return the array in row-major plot order: time runs left to right, and padding is omitted."""
    array, axes = np.array(tensor[kind]), tensor["axes"]
    if axes[0] != "batch":
        return array.ravel()
    array = array[sample]
    if "time" not in axes:
        return array.ravel()
    length = tensor["lengths"][sample]
    return (array[:length, :length] if "key" in axes else array[:length].T).ravel()


def _normalize_to_scale(values, scale):
    if not scale.get("decades"):
        return np.clip(values / (scale["limit"] or 1), -1, 1)
    with np.errstate(divide="ignore"):
        return np.sign(values) * np.clip(1 + np.log10(np.abs(values) / scale["limit"]) / scale["decades"], 0.04, 1)
