"""Random number generators that depend only on a seed and a purpose."""

import numpy as np

# NumPy guarantees that the streams of RandomState and PCG64 never change, so a share link reproduces its numbers.
Random = np.random.RandomState


def create_random(seed: int, purpose: str, step_index: int = 0) -> Random:
    """Return a generator seeded by `seed`, `step_index` and `purpose`, such as a parameter's name."""
    return Random(np.random.PCG64([seed, step_index, *purpose.encode()]))
