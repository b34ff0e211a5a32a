"""What every block of one run needs, and what a worker keeps between blocks."""

import hashlib
import pickle
import socket
import threading
import time
from collections import OrderedDict
from functools import cache
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from sparsesweep import pipeline, solvers
from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.plugins.loading import Plugin, pack
from sparsesweep.pipeline.problems.designs import Setting, is_fresh
from sparsesweep.pipeline.problems.frame import Frame
from sparsesweep.pipeline.model.parameters import Point, parameter
from sparsesweep.pipeline.problems.streams import draws_fingerprint
from sparsesweep.pipeline.problems.tile import draw_frame
from sparsesweep.pipeline.store.claim import require_claim
from sparsesweep.pipeline.store.folder import Folder
from sparsesweep.pipeline.store.manifest import Manifest
from sparsesweep.pipeline.store.matrix import load_matrix

_FRAMES_KEPT = 4


@cache
def code_fingerprint() -> str:
    """A hash of the code that results depend on."""
    digest = hashlib.sha256(draws_fingerprint().encode())
    for package in (solvers, pipeline):
        for source in sorted(Path(str(package.__file__)).parent.rglob("*.py")):
            digest.update(source.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:12]


def one_blas_thread() -> threadpool_limits:
    """Give each worker one core. A limit reaches only the libraries that are already loaded."""
    import scipy.linalg.cython_blas  # noqa: F401  (the BLAS that Numba's kernels call)

    return threadpool_limits(1)


class Job:
    """A run, as a worker sees it. Without a `claim`, it is one that writes nothing."""

    def __init__(
        self,
        folder: Folder,
        manifest: Manifest,
        plugins: dict[str, Plugin],
        claim: str | None = None,
        matrix: Any = None,
    ) -> None:
        # Tasks carry their own points, so the axes, which may be long, stay with the driver.
        grid = manifest.grid
        self.grid = grid.model_copy(update={"extent": grid.extent.model_copy(update={"axes": {}})})
        self.folder, self.form, self.plugins, self.claim = folder, manifest.form, plugins, claim
        self._start(matrix)

    def _start(self, matrix: Any = None) -> None:
        self._matrix = matrix
        self._frames: OrderedDict[Any, Frame] = OrderedDict()
        self._lock = threading.RLock()
        self._next_check = 0.0

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start()

    def carry_on(self, *, now: bool = False) -> None:
        """Stop if the run has ended. Unless `now`, this looks at most once a second."""
        if self.claim and (now or time.monotonic() > self._next_check):
            require_claim(self.folder, self.claim)
            self._next_check = time.monotonic() + 1.0

    def setting(self, point: Point) -> Setting:
        family, supplied = self.grid.family, None
        if family.source and family.shape:
            with self._lock:
                if self._matrix is None:
                    self._matrix = load_matrix(self.folder, family.source)
            supplied = self._matrix
        elif family.source:
            supplied = self.plugins[family.source.sha256].function
        return Setting(family, point, family.sizes(point), supplied)

    def frame(self, at: Setting, seed: int) -> Frame:
        """The matrix of a seed. The last few fixed ones are kept."""
        if is_fresh(at):
            return draw_frame(at, seed)
        key = tuple(value for name, value in at.point.items() if parameter(name).shapes_matrix)
        # M(ε) alone depends on s* too.
        key += (at.sizes.s_star,) if at.family.signal is None else ()
        with self._lock:
            if key not in self._frames:
                self._frames[key] = draw_frame(at, seed)
                if len(self._frames) > _FRAMES_KEPT:
                    self._frames.popitem(last=False)
            return self._frames[key]


def pack_job(job: Job) -> bytes:
    """The job and its plug-ins' code, for another process."""
    return pickle.dumps((code_fingerprint(), pack(job, job.plugins.values())))


def unpack_job(packed: bytes) -> Job:
    """The job, on a worker, unless that has other code than the driver or sees another store."""
    code, pickled = pickle.loads(packed)
    if code != code_fingerprint():
        raise InputError(
            f"the worker on {socket.gethostname()} runs another sparsesweep or NumPy than the "
            f"driver (source hash {code_fingerprint()}, not {code}); install the same on both"
        )
    try:
        job: Job = pickle.loads(pickled)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"a plug-in cannot be loaded on {socket.gethostname()}: {error}") from None
    job.carry_on(now=True)
    one_blas_thread()
    return job
