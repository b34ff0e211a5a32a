"""Arithmetic on vectors that are padded with zeros to whole lanes."""

from typing import Any

import numpy as np

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.solvers.linalg.jit import inlined, part
from sparsesweep.solvers.linalg.lanes import (
    WIDTH,
    absolute,
    fma,
    load,
    splat,
    store,
    total,
    where_at_least,
)


@inlined
def if_non_zero(test: Any, yes: Any, no: Any) -> Any:
    """Lanes that are `yes` where `test` is not 0, and `no` elsewhere."""
    return where_at_least(splat(0.0), absolute(test), no, yes)


@inlined
def scale(factor: float, vector: Floats, out: Floats) -> None:
    """Set `out` to ``factor * vector``."""
    for j in range(0, len(out), WIDTH):
        store(out, j, splat(factor) * load(vector, j))


@inlined
def add_scaled(base: Floats, factor: float, vector: Floats, out: Floats) -> None:
    """Set `out` to ``base + factor * vector``."""
    for j in range(0, len(out), WIDTH):
        store(out, j, fma(splat(factor), load(vector, j), load(base, j)))


@inlined
def dot(a: Floats, b: Floats) -> float:
    """The inner product."""
    value = splat(0.0)
    for j in range(0, len(a), WIDTH):
        value = fma(load(a, j), load(b, j), value)
    return float(total(value))


@part
def combine(rows: Floats, index: Ints, weights: Floats, out: Floats) -> None:
    """Set `out` to the sum of `weights` times the `rows` at `index`.

    The rows are read as lying end to end, each as long as `out`, whatever the array's shape.
    """
    count, width = len(index), len(out)
    for j in range(0, width, WIDTH):
        store(out, j, splat(0.0))
    for k in range(0, count - 3, 4):
        a, b, c, d = index[k], index[k + 1], index[k + 2], index[k + 3]
        p, q, r, s = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for j in range(0, width, WIDTH):
            value = splat(p) * load(rows, a * width + j)
            value = fma(splat(q), load(rows, b * width + j), value)
            value = fma(splat(r), load(rows, c * width + j), value)
            value = fma(splat(s), load(rows, d * width + j), value)
            store(out, j, load(out, j) + value)  # last, so that a pass need not wait for another
    for k in range(count - count % 4, count):
        a, p = index[k], weights[k]
        for j in range(0, width, WIDTH):
            store(out, j, fma(splat(p), load(rows, a * width + j), load(out, j)))


@inlined
def list_non_zeros(vector: Floats, index: Ints, values: Floats) -> int:
    """Put the places of the non-zeros in `index`, and them in `values`; return their number."""
    count = 0
    for start in range(0, len(vector), WIDTH):
        if total(absolute(load(vector, start))) != 0:
            for lane in range(WIDTH):
                j, k = np.uint64(start + lane), np.uint64(count)
                index[k], values[k] = j, vector[j]
                count += vector[j] != 0
    return count
