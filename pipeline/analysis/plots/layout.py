"""Deciding which dimension goes on which axis, in the legend, and across panels."""

from dataclasses import dataclass, field
from math import prod

import numpy as np
import xarray as xr

from sparsesweep.common.errors import InputError

#: Pairs of (x, y) that the field draws as a phase diagram.
_PHASE_PLANES = [("delta", "rho"), ("n", "s_star"), ("delta", "s_star"), ("n", "rho")]
_COMFORTABLE_PANELS = 9


@dataclass(frozen=True)
class Layout:
    """Dimensions by role. With a `y` the picture is a heat map, else curves."""

    x: str
    y: str | None = None
    hue: str | None = None
    facets: list[str] = field(default_factory=list)


def choose_layout(
    data: xr.DataArray, x: str | None, y: str | None, hue: str | None, *, heat_map: bool | None
) -> Layout:
    """Fill in the roles that the user left open, from the dimensions of `data`.

    With `heat_map` None, it is one if no role is given and the sweep looks like a phase diagram.
    """
    given = [name for name in (x, y, hue) if name]
    if len(set(given)) < len(given) or ((y or heat_map) and hue):
        raise InputError("x, y and hue must differ, and a heat map (y) has no hue")
    sizes = {str(dim): size for dim, size in data.sizes.items() if size > 1}
    names = [dim for dim in sizes if data[dim].dtype.kind not in "iuf"]
    numeric = sorted(sizes.keys() - names, key=lambda dim: (dim != "s", -sizes[dim], dim))
    if not given and heat_map is not False:
        x, y = _phase_plane(sizes, numeric)
    spare = (dim for dim in [*numeric, *reversed(names), "solver"] if dim not in (x, y, hue))
    x = x or next(spare, "solver")
    y = y or (next(spare, "solver") if heat_map else None)
    if x in (y, hue) or (y and "solver" in (x, y) and "solver" not in given):
        raise InputError("too few swept axes are left for this picture")
    rest = [dim for dim in sizes if dim not in (x, y, hue)]
    if rest and not (y or hue):
        few = prod(sizes[dim] for dim in rest if dim != "solver") <= _COMFORTABLE_PANELS
        hue = "solver" if "solver" in rest and few else max(rest, key=sizes.__getitem__)
    return Layout(x, y, hue, [dim for dim in rest if dim != hue])


def _phase_plane(sizes: dict[str, int], numeric: list[str]) -> tuple[str | None, str | None]:
    for x, y in _PHASE_PLANES:
        if min(sizes.get(x, 0), sizes.get(y, 0)) >= 3 and "s" not in sizes:
            return x, y
    if len(numeric) > 1 and "s" not in sizes and sizes[numeric[1]] >= 8:
        return numeric[0], numeric[1]
    return None, None


def thin(ds: xr.Dataset, layout: Layout, max_panels: int) -> tuple[xr.Dataset, list[str]]:
    """Keep evenly spaced values of the facets, to fit `max_panels`, and say what was left out.

    Every solver is kept.
    """
    keep = {dim: ds.sizes[dim] for dim in layout.facets}
    while prod(keep.values()) > max_panels:
        spare = [dim for dim in keep if dim != "solver" and keep[dim] > 1]
        if not spare:
            break
        keep[max(spare, key=keep.__getitem__)] -= 1
    cut = {dim: size for dim, size in keep.items() if size < ds.sizes[dim]}
    notes = [f"Showing {size} of {ds.sizes[dim]} values of {dim}." for dim, size in cut.items()]
    places = {dim: np.linspace(0, ds.sizes[dim] - 1, size).round() for dim, size in cut.items()}
    return ds.isel({dim: place.astype(int) for dim, place in places.items()}), notes
