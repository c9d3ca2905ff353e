"""Backward passes as a student writes them in NumPy, sharing nothing with the engine.

Each takes the names of the bugs to introduce, and returns a request with the arrays that it computed.
"""

import numpy as np


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def softmax(z):
    return np.exp(z) / np.exp(z).sum(-1, keepdims=True)


def run_mlp(*bugs, layer_indices=(0, 1, 2), entropy=False):
    """Three layers of four units. `layer_indices` selects the layers that have the bugs."""
    random = np.random.default_rng(1)
    x, y = random.normal(size=(6, 4)), np.eye(4)[random.integers(4, size=6)]
    W, b, lr = list(random.normal(size=(3, 4, 4))), random.normal(size=(3, 4)), 0.7
    names = ["tanh", "sigmoid", "softmax" if entropy or "softmax output" in bugs else "sigmoid"]
    request = {
        "layers": [{"type": "dense", "name": f"l{n}", "units": 4, "activation": names[n]} for n in range(3)],
        "params": {f"l{n}.W": W[n] for n in range(3)} | {f"l{n}.b": b[n] for n in range(3)},
        "loss": {"type": "cross_entropy" if entropy else "half_squared_error"},
        "optimizer": {"lr": lr},
        "input": x,
        "target": y,
    }

    def has_bug(bug):
        return bug in bugs and n in layer_indices

    mine, a, z = {}, [x], []
    for n in range(3):
        z.append((a[n] @ W[n] if has_bug("x·W") else a[n] @ W[n].T) + b[n])
        a.append({"tanh": np.tanh, "sigmoid": sigmoid, "softmax": softmax}[names[n]](z[n]))
        mine[f"l{n}.a.value"] = a[-1]
    p = softmax(a[3]) if "loss applies softmax" in bugs or "softmax of a" in bugs else a[3]
    da = (y - p if "y - a" in bugs else p - y) / (1 if "sum" in bugs else len(x))
    for n in (2, 1, 0):
        out = a[n + 1]
        if has_bug("slope(a)"):
            out = np.tanh(out) if n == 0 else sigmoid(out)
        if has_bug("formula(z)"):
            out = z[n]
        if has_bug("no slope") or (n == 2 and entropy and not {"loss applies softmax", "jacobian again"} & {*bugs}):
            dz = da
        elif names[n] == "softmax" and not has_bug("diagonal"):
            dz = np.array([(np.diag(row) - np.outer(row, row)) @ d for row, d in zip(out, da, strict=True)])
        else:
            dz = da * (1 - out**2 if n == 0 else out * (1 - out))
        dW = a[n].T @ dz if has_bug("x·W") or has_bug("outer swapped") else dz.T @ a[n]
        if has_bug("last sample"):
            dW = np.outer(dz[-1], a[n][-1])
        W_updated = W[n] + lr * dW if has_bug("ascent") else W[n] - lr * dW
        da = dz @ (
            W_updated if has_bug("update first") else W[n].T if has_bug("x·W") or has_bug("no transpose") else W[n]
        )
        mine |= {f"l{n}.z.delta": dz, f"l{n}.W.grad": dW, f"l{n}.b.grad": dz.sum(0), f"l{n}.W.updated": W_updated}
    return request, mine


def run_lstm(*bugs, steps=4):
    """Stacked gates, a softmax at each step, and with "ragged", padding that the code does not mask."""
    random, H = np.random.default_rng(2), 3
    x, labels = random.normal(size=(2, steps, 2)), random.integers(4, size=(2, steps))
    Wx, Wh, b, V = (random.normal(0, 0.7, size) for size in ((4 * H, 2), (4 * H, H), 4 * H, (4, H)))

    def split_by_gate(name, stacked):
        return {name.format(gate): part for gate, part in zip("ifgo", np.split(stacked, 4), strict=True)}

    request = {
        "layers": [
            {"type": "lstm", "name": "m", "units": H},
            {"type": "dense", "name": "out", "units": 4, "activation": "softmax"},
        ],
        "params": split_by_gate("m.W_x{}", Wx)
        | split_by_gate("m.W_h{}", Wh)
        | split_by_gate("m.b_{}", b)
        | {"out.W": V},
        "loss": {"type": "cross_entropy"},
        "input": x,
        "target": labels,
    }
    y = np.eye(4)[labels]
    if "ragged" in bugs:
        request["lengths"] = [steps, steps - 2]
    if "zero padding" in bugs:
        x, y = x.copy(), y.copy()
        x[1, -2:], y[1, -2:] = 0, 0
    order = "ifog" if "sliced ifog" in bugs else "ifgo"
    h, c, gates = {-1: np.zeros((2, H))}, {-1: np.zeros((2, H))}, {}
    for t in range(steps):
        z = dict(zip(order, np.split(x[:, t] @ Wx.T + h[t - 1] @ Wh.T + b, 4, axis=1), strict=True))
        i, f, o, g = gates[t] = sigmoid(z["i"]), sigmoid(z["f"]), sigmoid(z["o"]), np.tanh(z["g"])
        c[t] = f * c[t - 1] + i * g
        h[t] = o * np.tanh(c[t])

    dWx, dWh, db, dV, dh_next, dc_next, dh, dc = 0, 0, 0, 0, 0, 0, {}, {}
    for t in reversed(range(steps)):
        if t == 0 and "stops at 1" in bugs:
            break
        i, f, o, g = gates[t]
        dy = (softmax(h[t] @ V.T) - y[:, t]) / (2 if "mean over samples" in bugs else 2 * steps)
        dV += dy.T @ h[t]
        dh[t] = dy @ V + (0 if "no dh_next" in bugs else dh_next)
        tanh_derivative = 1 if "no tanh slope" in bugs else 1 - (c[t] if "1 - c²" in bugs else np.tanh(c[t])) ** 2
        tanh_derivative = 1 - np.tanh(c[t]) if "no square" in bugs else tanh_derivative
        dc[t] = dh[t] * (1 if "no o" in bugs else o) * tanh_derivative + (0 if "no dc_next" in bugs else dc_next)
        parts = {
            "i": dc[t] * g * i * (1 - i),
            "f": dc[t] * c[t if "c[t]" in bugs else t - 1] * f * (1 - f),
            "o": dh[t] * (c[t] if "c for tanh c" in bugs else np.tanh(c[t])) * o * (1 - o),
            "g": dc[t] * i * (1 - (np.tanh(g) if "tanh(g)" in bugs else g) ** 2),
        }
        if "g as sigmoid" in bugs:
            parts["g"] = dc[t] * i * g * (1 - g)
        if "own values" in bugs:
            parts["i"], parts["g"] = dc[t] * i * i * (1 - i), dc[t] * g * (1 - g**2)
        dz = np.hstack([parts[gate] for gate in ("ifog" if "joined ifog" in bugs else order)])
        dWx = dz.T @ x[:, t] + (0 if "=" in bugs else dWx)
        dWh += dz.T @ h[t if "h[t]" in bugs else t - 1]
        db += dz.sum(0)
        forget = 1 if "no f" in bugs else gates[max(t - 1, 0)][1] if "f[t - 1]" in bugs else f
        dh_next, dc_next = dz @ Wh, dc[t] * forget
    mine = split_by_gate("m.W_x{}.grad", dWx) | split_by_gate("m.W_h{}.grad", dWh) | split_by_gate("m.b_{}.grad", db)
    for address, rows in {"m.h.value": h, "m.h.delta": dh, "m.c.delta": dc}.items():
        if len(rows) >= steps:
            mine[address] = np.stack([rows[t] for t in range(steps)], axis=1)
    return request, mine | {"out.W.grad": dV}


def run_gru(*bugs, reset="before"):
    """One sample, in column vectors, with the loss on the last state."""
    random = np.random.default_rng(3)
    x, y = random.normal(size=(4, 2, 1)), random.normal(size=(3, 1))
    U, W = (dict(zip("rug", random.normal(size=(3, 3, width)), strict=True)) for width in (2, 3))
    request = {
        "layers": [{"type": "gru", "name": "m", "units": 3, "output": "last", "reset": reset}],
        "params": {f"m.W_x{q}": U[q] for q in U} | {f"m.W_h{q}": W[q] for q in W},
        "input": x[..., 0],
        "target": y[:, 0],
    }
    is_reset_after, is_u_inverted = "after" in bugs, "1 - u" in bugs
    h, cache = np.zeros((3, 1)), []
    for xt in x:
        r, u = sigmoid(U["r"] @ xt + W["r"] @ h), sigmoid(U["u"] @ xt + W["u"] @ h)
        g = np.tanh(U["g"] @ xt + (r * (W["g"] @ h) if is_reset_after else W["g"] @ (r * h)))
        keep = 1 - u if is_u_inverted else u
        cache.append((xt, h, r, keep, g))
        h = keep * h + (1 - keep) * g
    dh, dU = h - y, dict.fromkeys("rug", 0)
    for xt, h_previous, r, keep, g in reversed(cache):
        dg = dh * (1 - keep) * (1 - g**2)
        du = dh * (g - h_previous if is_u_inverted else h_previous - g) * keep * (1 - keep)
        dr = (dg * (W["g"] @ h_previous) if is_reset_after else W["g"].T @ dg * h_previous) * r * (1 - r)
        dU = {q: dU[q] + d @ xt.T for q, d in zip("rug", (dr, du, dg), strict=True)}
        through_g = W["g"].T @ (dg * r) if is_reset_after else W["g"].T @ dg * r
        dh = (0 if "no direct path" in bugs else dh * keep) + W["r"].T @ dr + W["u"].T @ du + through_g
    return request, {"m.a.value": h, "m.h0.delta": dh} | {f"m.W_x{q}.grad": dU[q] for q in dU}


def run_cnn(*bugs, pool="max_pool"):
    """A convolution, then overlapping pooling. Integer inputs produce tied maxima."""
    random = np.random.default_rng(4)
    x, K = random.integers(2, size=(6, 7)).astype(float), random.integers(-1, 3, size=(2, 3)).astype(float)
    upstream = random.normal(size=(4, 4))
    request = {
        "layers": [
            {"type": "conv2d", "name": "conv", "filters": 1, "kernel": [2, 3]},
            {"type": pool, "name": "pool", "size": 2, "stride": 1},
        ],
        "params": {"conv.W": K[None, None]},
        "loss": {"type": "upstream"},
        "input": x,
        "target": upstream[None, None],
    }
    K = K[::-1, ::-1] if "true convolution" in bugs else K
    z = np.array([[(x[r : r + 2, c : c + 3] * K).sum() for c in range(5)] for r in range(5)])
    dz, dx, dK = np.zeros_like(z), np.zeros_like(x), np.zeros_like(K)
    for r, c in np.ndindex(4, 4):
        window, dz_window = z[r : r + 2, c : c + 2], dz[r : r + 2, c : c + 2]
        argmax_mask = np.arange(4).reshape(2, 2) == window.argmax()
        mask = 0.25 if pool == "avg_pool" else window == window.max() if "== max" in bugs else argmax_mask
        if "argmax =" in bugs:
            dz_window[argmax_mask] = upstream[r, c]
        else:
            dz_window[:] = mask * upstream[r, c] + (0 if "window =" in bugs else dz_window)
    for r, c in np.ndindex(5, 5):
        dK += dz[r, c] * x[r : r + 2, c : c + 3]
        dx[r : r + 2, c : c + 3] = dz[r, c] * K + (0 if "dx =" in bugs else dx[r : r + 2, c : c + 3])
    if "unrotated kernel" in bugs:
        padded = np.pad(dz, ((1, 1), (2, 2)))
        dx = np.array([[(padded[r : r + 2, c : c + 3] * K).sum() for c in range(7)] for r in range(6)])
    dK = dK[::-1, ::-1] if "rotated gradient" in bugs or "true convolution" in bugs else dK
    return request, {"conv.z.value": z, "conv.z.delta": dz, "conv.W.grad": dK, "input.a.delta": dx}


def run_embedding(*bugs):
    ids = np.array([[1, 3, 1, 0], [3, 3, 2, 1]])
    upstream, dW = np.random.default_rng(5).normal(size=(2, 4, 3)), np.zeros((5, 3))
    if "fancy +=" in bugs:
        dW[ids] += upstream
    elif "each sample +=" in bugs:
        for row, delta in zip(ids, upstream, strict=True):
            dW[row] += delta
    else:
        for n, t in np.ndindex(ids.shape):
            dW[ids[n, t]] += upstream[n, t]
    layers = [{"type": "embedding", "name": "e", "vocabulary": 5, "units": 3}]
    request = {"layers": layers, "input": ids, "target": upstream, "loss": {"type": "upstream", "reduction": "sum"}}
    return request, {"e.W.grad": dW}


def run_batch_norm(*bugs):
    random = np.random.default_rng(6)
    x, W, upstream = random.normal(size=(5, 2)), random.normal(size=(3, 2)), random.normal(size=(5, 3))
    z = x @ W.T
    std = np.sqrt(z.var(0) + 1e-5)
    normalized = (z - z.mean(0)) / std
    dz = (
        upstream / std
        if "constant statistics" in bugs
        else (upstream - upstream.mean(0) - normalized * (upstream * normalized).mean(0)) / std
    )
    request = {
        "layers": [{"type": "dense", "name": "d", "units": 3}, {"type": "batch_norm"}],
        "params": {"d.W": W},
        "loss": {"type": "upstream", "reduction": "sum"},
        "input": x,
        "target": upstream,
    }
    return request, {"d.W.grad": dz.T @ x, "d.b.grad": dz.sum(0)}
