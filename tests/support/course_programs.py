"""NumPy programs in the style of common courses, which share nothing with the engine.

Each reads `given`, the arrays of given.npz by address, and returns what it computed by address.
"""

import numpy as np

from support.student_programs import sigmoid

CLASSIFIER = {
    "layers": [
        {"type": "dense", "name": "h", "units": 4, "activation": "tanh"},
        {"type": "dense", "name": "o", "units": 1, "activation": "sigmoid"},
    ],
    "input": [[0.3, -1.2, 0.8], [1.1, 0.4, -0.6], [-0.9, 0.2, 0.5], [0.1, 1.5, 1.0], [-0.4, -0.7, -1.3]],
    "target": [[1], [0], [1], [0], [0]],
    "loss": {"type": "binary_cross_entropy"},
}
SEQUENCE_MODEL = {
    "layers": [{"type": "rnn", "name": "r", "units": 3}, {"type": "dense", "name": "o", "units": 5}],
    "input": np.random.default_rng(7).normal(size=(2, 3, 2)).tolist(),
    "target": np.random.default_rng(8).normal(size=(2, 3, 5)).tolist(),
    "loss": {"type": "mse"},
}
NORMALIZED_MODEL = {
    "layers": [{"type": "layer_norm", "name": "n"}],
    "input": CLASSIFIER["input"],
    "target": np.random.default_rng(9).normal(size=(5, 3)).tolist(),
}


def run_classifier(given, *bugs):
    """Samples are columns, δ is per sample, and 1/m is in dW and db."""
    X, Y = given["input.a.value"].T, given["loss.target.value"].T
    W1, W2, b1, b2 = (given[f"{name}.value"] for name in ("h.W", "o.W", "h.b", "o.b"))
    m = X.shape[1]
    A1 = np.tanh(W1 @ X + (0 if "no b1" in bugs else b1[:, None]))
    A2 = sigmoid(W2 @ A1 + (0 if "no b2" in bugs else b2[:, None]))
    dZ2 = Y - A2 if "y - a" in bugs else 2 * (A2 - Y) if "factor 2" in bugs else A2 - Y
    derivative = 1 if "no slope" in bugs else 1 - np.tanh(A1) ** 2 if "slope(a)" in bugs else 1 - A1**2
    dZ1 = W2.T @ dZ2 * derivative / (m if "dZ1 / m" in bugs else 1)
    dW2, dW1 = (product / (1 if "no 1/m in dW" in bugs else m) for product in (dZ2 @ A1.T, dZ1 @ X.T))
    db2, db1 = (dZ.sum(1) / (1 if "no 1/m in db" in bugs else m) for dZ in (dZ2, dZ1))
    gradients = {"o.W.grad": dW2, "o.b.grad": db2, "h.W.grad": dW1, "h.b.grad": db1}
    return {"h.a.value": A1.T, "o.a.value": A2.T, "o.z.delta": dZ2.T, "h.z.delta": dZ1.T, **gradients}


def run_sequence_model(given, *bugs, gradient_divisor=1):
    """The mean over all targets is split: the gradients are divided by `gradient_divisor`, and δ by the rest."""
    x, y, U, W, b, V, c = (
        given[f"{name}.value"] for name in ("input.a", "loss.target", "r.W_x", "r.W_h", "r.b", "o.W", "o.b")
    )
    h = [given["r.h0.value"] * ("zero h0" not in bugs)]
    for t in range(x.shape[1]):
        h.append(np.tanh(x[:, t] @ U.T + h[-1] @ W.T + (0 if "no b" in bugs else b)))
    dy = 2 * (np.stack(h[1:], 1) @ V.T + c - y) / (y.size / gradient_divisor)
    dz, dW, dh_next = np.zeros((*x.shape[:2], len(W))), np.zeros_like(W), 0
    for t in reversed(range(x.shape[1])):
        dz[:, t] = (dy[:, t] @ V + dh_next) * (1 - h[t + 1] ** 2)
        dh_next = 0 if "no recurrence" in bugs else dz[:, t] @ W * (0.37 if "damped" in bugs else 1)
        if t > 0 or "dW skips h0" not in bugs:
            dW += dz[:, t].T @ h[t]
    gradients = {"o.b.grad": dy.sum((0, 1)), "r.W_h.grad": dW, "r.b.grad": dz.sum((0, 1))}
    mine = {"r.h.value": np.stack(h[1:], 1), "o.z.delta": dy, "r.z.delta": dz}
    return mine | {address: gradient / gradient_divisor for address, gradient in gradients.items()}


def run_normalized_model(given, *bugs):
    """Layer normalization under half the squared error."""
    x, y, gamma, beta = (given[f"{name}.value"] for name in ("input.a", "loss.target", "n.gamma", "n.beta"))
    gamma = 1 if "no gamma" in bugs else gamma
    std = np.sqrt(x.var(1, keepdims=True) + 1e-5)
    normalized = (x - x.mean(1, keepdims=True)) / std
    a = gamma * normalized + (0 if "no beta" in bugs else beta)
    da = (a - y) / len(x)
    dn = da if "no gamma in backward" in bugs else da * gamma
    dx = (dn - dn.mean(1, keepdims=True) - normalized * (dn * normalized).mean(1, keepdims=True)) / std
    return {"n.a.value": a, "n.gamma.grad": (da * normalized).sum(0), "n.beta.grad": da.sum(0), "input.a.delta": dx}
