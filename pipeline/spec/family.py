"""The problem keys of a spec: which family they name, and its axes."""

import inspect
import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field, StrictBool

from sparsesweep.common.errors import InputError, unknown
from sparsesweep.pipeline.io.documents import lower_keys
from sparsesweep.pipeline.io.matrix import read_matrix
from sparsesweep.pipeline.io.messages import say
from sparsesweep.pipeline.io.paths import user_path
from sparsesweep.pipeline.metrics.table import METRICS
from sparsesweep.pipeline.model.component import Component
from sparsesweep.pipeline.model.grid import Family, MatrixFile, Value, matrix_hash
from sparsesweep.pipeline.model.parameters import ALTERNATIVES, PARAMETERS, Parameter
from sparsesweep.pipeline.problems.setting import ARGUMENTS, BUILT_IN, STRUCTURE, design_of
from sparsesweep.pipeline.spec.axis import is_list, is_number, is_range, read_axis, unquoted
from sparsesweep.pipeline.spec.entries import Entry, EntryReader, require_pinned
from sparsesweep.solvers.api import Indices
from sparsesweep.solvers.operators import checked_matrix

#: Every numeric key of a spec.
NUMERIC = PARAMETERS | {
    name: parameter
    for table in BUILT_IN.values()
    for kind in table.values()
    for name, parameter in kind.parameters.items()
}
RESERVED = {*PARAMETERS, *METRICS, *BUILT_IN, "solver", "seed", "s"}
#: A whole problem has none of these parts, so its options may have their names.
_FREE = {*PARAMETERS, *BUILT_IN} - {"problem", *STRUCTURE}
#: The parameters whose axes come before those of each role.
_BEFORE = {"design": ("n", "d"), "signal": ("s_star", *STRUCTURE), "noise": ("sigma2",)}
_LOWER = BeforeValidator(lambda given: str(given).lower())
_Word = Annotated[Literal["first", "equispaced"], _LOWER]


class FamilyKeys(BaseModel):
    problem: Any = None
    design: Any = None
    matrix: Any = None
    covariance: Any = "identity"
    fixed_matrix: StrictBool = False
    signal: Any = "rademacher"
    support: Annotated[Indices, Field(min_length=1)] | _Word | None = None
    noise: Any = "gaussian"
    response: Any = "linear"
    field: Annotated[Literal["real", "complex"], _LOWER] = "real"
    validation: Annotated[int, Field(ge=0, le=10**7)] = 0
    root_seed: Annotated[int, Field(ge=0, lt=2**63)] = 0


class Problems(NamedTuple):
    family: Family
    axes: dict[str, list[Value]]  #: those that shape the matrix come first
    listed: list[str]
    matrix: Any


def read_problems(keys: FamilyKeys, numbers: dict[str, Any], reader: EntryReader) -> Problems:
    """`numbers` holds what the spec gives for its `NUMERIC` keys."""
    if (keys.problem is None) == (keys.design is None):
        either = "give design or problem, not both"
        raise InputError("the key 'design' is missing" if keys.design is None else either)
    axes, first = _Axes(numbers), "design" if keys.problem is None else "problem"
    parts = {first: axes.read_role(first, getattr(keys, first), reader)}
    applies = _keys_that_apply(parts)
    for key in {*keys.model_fields_set, *numbers} & {
        *FamilyKeys.model_fields,
        *STRUCTURE,
    } - applies:
        raise InputError(f"the key {key!r} does not apply to {_describe(parts)}")
    for role in (role for role in BUILT_IN if role in applies - {first}):
        parts[role] = axes.read_role(role, getattr(keys, role), reader)
    if "response" in parts and "response" not in axes.listed and "linear" in parts["response"]:
        del parts["response"]
    if keys.support and all(part.call for part in parts["signal"].values()):
        raise InputError("the key 'support' does not apply to a signal that is a plug-in")
    if isinstance(keys.support, tuple):
        if len(set(keys.support)) < len(keys.support):
            raise InputError("support names a column twice")
        if "block" in numbers:
            raise InputError("with block, support can only be first or equispaced")
        axes.defaults["s_star"] = len(keys.support)
    file, matrix = _read_matrix(keys.matrix, reader.folder) if "matrix" in applies else (None, None)
    if file:
        axes.defaults["n"], d = file.shape
        if read_axis("d", axes.given.pop("d", d), PARAMETERS["d"]) != [d]:
            raise InputError(f"d must be left out: the matrix has {d} columns")
    plain = {key: getattr(keys, key) for key in Family.model_fields.keys() - {"parts", "matrix"}}
    plain["field"] = _field(keys, parts, matrix)
    family = Family(parts=parts, matrix=file, **plain)
    return Problems(family, axes.of(family), axes.listed, matrix)


def _field(keys: FamilyKeys, parts: dict[str, dict[str, Component]], matrix: Any) -> str:
    """A complex matrix makes the whole problem complex."""
    designs = [design_of(part) for part in parts.get("design", {}).values()]
    needed = np.iscomplexobj(matrix) or any(design.is_complex for design in designs)
    if needed and keys.field == "real" and "field" in keys.model_fields_set:
        raise InputError("the matrix is complex, so field cannot be real")
    if needed and keys.field == "real" and len(designs) > 1:
        raise InputError("one of the designs is complex; give `field: complex`, for all of them")
    if (needed or keys.field == "complex") and "response" in parts:
        raise InputError("a complex problem can only have a linear response")
    return "complex" if needed else keys.field


def _keys_that_apply(parts: dict[str, dict[str, Component]]) -> set[str]:
    if "problem" in parts:
        return {"problem", "root_seed", "block"}
    designs = [design_of(part) for part in parts["design"].values()]
    keys = {key for design in designs for key in design.keys}
    for key in ("validation", "field", *STRUCTURE):  # these hold for all designs or for none
        keys -= {key} if any(key not in design.keys for design in designs) else set()
    return keys | {"design", "noise", "response", "root_seed"}


def _describe(parts: dict[str, dict[str, Component]]) -> str:
    return ", ".join(f"{role} {' or '.join(kinds)}" for role, kinds in parts.items())


class _Axes:
    """Gathers the axes of a family, from the spec's numeric keys and from its entries."""

    def __init__(self, given: dict[str, Any]) -> None:
        self.given = {name: unquoted(value) for name, value in given.items()}
        self.defaults: dict[str, Any] = {}
        self.listed: list[str] = []
        self._found: dict[str, list[Any]] = {}

    def read_role(self, role: str, given: Any, reader: EntryReader) -> dict[str, Component]:
        """The components of a role, by label. A list of them is an axis."""
        parts: dict[str, Component] = {}
        for entry in reader.read(role, given, partial(_built_in, role)):
            if entry.label in parts:
                raise InputError(f"{role}: {entry.label!r} is listed twice; label each differently")
            parts[entry.label] = self._component(role, entry, alone=not is_list(given))
        if is_list(given):
            self._found[role] = sorted(parts)
            self.listed.append(role)
        return parts

    def _component(self, role: str, entry: Entry, *, alone: bool) -> Component:
        """Its numeric options are axes, but in a list an entry keeps a single value to itself."""
        options = dict(entry.options)
        if entry.plugin:
            if role not in ARGUMENTS:
                raise InputError(f"{role} cannot be a plug-in; write a design or a problem")
            for key in options.keys() & RESERVED - (_FREE if role == "problem" else set()):
                raise InputError(f"{role}: the name {key!r} is taken; call the option otherwise")
            entry.plugin.check_call(ARGUMENTS[role], options, STRUCTURE)
            parameters = {key: None for key in sorted(options) if _is_numeric(options[key])}
        else:
            parameters = BUILT_IN[role][str(entry.name)].parameters
            for key in options.keys() - parameters.keys():
                raise InputError(f"{role}: {entry.name} has no option {key!r}")
        swept = []
        for name, parameter in parameters.items():
            if not (name.isascii() and name.isidentifier()) or name.startswith("_"):
                raise InputError(f"{role}: the option {name!r} needs a plain name, to be an axis")
            if not alone and is_number(options.get(name)) and name not in PARAMETERS:
                (options[name],) = _values(name, options[name], parameter)
            else:
                self._add(name, options.pop(name, self.given.get(name, ...)), parameter)
                swept.append(name)
        return entry.component(options, swept)

    def _add(self, name: str, given: Any, parameter: Parameter | None) -> None:
        if (
            given is ...
            and (given := self.defaults.get(name, parameter and parameter.default)) is None
        ):
            other = f" (or {ALTERNATIVES[name][0]!r})" if name in ALTERNATIVES else ""
            raise InputError(f"the key {name!r}{other} is missing")
        values = _values(name, given, parameter)
        stated = _values(name, self.given[name], parameter) if name in self.given else values
        if not self._found.setdefault(name, values) == values == stated:
            raise InputError(f"{name} is one axis, but is given different values in two places")
        self.listed += [name] * (not is_number(given) and name not in self.listed)

    def of(self, family: Family) -> dict[str, list[Value]]:
        """All the axes, in the order of storage."""
        names = []
        for role in BUILT_IN:
            for name in (
                _BEFORE.get(role, ()) if "design" in family.parts or role == "signal" else ()
            ):
                stated = [key for key in (name, *ALTERNATIVES.get(name, ())) if key in self.given]
                if len(stated) > 1:
                    raise InputError(f"give {stated[0]} or {stated[1]}, not both")
                optional = (
                    name in STRUCTURE
                    or "problem" in family.parts
                    or (name == "d" and family.matrix)
                )
                if (stated and (name == "block" or "design" in family.parts)) or not optional:
                    names.append(key := stated[0] if stated else name)
                    self._add(key, self.given.get(key, ...), PARAMETERS[key])
            names += [role] * (role in self._found)
            names += [name for part in family.parts.get(role, {}).values() for name in part.swept]
        for name in self.given.keys() - names:
            raise InputError(f"the key {name!r} does not apply to {_describe(family.parts)}")
        designs = [design_of(part) for part in family.parts.get("design", {}).values()]
        if "population_snr" in names and not all(design.known_covariance for design in designs):
            raise InputError("population_snr needs a design with a known Σ; give snr instead")
        order = sorted(dict.fromkeys(names), key=lambda name: not family.shapes_matrix(name))
        self.listed = [name for name in order if name in self.listed]
        return {name: self._found[name] for name in order}


def _built_in(role: str, given: str) -> str:
    if (name := given.lower().replace("-", "_")) not in BUILT_IN[role]:
        plugin = f'{role} must be a plug-in, such as {{call: "file.py:function"}}'
        raise InputError(unknown(role, given, BUILT_IN[role]) if BUILT_IN[role] else plugin)
    return name


def _is_numeric(given: Any) -> bool:
    return is_number(given) or is_range(given) or (is_list(given) and all(map(is_number, given)))


def _values(name: str, given: Any, parameter: Parameter | None) -> list[Any]:
    if parameter:
        return read_axis(name, given, parameter)
    # A whole value reaches a plug-in as an int, whatever else is on the axis.
    values = read_axis(name, given, Parameter(name))
    return [int(v) if v == math.floor(v) and abs(v) < 2**53 else v for v in values]


def _read_matrix(given: Any, folder: Path) -> tuple[MatrixFile, Any]:
    if given is None:
        raise InputError("the key 'matrix' is missing: design file needs the path of a matrix")
    named: dict[str, Any] = {"path": "matrix.npy"}
    pinned = None
    if isinstance(given, str | Path | Mapping):
        named = lower_keys(given) if isinstance(given, Mapping) else {"path": given}
        pinned, valid = named.pop("sha256", None), inspect.signature(read_matrix).parameters
        for key in named.keys() - valid.keys():
            raise InputError(f"matrix: {unknown('key', key, valid)}")
        if "path" not in named:
            raise InputError("matrix: the key 'path' is missing")
        named["path"] = str(named["path"])
        options: dict[str, Any] = named | {"path": user_path(named["path"], folder)}
        try:
            found = read_matrix(**options)
        except (InputError, OSError) as error:
            raise InputError(f"matrix: {error}") from None
        if found.notes:
            say(f"{named['path']}: {found.summary}")
        given = found.values
    if len(shape := np.shape(given)) != 2 or 0 in shape:
        raise InputError(f"matrix must have rows and columns, but its shape is {shape}")
    if hasattr(A := checked_matrix(given, "matrix"), "matvec"):
        raise InputError("matrix: a store cannot keep an operator; return it from a design plug-in")
    sparse = not isinstance(A, np.ndarray)
    if sparse:
        A.sum_duplicates()
        largest = abs(A).max(axis=0).toarray()
    else:
        parts = (A := np.ascontiguousarray(A)).view(float).reshape(*shape, -1)
        largest = np.maximum(parts.max(axis=0), -parts.min(axis=0)).max(axis=1)
    if not largest.any() or not 1e-50 < largest[largest > 0].min() <= largest.max() < 1e50:
        raise InputError("matrix: its columns' largest entries must lie between 1e-50 and 1e50")
    file = MatrixFile(given=named, sha256=matrix_hash(A), shape=A.shape, sparse=sparse)
    require_pinned(named["path"], file.sha256, pinned)
    return file, A
