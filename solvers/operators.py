"""What A may be: a real or complex array, a sparse matrix, a fast transform or any operator."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from sparsesweep.common.arrays import EPS, Floats, Ints, Numbers, as_numbers, require_finite
from sparsesweep.common.errors import InputError
from sparsesweep.solvers.linalg.jit import step

#: The two sides of the adjoint test may differ by this share, in double and in single precision.
ADJOINT_ERROR, SINGLE_ADJOINT_ERROR = 1e-7, 1e-3
#: A bare operator's common column norm is found from this many products.
PROBES = 4
#: A product with the Gram matrix of s columns beats two transforms while s² ≤ this·d. It is formed
#: for so many columns at most, which take 32 MB.
QUICK_GRAM, GRAM_COLUMNS = 24, 2048


class Transform(LinearOperator):  # type: ignore[misc]
    """Some rows of a d×d transform, applied by FFT, with entries of mean square 1."""

    def __init__(self, d: int, rows: ArrayLike, dtype: type) -> None:
        self.rows = np.array(rows)
        if self.rows.ndim != 1 or not self.rows.size or self.rows.dtype.kind not in "iu":
            raise InputError("rows must list one row number or more; a mask will not do")
        self.rows = self.rows.astype(np.int64)
        ordered = np.sort(self.rows)
        if ordered[0] < 0 or ordered[-1] >= d or not np.diff(ordered).all():
            raise InputError(f"rows must be distinct, and lie between 0 and {d - 1}")
        super().__init__(dtype, (len(self.rows), d))

    @abstractmethod
    def times(self, x: Numbers) -> Numbers:
        """Ax along the last axis. It may overwrite x."""

    @abstractmethod
    def adjoint_times(self, r: Numbers) -> Numbers:
        """Aᴴr along the last axis."""

    def normal_times(self, x: Numbers) -> Numbers:
        """AᴴAx along the last axis. It may overwrite x."""
        return self.adjoint_times(self.times(x))

    @abstractmethod
    def columns(self, index: Ints) -> Numbers:
        """The columns `index`, each along a new last axis."""

    @abstractmethod
    def inner_products(self, i: Ints, j: Ints) -> Numbers:
        """aᵢᴴaⱼ, for vectors or matrices of column numbers that broadcast."""

    @cached_property
    def column_norms(self) -> Floats:
        """The exact norm of each column."""
        every = np.arange(self.shape[1])
        squares = self.inner_products(every, every).real
        return np.sqrt(np.where(squares > 64 * EPS * self.shape[0], squares, 0.0))

    def toarray(self) -> Numbers:
        """The matrix itself."""
        return np.ascontiguousarray(self.columns(np.arange(self.shape[1])).T)

    def _spectrum(self, values: Numbers, length: int) -> Numbers:
        kind = np.result_type(values, self.dtype)
        spectrum = np.zeros((*values.shape[:-1], length), kind)
        for row, given in zip(spectrum.reshape(-1, length), _rows(values), strict=True):
            row[self.rows] = given
        return spectrum

    def _matmat(self, X: Numbers) -> Numbers:
        return self.times(np.array(X.T, np.result_type(X, np.float64))).T

    def _rmatmat(self, R: Numbers) -> Numbers:
        return self.adjoint_times(np.asarray(R).T).T

    _matvec, _rmatvec = _matmat, _rmatmat


class PartialDCT(Transform):
    """The given `rows` of the orthonormal DCT-II of size d, times √d."""

    def __init__(self, d: int, rows: ArrayLike) -> None:
        super().__init__(d, rows, np.float64)
        # SciPy's plain DCT-II has the entries 2·cos(...).
        self._gain = np.where(self.rows == 0, 0.5, math.sqrt(0.5))

    def times(self, x: Numbers) -> Numbers:
        image: Numbers = scipy.fft.dct(x, overwrite_x=True).take(self.rows, axis=-1)
        image *= self._gain
        return image

    def adjoint_times(self, r: Numbers) -> Numbers:
        spectrum = self._spectrum(r * math.sqrt(0.5), self.shape[1])
        spectrum[..., 0] *= math.sqrt(2)
        image: Numbers = scipy.fft.dct(spectrum, type=3, overwrite_x=True)
        return image

    def normal_times(self, x: Numbers) -> Numbers:
        spectrum = scipy.fft.dct(x, overwrite_x=True)
        spectrum *= self._halves[:-1]
        image: Numbers = scipy.fft.dct(spectrum, type=3, overwrite_x=True)
        return image

    def columns(self, index: Ints) -> Numbers:
        d = self.shape[1]
        entries: Floats = self._cosines[np.multiply.outer(2 * index + 1, self.rows) % (4 * d)]
        entries[..., self.rows == 0] = 1.0
        return entries

    def inner_products(self, i: Ints, j: Ints) -> Numbers:
        # 2·cos a·cos b = cos(a − b) + cos(a + b)
        products = np.empty(np.broadcast(i, j).shape)
        i, j = (np.array(index, np.int64, order="C", ndmin=2) for index in (i, j))
        _add_pairs(self._sums, i, j, np.atleast_2d(products))
        return products

    @cached_property
    def _cosines(self) -> Floats:
        d = self.shape[1]
        return np.asarray(math.sqrt(2) * np.cos(np.arange(4 * d) * (np.pi / (2 * d))))

    @cached_property
    def _halves(self) -> Floats:
        return self._spectrum(np.full(len(self.rows), 0.5), self.shape[1] + 1)

    @cached_property
    def _sums(self) -> Floats:
        """Σ cos(π·row·t/d) for t < 2d, in which row 0 counts a half."""
        sums = scipy.fft.dct(self._halves, type=1)
        return np.concatenate([sums, sums[-2:0:-1]])


@step
def _add_pairs(sums: Floats, i: Ints, j: Ints, out: Floats) -> None:
    """``out = sums[|i − j|] + sums[i + j + 1]``, for matrices that broadcast."""
    for row in range(len(out)):
        left, right = i[min(row, len(i) - 1)], j[min(row, len(j) - 1)]
        for k in range(out.shape[1]):
            a, b = left[np.uintp(k * (len(left) > 1))], right[np.uintp(k * (len(right) > 1))]
            out[row, k] = sums[np.uintp(abs(a - b))] + sums[np.uintp(a + b + 1)]


class PartialFourier(Transform):
    """The given `rows` of the DFT of size d, whose entries are exp(−2πi·row·j/d)."""

    def __init__(self, d: int, rows: ArrayLike) -> None:
        super().__init__(d, rows, np.complex128)

    def times(self, x: Numbers) -> Numbers:
        image: Numbers = scipy.fft.fft(x, overwrite_x=True).take(self.rows, axis=-1)
        return image

    def adjoint_times(self, r: Numbers) -> Numbers:
        spectrum = self._spectrum(r, self.shape[1])
        image: Numbers = scipy.fft.ifft(spectrum, norm="forward", overwrite_x=True)
        return image

    def columns(self, index: Ints) -> Numbers:
        return np.asarray(self._roots[np.multiply.outer(index, self.rows) % self.shape[1]])

    def inner_products(self, i: Ints, j: Ints) -> Numbers:
        return np.asarray(self._sums[i - j])

    @cached_property
    def column_norms(self) -> Floats:
        """The exact norm of each column."""
        return np.full(self.shape[1], math.sqrt(self.shape[0]))

    @cached_property
    def _roots(self) -> Numbers:
        return np.asarray(np.exp(np.arange(self.shape[1]) * (-2j * np.pi / self.shape[1])))

    @cached_property
    def _sums(self) -> Numbers:
        return self.adjoint_times(np.ones(len(self.rows)))


def checked_matrix(A: Any, name: str = "A") -> Any:
    """A float64 or complex128 array or csc array, or else the operator, once it has been tested."""
    if scipy.sparse.issparse(A):
        _require_matrix(A, name)
        A = scipy.sparse.csc_array(A, dtype=np.result_type(A.dtype, np.float64))
        if not A.has_canonical_format:
            A = A.copy()
            A.sum_duplicates()
        if not np.isfinite(A.data).all():
            entries = A.tocoo()
            first = np.isfinite(entries.data).argmin()
            place = int(entries.row[first]), int(entries.col[first])
            value = "NaN" if np.isnan(entries.data[first]) else "inf"
            raise InputError(f"{name} holds {value} at index {place}; every entry must be finite")
    elif hasattr(A, "matvec"):
        _require_matrix(A, name)
        if not isinstance(A, Transform):
            _test_adjoint(A, name)
    else:
        A = as_numbers(A, name)
        _require_matrix(A, name)
        require_finite(A, name)
    return A


def _require_matrix(A: Any, name: str) -> None:
    if len(A.shape) != 2 or 0 in A.shape:
        raise InputError(
            f"{name} has shape {A.shape}; it must be 2-D, with a row and a column at least"
        )


def _test_adjoint(A: Any, name: str) -> None:
    """Refuse an operator unless ⟨r, Ax⟩ = ⟨Aᴴr, x⟩ for random x and r."""
    rng = np.random.default_rng(0)
    r, x = (rng.standard_normal(size) for size in A.shape)
    if _is_complex(A):
        r, x = r + 1j * rng.standard_normal(len(r)), x + 1j * rng.standard_normal(len(x))
    try:
        image, back = np.ravel(A.matvec(x.copy())), np.ravel(A.rmatvec(r.copy()))
    except (NotImplementedError, AttributeError, ValueError) as error:
        raise InputError(
            f"{name} needs a matvec and an rmatvec that fit its shape {A.shape}: {error}"
        ) from error
    if not (np.isfinite(image).all() and np.isfinite(back).all()):
        raise InputError(f"{name} gives NaN or inf for a finite vector")
    if not _is_complex(A) and (image.imag.any() or back.imag.any()):
        raise InputError(f"{name} gives complex values, but its dtype is real; make it complex")
    single = any(np.dtype(part.dtype).char in "fF" for part in (A, image, back))
    left, right = np.vdot(r, image), np.vdot(back, x)
    size = scipy.linalg.norm(image) + scipy.linalg.norm(back)
    allowed = (SINGLE_ADJOINT_ERROR if single else ADJOINT_ERROR) * size
    if abs(left - right) > allowed >= abs(left.real - right.real):
        raise InputError(
            f"{name} is linear only over the real numbers, as a real FFT is, so it has no complex "
            "adjoint. Stack the real and imaginary parts of its output, and of y"
        )
    if abs(left - right) > allowed:
        raise InputError(
            f"{name} has a wrong adjoint: for random x and r, ⟨r, Ax⟩ is {left:.8g} but ⟨Aᴴr, x⟩ "
            f"is {right:.8g}. Its rmatvec must be the conjugate transpose of its matvec"
        )


def column_norms(A: Any) -> Floats:
    """The norms of a checked A's columns. Those of a bare operator are taken to be equal."""
    if hasattr(A, "column_norms"):
        return _checked_norms(A.column_norms, A.shape[1])
    if hasattr(A, "matvec"):
        return np.full(A.shape[1], _common_norm(A))
    sparse = scipy.sparse.issparse(A)
    with np.errstate(all="ignore"):
        if sparse:
            norms: Floats = scipy.sparse.linalg.norm(A, axis=0)
        elif _is_complex(A) and A.flags.c_contiguous:  # side by side, the parts take one pass
            halves = np.einsum("ij,ij->j", A.view(np.float64), A.view(np.float64))
            norms = np.sqrt(halves[::2] + halves[1::2])
        else:
            parts = (A.real, A.imag) if _is_complex(A) else (A,)
            norms = np.sqrt(sum(np.einsum("ij,ij->j", part, part) for part in parts))
    if not (sparse or np.isfinite(norms).all()):
        require_finite(A, "A")
    for j in np.flatnonzero((norms < 1e-140) | (norms > 1e140)):  # their squares leave float64
        norms[j] = scipy.linalg.norm(A.data[A.indptr[j] : A.indptr[j + 1]] if sparse else A[:, j])
    return norms


def _checked_norms(given: ArrayLike, d: int) -> Floats:
    norms = as_numbers(given, "column_norms")
    if norms.shape not in ((), (d,)) or _is_complex(norms):
        raise InputError(f"column_norms must be one real number, or one for each of {d} columns")
    if not (np.isfinite(norms).all() and norms.min() >= 0):
        raise InputError("column_norms must be finite, and none can be negative")
    return np.broadcast_to(norms, d)


def _common_norm(A: Any) -> float:
    """The norm of a few columns if they agree, and else an estimate of the root mean square."""
    (n, d), rng = A.shape, np.random.default_rng(0)
    some = [scipy.linalg.norm(column) for column in _columns(A, rng.integers(d, size=PROBES))]
    if min(some) > (1 - 1e-6) * max(some):
        return float(np.mean(some))
    back = _times(A, rng.choice([-1.0, 1.0], (PROBES, n)), adjoint=True)  # E‖Aᴴr‖² = ‖A‖²
    return float(scipy.linalg.norm(back.ravel()) / math.sqrt(PROBES * d))


def dense(A: Any) -> Numbers:
    """A checked A as an array."""
    if isinstance(A, np.ndarray):
        return A
    if isinstance(A, Transform) or scipy.sparse.issparse(A):
        return np.asarray(A.toarray())
    return _columns(A, np.arange(A.shape[1])).T


def _is_complex(A: Any) -> bool:
    return bool(np.dtype(A.dtype).kind == "c")


def _rows(vectors: Numbers) -> Numbers:
    return vectors.reshape(math.prod(vectors.shape[:-1]), vectors.shape[-1])


def _times(A: Any, vectors: Numbers, *, adjoint: bool = False) -> Numbers:
    """A, or Aᴴ, times each of `vectors`, which lie along the last axis. Ax may overwrite them."""
    if isinstance(A, Transform):
        return A.adjoint_times(vectors) if adjoint else A.times(vectors)
    if _is_complex(vectors) and not _is_complex(A):
        real, imaginary = _times(A, np.stack([vectors.real, vectors.imag]), adjoint=adjoint)
        return np.asarray(real + 1j * imaginary)
    rows, size = _rows(vectors), A.shape[adjoint]
    if hasattr(A, "matvec"):
        # Singly: SciPy's matmat hands (d, 1) arrays to functions that were written for vectors.
        images = np.empty((len(rows), size), complex if _is_complex(A) else float)
        for image, row in zip(images, rows, strict=True):
            image[:] = np.ravel((A.rmatvec if adjoint else A.matvec)(row.astype(images.dtype)))
    elif not adjoint:
        images = rows @ A.T
    else:
        images = rows.conj() @ A
        if _is_complex(images):
            np.conjugate(images, out=images)
    return np.ascontiguousarray(images).reshape(*vectors.shape[:-1], size)


def _columns(A: Any, index: Ints) -> Numbers:
    if isinstance(A, np.ndarray):
        return A.T[index]
    if isinstance(A, Transform):
        return A.columns(index)
    if scipy.sparse.issparse(A):
        columns: Numbers = A[:, index.ravel()].T.toarray()
    else:
        columns = np.empty((index.size, A.shape[0]), complex if _is_complex(A) else float)
        for column, j in zip(columns, index.flat, strict=True):
            column[:] = _times(A, np.eye(1, A.shape[1], int(j)))
    return columns.reshape(*index.shape, A.shape[0])


class Operator:
    """The working columns of a checked A: with `normalize`, those of A at unit norm.

    Vectors lie along the last axis, so any stack of them is multiplied at once.
    """

    def __init__(self, A: Any, norms: ArrayLike | None = None, *, normalize: bool = True) -> None:
        self.given = A
        self._derived: dict[Callable[[Operator], Any], Any] = {}
        self.shape: tuple[int, int] = A.shape
        self.is_complex = _is_complex(A)
        self.is_dense = isinstance(A, np.ndarray)
        norms = column_norms(A) if norms is None else _checked_norms(norms, A.shape[1])
        useful = norms > 0
        if not normalize and ((norms > 1e50) | (useful & (norms < 1e-50))).any():
            raise InputError(
                "with normalize=False, A's column norms must lie between 1e-50 and 1e50"
            )
        #: (d,) An entry of x on the working columns, times this, is the entry for the A given.
        self.scale: Floats = 1 / np.where(useful & normalize, norms, 1.0)
        #: (d,) The norms of the working columns.
        self.norms: Floats = useful.astype(np.float64) if normalize else norms

    def forward(self, x: Numbers) -> Numbers:
        """Ax."""
        return _times(self.given, x * self.scale)

    def combine(self, support: Ints, coef: Numbers) -> Numbers:
        """Ax for the x that is `coef` on the columns `support`, and 0 elsewhere."""
        x = np.zeros((*coef.shape[:-1], self.shape[1]), coef.dtype)
        x[..., support] = coef * self.scale[support]
        return _times(self.given, x)

    def adjoint(self, r: Numbers) -> Numbers:
        """Aᴴr."""
        image = _times(self.given, r, adjoint=True)
        image *= self.scale
        return image

    def columns(self, index: Ints) -> Numbers:
        """The columns `index`, each along a new last axis."""
        columns = _columns(self.given, index)
        columns *= self.scale[index][..., None]
        return columns

    def inner_products(self, index: Ints, j: Ints) -> Numbers:
        """aᵢᴴaⱼ for the columns i in each row of `index`, and that row's j."""
        if isinstance(self.given, Transform):
            scale = self.scale[index] * self.scale[j, None]
            return np.asarray(self.given.inner_products(index, j[:, None]) * scale)
        return np.take_along_axis(self.adjoint(self.columns(j)), index, axis=1)

    def normal(self, index: Ints, values: Numbers) -> Numbers:
        """AᴴAx for each x that has a row of `values` at that row of `index`, and is 0 elsewhere."""
        x = np.zeros((len(index), self.shape[1]), values.dtype)
        x[np.arange(len(index))[:, None], index] = values * self.scale[index]
        if not isinstance(self.given, Transform):
            return self.adjoint(_times(self.given, x))
        image = self.given.normal_times(x)
        image *= self.scale
        return image

    def has_quick_gram(self, count: int) -> bool:
        """Whether `normal_on` so many columns costs only a few products with A."""
        few = count <= min(GRAM_COLUMNS, math.sqrt(QUICK_GRAM * self.shape[1]))
        return few and isinstance(self.given, Transform)

    def normal_on(self, support: Ints, dtype: Any) -> Callable[[Numbers], Numbers]:
        """What multiplies rows of this type by the Gram matrix of a transform's `support`."""
        upper, scale = np.empty((len(support), len(support)), dtype, order="F"), self.scale[support]
        for top in range(0, len(support), 32):  # in panels that stay in the cache
            i, j = support[: top + 32], support[top : top + 32, None]
            upper.T[top : top + 32, : len(i)] = self.given.inner_products(i, j)
        product = scipy.linalg.blas.zhemv if _is_complex(upper) else scipy.linalg.blas.dsymv
        return lambda rows: scale * np.array([product(1.0, upper, row) for row in rows * scale])

    def derived[T](self, function: Callable[[Operator], T]) -> T:
        """``function(self)``, computed once for all the pieces of a batch."""
        if function not in self._derived:
            self._derived[function] = function(self)
        result: T = self._derived[function]
        return result
