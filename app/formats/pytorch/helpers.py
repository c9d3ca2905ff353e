"""Source code of the functions and modules that PyTorch lacks. A script includes only those that it calls."""

HELPER_SOURCES = {
    "get_valid_mask": '''
def get_valid_mask(x, lengths):
    """Return a (batch, time) mask that is False at padded time steps."""
    return torch.arange(x.shape[1]) < lengths[:, None]
''',
    "remove_padding": '''
def remove_padding(x, lengths):
    """Return the samples of x (batch, time, unit), each truncated to its length."""
    return [sample[:length] for sample, length in zip(x, lengths)]
''',
    "apply_to_valid_steps": '''
def apply_to_valid_steps(module, x, lengths):
    """Apply module to the valid time steps only, so that padding does not affect its statistics."""
    valid_mask = get_valid_mask(x, lengths)
    return torch.zeros_like(x).index_put((valid_mask,), module(x[valid_mask]))
''',
    "apply_k_max_pool": '''
def apply_k_max_pool(sample, k):
    """Return each unit's k largest values in sample (time, unit), in time order. Ties go to the earliest."""
    indices = sample.argsort(dim=0, descending=True, stable=True)[:k]
    return sample.gather(0, indices.sort(dim=0).values)
''',
    "apply_chunk_max_pool": '''
def apply_chunk_max_pool(sample, chunk_count):
    """Split sample (time, unit) into chunk_count chunks along time, and return each chunk's maximum."""
    return torch.stack([chunk.max(dim=0).values for chunk in sample.tensor_split(chunk_count)])
''',
    "run_packed": '''
def run_packed(module, x, lengths, state=None):
    """Run a recurrent module over the valid time steps of x (batch, time, unit)."""
    packed = nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
    packed, state = module(packed, state)
    return nn.utils.rnn.pad_packed_sequence(packed, batch_first=True)[0], state
''',
    "CustomActivationRNNCell": '''
class CustomActivationRNNCell(nn.RNNCell):
    """nn.RNNCell with any activation."""

    def __init__(self, input_size, hidden_size, activation, bias=True):
        super().__init__(input_size, hidden_size, bias)
        self.activation = activation

    def forward(self, x, h):
        return self.activation(F.linear(x, self.weight_ih, self.bias_ih) + F.linear(h, self.weight_hh, self.bias_hh))
''',
    "LogitRNNCell": '''
class LogitRNNCell(nn.RNNCell):
    """An RNN cell with the state (z, h). Its output is the logits z, which stay exact where h rounds to 0 or 1."""

    returns_logits = True

    def __init__(self, input_size, hidden_size, activation, bias=True):
        super().__init__(input_size, hidden_size, bias)
        self.activation = activation

    def forward(self, x, state):
        z = F.linear(x, self.weight_ih, self.bias_ih) + F.linear(state[1], self.weight_hh, self.bias_hh)
        return z, self.activation(z)
''',
    "RescaledNorm": '''
class RescaledNorm(nn.Module):
    """Layer or batch normalization of x (..., feature), for inputs too large for PyTorch's own modules."""

    def __init__(self, num_features, over_batch):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(num_features))
        self.bias = nn.Parameter(torch.zeros(num_features))
        self.over_batch = over_batch

    def forward(self, x):
        dims = tuple(range(x.dim() - 1)) if self.over_batch else -1
        low, high = x.detach().amin(dims, keepdim=True) / 2, x.detach().amax(dims, keepdim=True) / 2
        scale = (high - low).clamp(min=1)
        x = (x - (high + low)) / scale
        x = x - x.mean(dims, keepdim=True)
        return x / (x.square().mean(dims, keepdim=True) + 1e-5 / scale / scale).sqrt() * self.weight + self.bias
''',
    "clip_rescaled_norm": '''
def clip_rescaled_norm(grads, max_norm):
    """Clip grads in place by their total norm, whose square may overflow or underflow."""
    scale = max(grad.abs().max() for grad in grads)
    scaled_norm = torch.cat([grad.flatten() / scale for grad in grads]).norm()
    if scaled_norm * scale > max_norm:
        for grad in grads:
            grad.div_(scale).mul_(max_norm / scaled_norm)
''',
    "HypotAdam": '''
class HypotAdam(torch.optim.Adam):
    """One step of Adam that never squares the gradient. torch.optim.Adam skips an element whose square overflows."""

    @torch.no_grad()
    def step(self):
        (group,) = self.param_groups
        beta_1, beta_2 = group["betas"]
        for parameter in group["params"]:
            state, zeros = self.state[parameter], torch.zeros_like(parameter)
            grad = parameter.grad + group["weight_decay"] * parameter
            step_count = state.get("step", 0) + 1
            m = beta_1 * state.get("exp_avg", zeros) + (1 - beta_1) * grad
            v = state.get("exp_avg_sq", zeros)
            sqrt_v = torch.where(v < 0, -v, v.sqrt())  # An element that would overflow is stored as -sqrt(v).
            sqrt_v = torch.hypot(beta_2**0.5 * sqrt_v, (1 - beta_2) ** 0.5 * grad)
            correction = (1 - beta_2**step_count) ** 0.5
            ratio = m / (sqrt_v + group["eps"] * correction)
            parameter -= group["lr"] * (ratio * correction / (1 - beta_1**step_count))
''',
    "ResetBeforeGRUCell": '''
class ResetBeforeGRUCell(nn.Module):
    """A GRU cell that applies the reset gate before the recurrent matrix. nn.GRUCell applies it after."""

    def __init__(self, input_size, hidden_size, bias=True):
        super().__init__()
        self.hidden_size = hidden_size
        self.input_projection = nn.Linear(input_size, 3 * hidden_size, bias)
        self.hidden_projection = nn.Linear(hidden_size, 3 * hidden_size, bias=False)

    def forward(self, x, h):
        x_r, x_u, x_g = self.input_projection(x).chunk(3, dim=1)
        W_hr, W_hu, W_hg = self.hidden_projection.weight.chunk(3)
        r = torch.sigmoid(x_r + h @ W_hr.T)
        u = torch.sigmoid(x_u + h @ W_hu.T)
        g = torch.tanh(x_g + (r * h) @ W_hg.T)
        return u * h + (1 - u) * g
''',
    "unroll_cell": '''
def unroll_cell(cell, x, state=None, lengths=None, truncate=None, reverse=False):
    """Run cell over x (batch, time, unit). Return its output at every time step, and its stacked final states."""
    has_two_states = isinstance(cell, nn.LSTMCell) or hasattr(cell, "returns_logits")
    if state is None:
        state = torch.zeros(2 if has_two_states else 1, len(x), cell.hidden_size)
    time_steps = range(x.shape[1])
    outputs = {}
    for t in reversed(time_steps) if reverse else time_steps:
        is_block_start = truncate and (t + 1 if reverse else t) % truncate == 0
        previous = state.detach() if is_block_start else state
        updated = torch.stack(cell(x[:, t], tuple(previous))) if has_two_states else cell(x[:, t], previous[0])[None]
        state = updated if lengths is None else torch.where((t < lengths)[:, None], updated, state)
        outputs[t] = state[0]
    return torch.stack([outputs[t] for t in time_steps], dim=1), state
''',
}
