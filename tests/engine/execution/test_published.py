"""Worked examples that many learners check their own arithmetic against."""

import pytest
from numpy.testing import assert_allclose

from nablascope.engine import run


def test_mazur():
    """Matt Mazur, "A Step by Step Backpropagation Example" (2015), which leaves the biases as they are."""
    trace = run(
        {
            "layers": [{"type": "dense", "name": name, "units": 2, "activation": "sigmoid"} for name in ("h", "o")],
            "input": [0.05, 0.1],
            "target": [0.01, 0.99],
            "params": {
                "h.W": [[0.15, 0.2], [0.25, 0.3]],
                "h.b": [0.35, 0.35],
                "o.W": [[0.4, 0.45], [0.5, 0.55]],
                "o.b": [0.6, 0.6],
            },
            "optimizer": {"lr": 0.5, "frozen": ["*.b"]},
        }
    )
    assert trace.loss == pytest.approx(0.298371109, abs=1e-9)
    for address, published in {
        "h.a.value": [[0.593269992, 0.596884378]],
        "o.a.value": [[0.75136507, 0.772928465]],
        "o.W.updated": [[0.35891648, 0.408666186], [0.51130127, 0.561370121]],
        "h.W.updated": [[0.149780716, 0.19956143], [0.24975114, 0.29950229]],
    }.items():
        assert_allclose(trace[address], published, rtol=0, atol=1e-8, err_msg=address)


def test_gomez():
    """Aidan Gomez, "Backpropogating an LSTM: A Numerical Example" (2016): the forward pass."""
    gates = {
        "i": ([0.95, 0.8], 0.8, 0.65),
        "f": ([0.7, 0.45], 0.1, 0.15),
        "g": ([0.45, 0.25], 0.15, 0.2),
        "o": ([0.6, 0.4], 0.25, 0.1),
    }
    params = {}
    for gate, (W_x, W_h, b) in gates.items():
        params |= {f"lstm1.W_x{gate}": [W_x], f"lstm1.W_h{gate}": [[W_h]], f"lstm1.b_{gate}": [b]}
    layers = [{"type": "lstm", "units": 1}]
    trace = run({"layers": layers, "input": [[1, 2], [0.5, 3]], "target": [[0.5], [1.25]], "params": params})
    assert_allclose(trace["lstm1.c.value"].ravel(), [0.78572, 1.5176], atol=1e-4)
    assert_allclose(trace["lstm1.h.value"].ravel(), [0.53631, 0.77197], atol=1e-4)
