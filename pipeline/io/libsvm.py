"""LIBSVM's lines of ``label feature:value ...``, which SVMlight also uses."""

import re

import numpy as np
from scipy.sparse import csr_array

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.encoding import lines_of
from sparsesweep.pipeline.io.named import NamedMatrix

_LINE = re.compile(r"([^\s:_]+)(?:\s+qid:\d+)?((?:\s+\d+:[^\s:_]+)*)")


def read_libsvm(text: bytes, length: int | None = None) -> NamedMatrix:
    """The features, with the labels beside them; or the labels alone, where y is wanted."""
    labels, pairs = [], []
    for number, line in enumerate(lines_of(text), 1):
        if not (content := line.partition("#")[0].strip()):
            continue
        found = _LINE.fullmatch(content)
        try:
            words = [found[1], *found[2].replace(":", " ").split()] if found else [content]
            row = np.array(words, float)
        except ValueError:
            found = None
        if not found or not np.isfinite(row).all() or (np.diff(row[1::2]) <= 0).any():
            raise InputError(
                f"line {number} ({content[:40]!r}) is not LIBSVM's one label, "
                "then feature:value pairs in rising order"
            )
        labels.append(row[0])
        pairs.append(row[1:])
    if length is not None:
        return NamedMatrix(np.array(labels), notes=("LIBSVM's labels",))
    features, values = np.concatenate(pairs).reshape(-1, 2).T
    first = int(features.min() > 0)
    starts = np.cumsum([0, *map(len, pairs)]) // 2
    matrix = csr_array((values, features.astype(np.int64) - first, starts))
    note = f"LIBSVM's format, with feature {first} as column 0 and the labels apart"
    return NamedMatrix(matrix, notes=(note,), labels=np.array(labels))
