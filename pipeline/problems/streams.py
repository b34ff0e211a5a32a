"""Random numbers that depend only on the root seed, their purpose and the seed number."""

import hashlib
import struct
from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISeedSequence


class Stream(IntEnum):
    """Stored results rest on these numbers, so they never change."""

    MATRIX = 0
    SUPPORT = 1
    SIGNAL = 2
    NOISE = 3
    OUTSIDE_NORM = 4  #: the size of the noise outside A's column space
    OUTSIDE_DIRECTION = 5
    VALIDATION_MATRIX = 6
    VALIDATION_NOISE = 7
    RESPONSE = 8
    VALIDATION_RESPONSE = 9


class _Key(ISeedSequence):
    """Seeds a generator with a hash, at a tenth of the cost of NumPy's `SeedSequence`."""

    def __init__(self, *numbers: int) -> None:
        self._text = struct.pack("<3Q", *numbers)

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        word = np.dtype(dtype).newbyteorder("<")
        digest = hashlib.blake2b(self._text, digest_size=n_words * word.itemsize).digest()
        return np.frombuffer(digest, word).astype(dtype)


def generator(root_seed: int, stream: Stream, first_seed: int) -> np.random.Generator:
    """The generator for the tile of seeds that starts at `first_seed`."""
    key: Any = _Key(root_seed, stream, first_seed)
    return np.random.Generator(np.random.SFC64(key))


def signs(rng: np.random.Generator, shape: tuple[int, ...]) -> Any:
    """Independent ±1."""
    return np.copysign(1.0, rng.random(shape) - 0.5)


def tile_length(width: int, most: int) -> int:
    """How many trials of `width` numbers each are drawn together: a power of two.

    A call into NumPy costs as much as a whole fast trial, so seeds share their calls. Tiles are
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
        rng.random(8),
    ]
    text = " ".join(f"{value:.6g}" for value in np.concatenate(samples))
    return hashlib.sha256(text.encode()).hexdigest()[:16]
