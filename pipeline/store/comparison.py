"""Whether a spec may run into a store, and what the store's grid then becomes."""

import reprlib
import shlex
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from sparsesweep.common.errors import InputError, unknown
from sparsesweep.pipeline.metrics.table import companions
from sparsesweep.pipeline.model.component import Component
from sparsesweep.pipeline.model.focus import Focus
from sparsesweep.pipeline.model.grid import Family, Grid
from sparsesweep.pipeline.problems.streams import draws_fingerprint
from sparsesweep.pipeline.store.manifest import Manifest

#: The built-in solvers that are past their first revision. Asking them would import the compiler.
REVISIONS = {"dantzig": 2}
_EDITED = "has been edited"


class Comparison(NamedTuple):
    grid: Grid  #: the store's, grown to hold the spec's
    afresh: set[str]  #: the labels whose stored trials go
    kept: set[str]  #: those whose edit is accepted if their stored trials still agree


def outdated(grid: Grid) -> list[str]:
    """The labels whose results come from an older revision of a built-in solver."""
    return [
        label
        for label, part in grid.solvers.items()
        if part.name and (part.revision or 1) < REVISIONS.get(part.name, 1)
    ]


def labels_named(grid: Grid, names: Collection[str]) -> set[str]:
    """The solvers that have one of these labels, or that come from an entry which has."""
    labels = set()
    for name in names:
        found = [label for label, part in grid.solvers.items() if part.entry == name]
        if not (found := [name] if name in grid.solvers else found):
            raise InputError(unknown("solver", name, grid.solvers))
        labels.update(found)
    return labels


def remedies(label: str, *, may_keep: bool) -> str:
    word = shlex.quote(label)
    keep = f", or --keep {word} if its results are still the same" * may_keep
    return f"give it a new label, or run with --redo {word} to compute it afresh{keep}"


def compare(
    manifest: Manifest,
    new: Grid,
    redo: set[str],
    keep: set[str],
    has_results: Callable[[str], bool],
) -> Comparison:
    """Raises an error, which lists the differences, if the trials would not mean the same."""
    old, afresh, refusals = manifest.grid, redo & manifest.grid.solvers.keys(), []
    if changes := list(problem_changes(manifest, new)):
        # A plug-in that has never worked may be mended.
        if not all(_EDITED in change for change in changes) or any(map(has_results, old.solvers)):
            raise InputError(f"{'; '.join(changes)}; use a new store")
        afresh = {*old.solvers}
    solvers = _joined(old.solvers, new.solvers)
    for label in (label for label in new.solvers if label in old.solvers.keys() - afresh):
        change = change_of(old.solvers[label], new.solvers[label])
        if not change or (change == _EDITED and label in keep):
            solvers[label] = successor(old.solvers[label], new.solvers[label])
        elif has_results(label):
            offer = remedies(label, may_keep=change == _EDITED)
            refusals.append(f"the solver {label!r} {change}: {offer}")
        else:
            afresh.add(label)
    for label in sorted(old.metrics.keys() & new.metrics.keys()):
        if change := change_of(old.metrics[label], new.metrics[label]):
            refusals.append(f"the metric {label!r} {change}: give it a new label")
    if refusals:
        raise InputError("; ".join(refusals))
    added = [name for name in new.variables if name not in (*old.variables, *new.implied)]
    added += [k for name in added for k in companions(new.variables[name]) if k in new.implied]
    variables = {k: v for k, v in new.variables.items() if k in (*old.variables, *added)}
    variables = _joined(old.variables, variables) | old.variables
    variables["status"] = variables.pop("status")
    implied = {*old.implied, *added} - (new.variables.keys() - {*new.implied})
    changed = {
        "family": joined_family(old.family, new.family, old.box.axes),
        "box": old.box.joined(new.box),
        "solvers": solvers,
        "listed": [name for name in old.box.axes if name in old.listed + new.listed],
        "variables": variables,
        "implied": tuple(sorted(implied)),
        "metrics": old.metrics | new.metrics,
        "focus": _joined_focus(old, new),
    }
    grid = old.model_copy(update=changed)
    return Comparison(grid, afresh, keep & old.solvers.keys() - afresh)


def _joined(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Both, in the order of `new` if that has them all."""
    return dict(new) if new.keys() >= old.keys() else old | new


def _joined_focus(old: Grid, new: Grid) -> Focus | None:
    """The focus that best describes a store after both runs."""
    if not new.focus:
        return None if new.box.covers(old.box) else old.focus
    return old.focus if old.focus and old.focus.implies(new.focus) else new.focus


def successor(was: Component, now: Component) -> Component:
    """A spec's component, with what the store knows of it."""
    return now.model_copy(update={"inherited": was.inherited, "repeatable": was.repeatable})


def joined_family(old: Family, new: Family, axes: Collection[str]) -> Family:
    parts = {
        role: (old.parts[role] if role in axes else {}) | kinds for role, kinds in new.parts.items()
    }
    return new.model_copy(update={"parts": old.parts | parts})


def superseded(manifest: Manifest, spec: Grid) -> list[str]:
    """The plug-ins whose `call` now gives other code, as far as specs have shown."""
    hashes = {part.call: part.sha256 for _, _, part in spec.components() if part.call}
    found = []
    for role, label, part in manifest.grid.components():
        name = f"{role} {label}"
        edited = part.sha256 not in (None, hashes.get(part.call or ""))
        in_spec = label in (spec.solvers if role == "solver" else spec.metrics)
        if not in_spec and (edited if part.call in hashes else name in manifest.superseded):
            found.append(name)
    return found


def problem_changes(manifest: Manifest, new: Grid) -> Iterator[str]:
    """How the problems of `new` differ from the stored ones."""
    old = manifest.grid
    was, now = _fixed(old), _fixed(new)
    # A role such as the covariance is there only while some design in the list has it.
    keys = [key for key in was if key in now] if "design" in new.box.axes else was | now
    changed = [key for key in keys if was.get(key) != now.get(key)]
    for key in ["design"] if "design" in changed else changed:  # the rest follows from that
        if isinstance(was.get(key), set):
            lost, gained = sorted(was[key] - now[key]), sorted(now[key] - was[key])
            yield f"the {key} differ (only in the store: {lost}; only in the spec: {gained})"
        else:
            yield f"{key} is {reprlib.repr(was.get(key))} there, not {reprlib.repr(now.get(key))}"
    for role, kinds in new.family.parts.items() if not changed else ():
        for label, part in kinds.items():
            stored = old.family.parts.get(role, kinds)
            before = stored.get(label) if role in new.box.axes else next(iter(stored.values()))
            if before and (change := change_of(before, part)):
                yield f"the {role} {label!r} {change}"
    if manifest.draws != draws_fingerprint():
        yield f"NumPy {manifest.versions['numpy']} drew other random numbers than this version does"


def _fixed(grid: Grid) -> dict[str, Any]:
    """What is fixed for a store's life, under the names that a spec uses."""
    family = grid.family
    kinds = {
        role: "a list" if role in grid.box.axes else next(iter(parts.values())).name or "a plug-in"
        for role, parts in family.parts.items()
    }
    return (
        kinds
        | family.model_dump(exclude={"parts", "matrix"})
        | {
            "the hash of the matrix": family.matrix and family.matrix.sha256,
            "parameters": set(grid.box.axes),
            "s (the levels)": grid.levels,
        }
    )


def change_of(was: Component, now: Component) -> str | None:
    """How a label's meaning has changed, if it has."""
    if was.name != now.name:
        return f"was {was.name or 'a plug-in'}"
    usual = _defaults(was)
    before, after = (usual | was.inherited | part.options for part in (was, now))
    changes = [
        f"{key} = {before.get(key)!r}, not {after.get(key)!r}"
        for key in sorted(before | after)
        if before.get(key, ...) != after.get(key, ...)
    ]
    if changes:
        return f"had {' and '.join(changes)}"
    if was.revision != now.revision:
        return f"has results of its revision {was.revision}, and today's is {now.revision}"
    return _EDITED if was.sha256 not in (None, now.sha256) else None


def _defaults(part: Component) -> dict[str, Any]:
    """What an option is if it is not given. A built-in solver may have gained some since."""
    if not (part.name and part.revision):
        return {"normalize": True}
    from sparsesweep.solvers.api import find_solver

    defaults = find_solver(part.name).defaults.items()
    usual = {key: list(value) if isinstance(value, tuple) else value for key, value in defaults}
    return usual | dict.fromkeys(["block", "joint"], "as in the problem")
