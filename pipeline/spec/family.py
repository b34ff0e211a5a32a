"""The problem keys of a spec: which family they name, and its axes."""

import inspect
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, StrictBool

from sparsesweep.common.arrays import Floats, as_real, require_finite
from sparsesweep.common.errors import InputError, unknown
from sparsesweep.pipeline.io.documents import lower_keys
from sparsesweep.pipeline.io.matrix import read_matrix
from sparsesweep.pipeline.io.messages import say
from sparsesweep.pipeline.metrics.table import METRICS
from sparsesweep.pipeline.plugins.loading import Plugin, load_plugin
from sparsesweep.pipeline.problems.covariance import COVARIANCES
from sparsesweep.pipeline.problems.designs import DESIGNS
from sparsesweep.pipeline.model.grid import Family, Source
from sparsesweep.pipeline.problems.noise import NOISES
from sparsesweep.pipeline.model.parameters import PARAMETERS, Parameter, parameter
from sparsesweep.pipeline.problems.signals import SIGNALS
from sparsesweep.pipeline.spec.axis import is_list, is_number, is_range, read_axis
from sparsesweep.pipeline.spec.methods import as_plain
from sparsesweep.pipeline.store.matrix import matrix_hash
from sparsesweep.solvers.api import Indices

#: Each of these may be given in place of the parameter that it is listed under.
_RATIOS = {"n": "delta", "s_star": "rho", "sigma2": "snr"}
RESERVED = {*PARAMETERS, *METRICS, "solver", "seed", "s"}


class FamilyKeys(BaseModel):
    design: Any
    matrix: Any = None
    covariance: str = "identity"
    fixed_matrix: StrictBool = False
    signal: str = "rademacher"
    support: Annotated[Indices, Field(min_length=1)] | None = None
    noise: str = "gaussian"
    root_seed: Annotated[int, Field(ge=0, lt=2**63)] = 0


def read_family(keys: FamilyKeys, folder: Path) -> tuple[Family, Any, dict[str, Any]]:
    """The family, the user's matrix or `Plugin` if it has one, and that plug-in's own axes."""
    source, own = None, dict[str, Any]()
    supplied: Plugin | Floats | None = None
    if isinstance(keys.design, Mapping) or callable(keys.design):
        name = "plugin"
        source, supplied, own = _read_plugin(keys.design, folder)
    else:
        name = _choose("design", keys.design, DESIGNS.keys() - {"plugin"})
    applies = DESIGNS[name].keys
    for key in {"matrix", "covariance", "fixed_matrix", "signal", "support"} - {*applies}:
        if key in keys.model_fields_set:
            raise InputError(f"the key {key!r} does not apply to the design {name}")
    if "matrix" in applies:
        source, supplied = _read_matrix(keys.matrix, folder)
    if keys.support and len(set(keys.support)) < len(keys.support):
        raise InputError("support names a column twice")
    optional: dict[str, Any] = {
        "covariance": _choose("covariance", keys.covariance, COVARIANCES),
        "fixed_matrix": keys.fixed_matrix,
        "signal": _choose("signal", keys.signal, SIGNALS),
        "support": keys.support,
    }
    family = Family(
        design=name,
        source=source,
        noise=_choose("noise", keys.noise, NOISES),
        root_seed=keys.root_seed,
        **{key: value for key, value in optional.items() if key in applies},
    )
    return family, supplied, own


def _choose(key: str, given: Any, table: Any) -> str:
    name = str(given).lower().replace("-", "_")
    if name not in table:
        raise InputError(unknown(key, given, table))
    return name


def _read_matrix(given: Any, folder: Path) -> tuple[Source, Floats]:
    if given is None:
        raise InputError("the key 'matrix' is missing: design file needs the path of a matrix")
    if isinstance(given, str | Path | Mapping):
        named = lower_keys(given) if isinstance(given, Mapping) else {"path": given}
        pinned, valid = named.pop("sha256", None), inspect.signature(read_matrix).parameters
        for key in named.keys() - valid.keys():
            raise InputError(f"matrix: {unknown('key', key, valid)}")
        if "path" not in named:
            raise InputError("matrix: the key 'path' is missing")
        named["path"] = str(named["path"])
        try:
            found = read_matrix(**named | {"path": folder / Path(named["path"]).expanduser()})
        except (InputError, OSError) as error:
            raise InputError(f"matrix: {error}") from None
        if found.notes:
            say(f"{named['path']}: {found.summary}")
        A = found.values
    else:
        named, pinned, A = {"path": "matrix.npy"}, None, as_real(given, "matrix")
        if A.ndim != 2 or A.size == 0:
            raise InputError(f"matrix must have rows and columns, but its shape is {A.shape}")
        require_finite(A, "matrix")
    largest = np.maximum(A.max(axis=0), -A.min(axis=0))
    if not largest.any() or not 1e-50 < largest[largest > 0].min() <= largest.max() < 1e50:
        raise InputError("matrix: its columns' largest entries must lie between 1e-50 and 1e50")
    A = np.ascontiguousarray(A)
    return Source(given=named, sha256=matrix_hash(A), shape=A.shape).matching(pinned), A


def _read_plugin(given: Any, folder: Path) -> tuple[Source, Plugin, dict[str, Any]]:
    options = dict(given) if isinstance(given, Mapping) else {"call": given}
    if "call" not in options:
        raise InputError("design: the key 'call' is missing")
    plugin, pinned = load_plugin(options.pop("call"), folder), options.pop("sha256", None)
    for key in options.keys() & RESERVED:
        raise InputError(f"design: the name {key!r} is taken; call the option something else")
    plugin.check_call(3, options)
    own = {k: v for k, v in options.items() if is_number(v) or is_range(v) or _are_numbers(v)}
    for key in own:
        if not (key.isascii() and key.isidentifier()) or key.startswith("_"):
            raise InputError(f"design: the option {key!r} needs a plain name, to be an axis")
    fixed = as_plain({key: value for key, value in options.items() if key not in own})
    source = Source(given={"call": plugin.call}, sha256=plugin.sha256, options=fixed)
    return source.matching(pinned), plugin, own


def _are_numbers(given: Any) -> bool:
    return is_list(given) and all(map(is_number, given))


def read_axes(family: Family, given: dict[str, Any], own: dict[str, Any]) -> dict[str, list[float]]:
    """The values of every parameter of `family`: those that shape the matrix first."""
    given = dict(given)
    names = [*_RATIOS, *DESIGNS[family.design].parameters, *NOISES[family.noise].parameters]
    names += COVARIANCES[family.covariance].parameters if family.covariance else ()
    names += SIGNALS[family.signal].parameters if family.signal else ()
    defaults = {name: PARAMETERS[name].default for name in names}
    if family.shape:
        defaults["n"], d = family.shape
        if read_axis("d", given.pop("d", d), PARAMETERS["d"]) != [d]:
            raise InputError(f"d must be left out: the matrix has {d} columns")
    if family.support:
        defaults["s_star"] = len(family.support)
    for name, ratio in _RATIOS.items():
        if name in given and ratio in given:
            raise InputError(f"give {name} or {ratio}, not both")
        if ratio in given:
            names[names.index(name)] = ratio
    for name in given.keys() - names:
        raise InputError(f"the key {name!r} does not apply to {_describe(family)}")
    axes = {}
    for name in (name for name in PARAMETERS if name in names):
        if name not in given and defaults[name] is None:
            other = f" (or {_RATIOS[name]!r})" if name in _RATIOS else ""
            raise InputError(f"the key {name!r}{other} is missing")
        axes[name] = read_axis(name, given.get(name, defaults.get(name)), PARAMETERS[name])
    axes |= {name: _own_axis(name, own[name]) for name in sorted(own)}
    return dict(sorted(axes.items(), key=lambda axis: not parameter(axis[0]).shapes_matrix))


def _own_axis(name: str, given: Any) -> list[float]:
    # A whole value reaches the function as an int, whatever else is on the axis.
    values = read_axis(name, given, Parameter(name))
    return [int(v) if v == math.floor(v) and abs(v) < 2**53 else v for v in values]


def _describe(family: Family) -> str:
    kinds = family.model_dump(
        include={"design", "covariance", "signal", "noise"}, exclude_none=True
    )
    return ", ".join(f"{key} {value}" for key, value in kinds.items())
