"""Random numbers that depend only on the root seed, their purpose and the seed number."""

import hashlib
from enum import IntEnum
from functools import cache

import numpy as np


class Stream(IntEnum):
    """Stored results rest on these numbers, so they never change."""

    MATRIX = 0
    SUPPORT = 1
    SIGNAL = 2
    NOISE = 3
    OUTSIDE_NORM = 4  #: the size of the noise outside A's column space
    OUTSIDE_DIRECTION = 5


def generator(root_seed: int, stream: Stream, first_seed: int) -> np.random.Generator:
    """The generator for the tile of seeds that starts at `first_seed`."""
    sequence = np.random.SeedSequence(root_seed, spawn_key=(int(stream), first_seed))
    return np.random.Generator(np.random.SFC64(sequence))


def tile_length(width: int, most: int) -> int:
    """How many trials of `width` numbers each are drawn together: a power of two.

    A generator costs as much as a whole fast trial, so neighbouring seeds share one. Tiles are
    aligned and always drawn whole, which keeps a trial independent of the block that runs it.
    """
    return min(most, 1 << max(0, 17 - (width - 1).bit_length()))


@cache
def draws_fingerprint() -> str:
    """A hash of sample draws. NumPy may change its algorithms, and seeds would change meaning."""
    rng = generator(0, Stream.MATRIX, 0)
    samples = [
        rng.standard_normal(64),
        rng.standard_gamma(450.0, 8),
        rng.standard_t(3.0, 8),
        rng.permutation(50),
        rng.permuted(np.arange(50)),
        rng.integers(2, size=64, dtype=np.int8),
    ]
    text = " ".join(f"{value:.6g}" for value in np.concatenate(samples))
    return hashlib.sha256(text.encode()).hexdigest()[:16]
