"""A store as a run sees it: compared with a spec, changed under the claim, and folded."""

import contextlib
import itertools
import math
import platform
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.model.grid import Grid
from sparsesweep.pipeline.model.trials import Request, Trials
from sparsesweep.pipeline.problems.streams import draws_fingerprint
from sparsesweep.pipeline.spec.spec import MAX_POINTS, Spec
from sparsesweep.pipeline.store import comparison
from sparsesweep.pipeline.store.chunks import DamageError, with_remedy
from sparsesweep.pipeline.store.claim import CLAIMS, HEARTBEATS, claim
from sparsesweep.pipeline.store.damage import Damage, find_damage
from sparsesweep.pipeline.store.folder import (
    SCRATCH,
    SIDE,
    Folder,
    Footprint,
    Location,
    open_folder,
)
from sparsesweep.pipeline.store.footprint import metadata_footprint, require_room, results_footprint
from sparsesweep.pipeline.store.holder import Holder
from sparsesweep.pipeline.store.inputs import keep_matrix, keep_source, load_matrix
from sparsesweep.pipeline.store.journal import entry_keys
from sparsesweep.pipeline.store.manifest import (
    Index,
    Manifest,
    best_tile_shape,
    kept_tile_shape,
    new_id,
    packed,
    places,
)
from sparsesweep.pipeline.store.migration import JUDGED
from sparsesweep.pipeline.store.root import ROOT, find_manifest, metadata_faults
from sparsesweep.pipeline.store.sampling import Sample, read_trials, sample_trials
from sparsesweep.pipeline.store.snapshot import Snapshot
from sparsesweep.pipeline.store.survey import Missing, count_trials, find_missing
from sparsesweep.pipeline.store.writer import Writer
from sparsesweep.pipeline.trial import Experiment

if TYPE_CHECKING:
    import xarray as xr

_PACKAGES = ("sparsesweep", "numpy", "scipy", "numba", "dask", "xarray", "zarr")
#: The journal is folded after this many seconds or entries, unless folding is slow.
FOLD_SECONDS, FOLD_ENTRIES = 10.0, 200


class Store:
    """A store, and what a spec would make of it. Nothing is written before `commit`."""

    grid: Grid  #: what a run computes: the spec's box, with the store's components and variables
    _whole: Grid  #: the store's, once it holds the spec's
    wanted: NDArray[Any]  #: seeds, for each solver and point of `grid`
    _needed: list[str]  #: the variables without which a trial is missing

    def __init__(
        self,
        location: Location | Folder,
        spec: Spec | None = None,
        redo: Collection[str] = (),
        keep: Collection[str] = (),
    ) -> None:
        self._folder = location if isinstance(location, Folder) else open_folder(location)
        self._spec, self._claim = spec, ""
        self._part = spec.grid if spec else None  # what `dataset` shows
        self.focus = spec.grid.focus if spec else None  #: that of the run, if it has one
        self._found = find_manifest(self._folder)
        self._snapshot: Snapshot | None = None
        self._afresh: set[str] = set()  # labels whose stored trials go
        self._damaged: list[Index] = []
        self._holder: Holder | None = None  # from the first change on
        self._folded, self._fold_took = time.monotonic(), 0.0
        #: The labels whose edit is accepted if a larger sample of their trials agrees.
        self.kept: set[str] = set()
        if spec:
            self._compare(spec, redo, keep)
        elif self._stored:
            self._whole = self.grid = self._stored.grid
            self.wanted, self._needed = self._stored.seeds_asked(), self._stored.measured
        else:
            raise InputError(f"there is no sparsesweep store at {self}")

    def __str__(self) -> str:
        return str(self._folder)

    @property
    def _stored(self) -> Manifest | None:
        return self._holder.manifest if self._holder else self._found

    def _compare(self, spec: Spec, redo: Collection[str], keep: Collection[str]) -> None:
        grid = self._whole = spec.grid
        redone, kept = (comparison.labels_named(grid, names) for names in (redo, keep))
        for label in redone & kept:
            raise InputError(f"the solver {label!r} cannot be both redone and kept")
        if self._stored:
            try:
                found = comparison.compare(self._stored, grid, redone, kept, self._has_results)
            except InputError as error:
                raise InputError(f"{self} holds a different sweep: {error}") from None
            self._whole, self._afresh, self.kept = found
        if (size := math.prod(self._whole.box.shape)) > MAX_POINTS:
            raise InputError(
                f"the store would have {size:,} points and solvers, and the limit is "
                f"{MAX_POINTS:,}; use a new store"
            )
        foreign = self._whole.metrics.keys() - grid.metrics.keys()
        changes = {
            "solvers": {label: self._whole.solvers[label] for label in grid.solvers},
            "variables": {k: v for k, v in self._whole.variables.items() if k not in foreign},
        }
        self.grid = grid.model_copy(update=changes)
        self.wanted = np.full(grid.box.shape, grid.box.seeds, np.int32)
        if grid.focus:  # it goes on from the seeds that were asked for before
            self.ask(self._asked_before()[np.ix_(*places(self._whole.box, grid.box))])
        self._needed = [k for k in self.grid.variables if k in grid.variables and k != "status"]
        if self._stored and self._stored.whole_support:
            self._widen(self._to_judge_again(self.missing()))

    def _to_judge_again(self, missing: Missing) -> list[str]:
        """The plug-ins of format 1 that the run adds to. Old and new recoveries must not mix."""
        old = self._stored.whole_support if self._stored else []
        return [label for label in missing.labels if label in old and label not in self._afresh]

    def _widen(self, labels: list[str]) -> None:
        """Take in all that was ever asked of these labels, to judge its recovery again."""
        if not (labels and self._stored):
            return
        part, stored = self.grid.box, self._stored.grid.box.model_copy(update={"solvers": labels})
        box = part.joined(stored)
        wanted = np.zeros(box.shape, np.int32)
        wanted[np.ix_(*places(box, stored))] = self._stored.seeds_asked()[
            places(self._stored.grid.box, stored)[0]
        ]
        where = np.ix_(*places(box, part))
        wanted[where] = np.maximum(wanted[where], self.wanted)
        self.grid, self.wanted = self.grid.model_copy(update={"box": box}), wanted
        self._needed += [k for k in JUDGED if k in self.grid.variables and k not in self._needed]

    def _read(self) -> Snapshot:
        """The store as it is. Until the first commit nothing changes it, so one snapshot serves."""
        assert self._stored is not None
        if self._snapshot is None or self._holder:
            self._snapshot = Snapshot.take(self._folder, self._stored, faults=[])
        return self._snapshot

    def _has_results(self, label: str) -> bool:
        """Whether a solver has a finished trial, or a damaged status that may hide one."""
        snapshot = self._read()
        faults = snapshot.faults = list[str]()
        return any(snapshot.tile(index).done.any() or faults for index in snapshot.indices(label))

    @property
    def outdated(self) -> list[str]:
        """The labels whose results come from an older revision of a built-in solver."""
        return comparison.outdated(self.grid)

    @property
    def adopted(self) -> set[str]:
        """The labels whose stored trials must show that a plug-in of format 1 is the spec's."""
        if not self._stored:
            return set()
        old = self._stored.grid
        labels = {k for k, part in self.grid.solvers.items() if k in old.solvers and part.sha256}
        labels = {label for label in labels - self._afresh if not old.solvers[label].sha256}
        if any(
            part.call and not part.sha256 for part in old.family.parts.get("design", {}).values()
        ):
            stored = (k for k in self.grid.solvers if k in old.solvers.keys() - self._afresh)
            labels.update(itertools.islice(filter(self._has_results, stored), 1))
        return labels

    def borrow(self, spec: Spec | None, labels: Iterable[str]) -> None:
        """Take from `spec` the plug-ins that compute the solvers `labels` again, as they were."""
        assert self._stored is not None
        grid, self._spec = self._stored.grid, spec
        if changes := list(comparison.problem_changes(self._stored, spec.grid if spec else grid)):
            raise InputError(f"{self} holds a different sweep: {'; '.join(changes)}")
        if spec:
            family = comparison.joined_family(grid.family, spec.grid.family, grid.box.axes)
            grid = grid.model_copy(update={"family": family})
        solvers, metrics, labels = dict(grid.solvers), dict[str, Any](), [*labels]
        for role, label, part in grid.components():
            if not part.call or (role == "solver" and label not in labels):
                continue
            given = spec.grid.solvers.get(label) if spec and role == "solver" else None
            if given and not comparison.change_of(part, given):
                solvers[label] = comparison.successor(part, given)
            elif spec and part.sha256 in spec.plugins:
                metrics |= {label: part} if role == "metric" else {}
            elif role != "metric" and labels:
                raise _lacks(f"the {role} {label!r}", spec)
        self._whole = grid.model_copy(update={"solvers": solvers})
        foreign = grid.metrics.keys() - metrics.keys()
        variables = {k: v for k, v in grid.variables.items() if k not in foreign}
        self.grid = self._whole.model_copy(update={"metrics": metrics, "variables": variables})
        self._needed = [name for name in self._needed if name not in foreign]

    def samples(self, label: str, count: int = 8) -> list[Sample]:
        """Finished trials of a solver, at up to `count` points spread over the store."""
        if not self._stored or label in self._afresh or label not in self._stored.solver_ids:
            return []
        stale = JUDGED if label in self._stored.whole_support else ()
        names = [k for k in self._stored.measured if k in self.grid.variables and k not in stale]
        return sample_trials(self._read(), label, names, count, self.grid.family)

    def refusal(self, label: str, why: str) -> InputError:
        """The error for a solver that no longer gives its stored results."""
        kept = self.kept & comparison.labels_named(self.grid, [label])
        offer = comparison.remedies(label, may_keep=not kept)
        return InputError(f"{self} holds other results of the solver {label!r}: {why}; {offer}")

    def mark_unrepeatable(self, label: str) -> None:
        """Record that a solver has given two answers to one problem."""
        part = self.grid.solvers[label].model_copy(update={"repeatable": False})
        self.grid, self._whole = (
            grid.model_copy(update={"solvers": grid.solvers | {label: part}})
            for grid in (self.grid, self._whole)
        )

    def ask(self, seeds: NDArray[Any]) -> None:
        """Want this many seeds of each solver at each point, in place of the spec's everywhere."""
        box = self.grid.box
        self.wanted = np.broadcast_to(np.minimum(seeds, box.seeds), box.shape).astype(np.int32)

    def conclude(self) -> None:
        """Record that the spec's solvers need no further round of a focus."""
        if self._part and self._holder:
            old = self._holder.manifest
            focusing = [label for label in old.focusing if label not in self._part.solvers]
            if focusing != old.focusing:
                self._holder.change(old.but(focusing=focusing))

    def missing(self, *, failed: bool = True) -> Missing:
        """What is wanted but not stored. Missing, empty and foreign chunks hold nothing."""
        snapshot = self._read() if self._stored else None
        wanted, needed = self.wanted, self._needed
        return find_missing(snapshot, self.grid, wanted, needed, afresh=self._afresh, failed=failed)

    def forecast(self, missing: Missing, samples: Iterable[Sample] = ()) -> Footprint:
        """What computing `missing` adds to the disk. Any `samples` show how well it compresses."""
        manifest, old = self._planned(missing), self._stored
        stored = self._read().listed if old and old.tile_shape == manifest.tile_shape else ()
        results = results_footprint(manifest, missing, Experiment(self.grid), stored, samples)
        metadata = Footprint(0, 0) if old else metadata_footprint(manifest)
        return Footprint(results.bytes + metadata.bytes, results.files + metadata.files)

    def require_room(self, missing: Missing, samples: Iterable[Sample] = ()) -> None:
        """Refuse a run for which the disk lacks the space or the inodes."""
        require_room(self._folder, self.forecast(missing, samples))

    def _asked_before(self) -> NDArray[np.int32]:
        box = self._whole.box
        asked = np.zeros(box.shape, np.int32)
        if old := self._stored:
            asked[tuple(map(slice, old.grid.box.shape))] = old.seeds_asked()
            asked[[box.solvers.index(label) for label in self._afresh]] = 0
        return asked

    def _planned(self, missing: Missing) -> Manifest:
        """The manifest that the store needs."""
        grid, old = self._whole, self._stored
        seeds_per_chunk = self._spec.seeds_per_chunk if self._spec else None
        best, asked = best_tile_shape(grid, seeds_per_chunk), self._asked_before()
        where = np.ix_(*places(grid.box, self.grid.box))
        asked[where] = np.maximum(asked[where], self.wanted)
        solver_ids = dict(old.solver_ids if old else {})
        solver_ids |= {k: new_id() for k in self.grid.solvers if k not in solver_ids}
        solver_ids |= {label: new_id() for label in self._afresh}
        variable_ids = {name: new_id() for name in grid.variables} | (
            old.variable_ids if old else {}
        )
        fields: dict[str, Any] = {"grid": grid, "asked": packed(asked), "tile_shape": best}
        fields |= {"solver_ids": solver_ids, "variable_ids": variable_ids}
        if self.focus and (len(missing) or not old or old.grid != grid):
            fields["focusing"] = sorted({*self.grid.solvers, *(old.focusing if old else ())})
        if not old:
            return Manifest(**fields, draws=draws_fingerprint(), versions=_versions({}))
        if old.chunk_format > 1:
            outgrown = grid.box != old.grid.box or grid.variables != old.grid.variables
            shape = old.tile_shape
            fields["tile_shape"] = (
                kept_tile_shape(shape, grid, seeds_per_chunk) if outgrown else shape
            )
        unfilled = {*old.unfilled, *grid.variables.keys() - old.grid.variables.keys()}
        unfilled |= grid.variables.keys() - self.grid.variables.keys() if len(missing) else set()
        manifest = old.but(
            **fields,
            versions=_versions(old.versions) if len(missing) else old.versions,
            unfilled=sorted(unfilled),
            whole_support=[label for label in old.whole_support if label not in self._afresh],
            chunk_format=2,
        )
        if self._spec:
            return manifest.but(superseded=comparison.superseded(manifest, self._spec.grid))
        return manifest

    def commit(self, missing: Missing) -> Missing:
        """Make the store ready for the run, and return what is missing from it then."""
        folder, old, new = self._folder, self._stored, self._planned(missing)
        for label in {*self.outdated} & {*missing.labels}:
            offer = comparison.remedies(label, may_keep=False)
            raise InputError(f"the results of the solver {label!r} are outdated: {offer}")
        self.require_room(missing)
        self._keep_inputs()
        damaged = sorted({*self._damaged, *missing.damaged})
        sound = bool(old and not damaged and not metadata_faults(folder, old))
        if old and old.chunk_format == 1 and sound and not len(missing) and _alike(old, new):
            return missing  # a store that needs no change stays as its own version can read it
        judged, holder = self._to_judge_again(missing), Holder(folder, old or new, self._claim)
        self._holder = holder
        holder.fold()
        holder.rewrite(damaged if holder.manifest.chunk_format > 1 else ())
        if new != old or not sound:
            holder.change(new, erased=self._afresh)
        if judged:
            holder.judge_again(judged)
        self._afresh, self._damaged = set(), []
        return self.missing(failed=missing.failed) if self.fold() or damaged or judged else missing

    def _keep_inputs(self) -> None:
        spec, file = self._spec, self._whole.family.matrix
        if spec is None:
            try:
                load_matrix(self._folder, file)
            except DamageError:
                raise InputError(
                    f"the matrix in {self} is damaged; give the spec to restore it (--spec)"
                ) from None
            return
        if spec.matrix is not None:
            keep_matrix(self._folder, file, spec.matrix)
        for sha256 in spec.plugins.keys() & {part.sha256 for *_, part in self._whole.components()}:
            keep_source(self._folder, sha256, spec.plugins[sha256].sources)

    def writer(self) -> Writer:
        assert self._stored is not None
        return Writer(self._folder, self._stored, self._claim)

    def fold(self) -> bool:
        """Move the journal into the chunks. Return whether damage has made any trials pending."""
        if not self._holder:
            return False
        self._holder.fold()
        faults, self._holder.faults = self._holder.faults, []
        return bool(faults)

    def fold_if_due(self) -> None:
        start = time.monotonic()
        if (waited := start - self._folded) < 10 * self._fold_took or not self._holder:
            return
        if waited > FOLD_SECONDS or len(entry_keys(self._folder)) > FOLD_ENTRIES:
            self._holder.fold()
            self._folded = time.monotonic()
            self._fold_took = self._folded - start

    def _close(self) -> None:
        self.fold()
        if self._holder and (manifest := self._holder.manifest).unfilled:
            unfilled = sorted(count_trials(self._read()).lacking)
            if unfilled != manifest.unfilled:
                self._holder.change(manifest.but(unfilled=unfilled))

    def verify(self) -> Damage:
        """Read every file. The next `commit` lets go of the trials that are damaged."""
        damage = find_damage(self._folder, self._read().manifest)
        self._damaged = damage.tiles
        return damage

    def read(self, requests: Sequence[Request]) -> list[Trials]:
        """The stored trials. Damage raises an error."""
        assert self._stored is not None
        try:
            return read_trials(Snapshot.take(self._folder, self._stored), requests)
        except DamageError as error:
            raise with_remedy(error, self._folder) from None

    def matrix(self) -> Any:
        return load_matrix(self._folder, self.grid.family.matrix)

    def dataset(self, success_tol: float = 0.01) -> xr.Dataset:
        """The spec's trials, as `open_sweep` gives them; or all, if there is no spec."""
        from sparsesweep.pipeline.store.dataset import as_dataset

        assert self._stored is not None
        grid = self._stored.grid
        if part := self._part:
            changes = {"box": part.box, "listed": part.listed, "solvers": self.grid.solvers}
            grid = grid.model_copy(update=changes | {"family": part.family, "focus": part.focus})
        return as_dataset(self._folder, self._stored, grid, success_tol)


@contextlib.contextmanager
def claimed(
    location: Location,
    spec: Spec | None = None,
    redo: Collection[str] = (),
    keep: Collection[str] = (),
) -> Iterator[Store]:
    """The store, held against other runs. Its journal is folded on the way out."""
    folder = open_folder(location)
    folder.require_writable()
    with contextlib.ExitStack() as stack:
        if find_manifest(folder) is None:  # a run that is refused leaves nothing behind
            new = Store(folder, spec, redo, keep)
            new.require_room(new.missing())
            made = [CLAIMS, HEARTBEATS, SCRATCH, SIDE, *[""] * (not folder.exists())]
            stack.callback(lambda: folder.prune([] if folder.read(ROOT) else made))
        key = stack.enter_context(claim(folder))
        store = Store(folder, spec, redo, keep)
        store._claim = key
        try:
            yield store
        except BaseException:
            with contextlib.suppress(OSError):  # the fault that ended the run is the one to report
                store._close()
            raise
        store._close()


def drop(store: Location, solver: str | Iterable[str]) -> list[str]:
    """Remove solvers, by label or by entry, with their trials. Return their labels."""
    with claimed(store) as held:
        labels = comparison.labels_named(
            held.grid, [solver] if isinstance(solver, str) else [*solver]
        )
        if len(labels) == len(held.grid.solvers):
            raise InputError(f"that would leave no solver in {held}; delete the folder instead")
        Holder(held._folder, held._read().manifest, held._claim).drop(labels)
    return sorted(labels)


def _alike(old: Manifest, new: Manifest) -> bool:
    """Whether they differ only in what is shown."""

    def meaning(manifest: Manifest) -> Any:
        parts = {(part.sha256, part.repeatable) for *_, part in manifest.grid.components()}
        ids = manifest.solver_ids, manifest.variable_ids
        return manifest.grid.box, manifest.asked, ids, parts

    return bool(meaning(old) == meaning(new))


def _lacks(what: str, spec: Spec | None) -> InputError:
    if spec:
        return InputError(
            f"this spec lacks {what}, as it was run; give the spec and code that made it, "
            "or replay the other solvers (--where solver=NAME)"
        )
    return InputError(
        f"{what} is a plug-in, and code that a store names is never run; "
        "give the spec that defines it (--spec)"
    )


@cache
def _installed() -> dict[str, str]:
    return {name: version(name) for name in _PACKAGES} | {"python": platform.python_version()}


def _versions(before: dict[str, str]) -> dict[str, str]:
    """The versions that have added results to a store, with those that are about to."""
    return before | {
        name: ", ".join(dict.fromkeys([*before.get(name, now).split(", "), now]))
        for name, now in _installed().items()
    }
