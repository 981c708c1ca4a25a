"""Random numbers that depend on a seed and a row's position alone, never on the chunk that holds it."""

import numpy as np

from daskcluster.kernels.jit import helper, kernel


def uniforms(positions: np.ndarray, seed: int) -> np.ndarray:
    """One number in [0, 1) for each position."""
    out = np.empty(len(positions))
    _uniforms(positions, np.uint64(seed), out)
    return out


@helper
def _mix(z: np.uint64) -> np.uint64:
    """The output function of SplitMix64 (Steele, Lea and Flood, 2014)."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@kernel
def _uniforms(positions: np.ndarray, seed: np.uint64, out: np.ndarray) -> None:
    start = _mix(seed)
    for i in range(positions.size):
        bits = _mix(start + np.uint64(positions[i] + 1) * np.uint64(0x9E3779B97F4A7C15))
        out[i] = np.int64(bits >> np.uint64(11)) * 2.0**-53
