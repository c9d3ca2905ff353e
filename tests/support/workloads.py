"""Requests of known cost, for tests of scheduling."""

SMALL_STEP = {"layers": [{"type": "dense", "units": 1}], "input": [1], "target": [0]}
LARGE_RESPONSE_STEP = {"layers": [{"type": "dense", "units": 700}], "data": {"task": "random", "features": 700}}
"""Its response has about 30 MB."""
MANY_TENSOR_STEP = {
    "layers": [{"type": "lstm", "units": 1, "bidirectional": True}] * 400,
    "input": [[[1]]],
    "target": [[[0, 0]]],
}
"""It has about 20,000 tensors, so `/api/order` takes several seconds."""
LONG_TRAINING = {
    "step": {"layers": [{"type": "rnn", "units": 1}], "data": {"task": "sine", "length": 200, "batch": 1}},
    "steps": 10_000,
}
"""Each update is short, and the run takes about a minute."""
