"""Choosing part of a sweep by value, list or range."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from sparsesweep.common.errors import InputError, unknown
from sparsesweep.pipeline.analysis.results import entries

#: Grid values are rounded to 12 significant digits, so anything this close means one of them.
SAME = 1e-11
#: A comma, unless it is inside brackets, as in the label ``pht(swaps=2, tol=0.1)``.
_COMMA = re.compile(r",(?![^()]*\))")


@dataclass(frozen=True)
class Without:
    """A value, list or range that `select` is to leave out."""

    unwanted: Any


def parse_where(conditions: Iterable[str] | None) -> dict[str, Any]:
    """Read ``NAME=VALUE``, ``NAME=A,B,C`` and ``NAME=LOW:HIGH`` as arguments for `select`.

    Giving a name twice selects both values, and ``!=`` leaves values out. Solver labels stay text.
    """
    where: dict[str, Any] = {}
    for condition in conditions or ():
        name, equals, text = (part.strip() for part in condition.partition("="))
        name, negated = name.removesuffix("!").strip(), name.endswith("!")
        if not (name and equals and text):
            raise InputError(
                f"expected NAME=VALUE, NAME!=VALUE, NAME=A,B or NAME=LOW:HIGH, got {condition!r}"
            )
        value = text if name == "solver" else _parse_value(text)
        value = [Without(value)] if negated else value
        where[name] = [*_items(where[name]), *_items(value)] if name in where else value
    return where


def _parse_value(text: str) -> Any:
    if "," in text:
        return [_parse_value(part.strip()) for part in text.split(",") if part.strip()]
    if text.count(":") == 1:
        return slice(*(_parse_value(end) if end.strip() else None for end in text.split(":")))
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return text


def _items(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray | xr.DataArray):
        return list(np.ravel(value))
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def select(ds: xr.Dataset, /, **where: Any) -> xr.Dataset:
    """The part of `ds` with these coordinates. Nothing is read.

    Each is a value, which drops the dimension, a list, or a `slice` that includes both ends.
    Any coordinate will do, such as a swept solver option, or an ``n`` that follows from ``delta``.
    A ``solver`` may be given by its entry, which stands for all the values of its swept options.
    """
    # Dimensions go first: they may leave a derived coordinate with one dimension to select along.
    for name in sorted(where, key=lambda name: name not in ds.dims):
        if name not in ds.coords:
            raise InputError(unknown("coordinate", name, map(str, ds.coords)))
        ds = _select_one(ds, name, where[name])
    return ds


def _select_one(ds: xr.Dataset, name: str, wanted: Any) -> xr.Dataset:
    coordinate = ds.coords[name]
    if coordinate.ndim > 1:
        sources = " and ".join(map(str, coordinate.dims))
        raise InputError(f"{name} depends on {sources}; give one value for one of those as well")
    grid = np.atleast_1d(coordinate.values)
    items, groups = _items(wanted), np.array(entries(ds), object) if name == "solver" else grid
    kept = [item for item in items if not isinstance(item, Without)]
    chosen = (
        _any_matches(name, grid, groups, kept) if kept or not items else np.ones(len(grid), bool)
    )
    for item in items:
        if isinstance(item, Without):
            chosen &= ~_any_matches(name, grid, groups, _items(item.unwanted))
    found = np.flatnonzero(chosen)
    if not len(found):
        raise InputError(f"no value of {name} is left")
    if coordinate.ndim == 0:
        return ds
    if len(found) == 1 and not isinstance(wanted, slice) and np.ndim(wanted) == 0:
        return ds.isel({coordinate.dims[0]: found[0]})
    unbroken = found[-1] - found[0] + 1 == len(found)
    return ds.isel({coordinate.dims[0]: slice(found[0], found[-1] + 1) if unbroken else found})


def _any_matches(
    name: str, grid: NDArray[Any], groups: NDArray[Any], items: list[Any]
) -> NDArray[np.bool_]:
    """An item that is no value of `grid` may name some of them by their `groups`."""
    if not items:
        raise InputError(f"no value is given for {name}")
    others = set() if groups is grid else {*groups} - {*grid}
    parts = [part for item in items for part in _split_labels(np.append(grid, groups), item)]
    among = (groups if isinstance(part, str) and part in others else grid for part in parts)
    return np.asarray(np.any([*map(partial(_matches, name), among, parts, strict=True)], axis=0))


def _split_labels(grid: NDArray[Any], item: Any) -> list[Any]:
    """Only the grid can tell a list of labels from one label that holds a comma."""
    if isinstance(item, str) and item not in grid.tolist():
        return [part.strip() for part in _COMMA.split(item)]
    return [item]


def _matches(name: str, grid: NDArray[Any], item: Any) -> NDArray[np.bool_]:
    """Where `grid` holds `item`; never nowhere."""
    if isinstance(item, slice):
        return _within(name, numbers_in(grid), item)
    if isinstance(item, Real) and not isinstance(item, bool):
        numbers = numbers_in(grid)
        if (match := np.isclose(numbers, float(item), rtol=SAME, atol=0)).any():
            return np.asarray(match)
        if len(np.unique(numbers[match := _rounds_to(numbers, float(item))])) == 1:
            return match
        if not np.isnan(numbers).all():
            raise InputError(f"{name}={item} is not on the grid; {_nearest(numbers, float(item))}")
    texts = np.array([str(value) for value in grid])
    for match in (texts == str(item), np.char.lower(texts) == str(item).lower()):
        if match.any():
            return np.asarray(match)
    if grid.dtype.kind in "iuf":
        raise InputError(f"{name} takes a number, a list A,B or a range LOW:HIGH, not {item!r}")
    raise InputError(unknown(name, item, set(texts.tolist())))


def _rounds_to(numbers: NDArray[np.float64], typed: float) -> NDArray[np.bool_]:
    """Which round to `typed`, taken to two digits or more. Whole numbers are never rounded."""
    digits = max(2, len(np.format_float_scientific(abs(typed)).partition("e")[0]) - 1)
    rounded = np.array([float(f"{number:.{digits}g}") for number in numbers])
    return np.asarray((rounded == typed) & (numbers != numbers.round()))


def _within(name: str, numbers: NDArray[np.float64], span: slice) -> NDArray[np.bool_]:
    low = -np.inf if span.start is None else span.start
    high = np.inf if span.stop is None else span.stop
    if span.step or np.isnan(numbers).all() or not all(isinstance(x, Real) for x in (low, high)):
        raise InputError(f"a range of {name} needs a numeric coordinate, two numbers and no step")
    match = (numbers >= low - SAME * abs(low)) & (numbers <= high + SAME * abs(high))
    if not match.any():
        hint = _nearest(numbers, low if np.isfinite(low) else high)
        raise InputError(f"no value of {name} lies from {low:.12g} to {high:.12g}; {hint}")
    return np.asarray(match)


def numbers_in(grid: NDArray[Any]) -> NDArray[np.float64]:
    """`grid` as floats. A solver option may mix numbers with words, which become NaN."""
    if grid.dtype.kind in "iuf":
        return grid.astype(float)
    values = (_parse_value(str(value)) for value in grid)
    return np.array([value if isinstance(value, Real) else np.nan for value in values], float)


def _nearest(numbers: NDArray[np.float64], value: float) -> str:
    grid = np.unique(numbers[~np.isnan(numbers)])
    start = max(0, min(int(np.searchsorted(grid, value)) - 1, len(grid) - 2))
    listed = " and ".join(f"{x:.12g}" for x in grid[start : start + 2])
    return f"the nearest values are {listed}" if len(grid) > 1 else f"its only value is {listed}"
