"""What a store says about itself, and the layout of chunks that follows from it."""

import base64
import math
import uuid
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from sparsesweep.common.arrays import Ints
from sparsesweep.pipeline.model.grid import Box, Grid
from sparsesweep.pipeline.model.variable import Variable

#: A tile is one chunk of every variable: one solver, a box of points, and a run of seeds.
#: Its index has a number for each of those dimensions.
Index = tuple[int, ...]
#: The most bytes in a chunk of reals, which is read whole, and in a tile, which is written whole.
_CHUNK_BYTES, _TILE_BYTES = 2_000_000, 8_000_000
_MOST_TRIALS = 32_768


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)
    grid: Grid  #: its box is in the order of storage, and holds all that runs have asked for
    asked: str  #: how many seeds runs have asked for of each solver at each point, packed
    tile_shape: tuple[int, ...]
    #: Random names, which every file of results carries. A solver gets a new one when it is redone.
    solver_ids: dict[str, str]
    variable_ids: dict[str, str]
    draws: str  #: a fingerprint of the random number generators
    versions: dict[str, str]
    unfilled: list[str] = []  #: variables that some finished trials may lack
    superseded: list[str] = []  #: labels whose source has since been edited and relabelled
    #: Plug-ins of format 1, whose recovery was judged on the whole support.
    whole_support: list[str] = []
    focusing: list[str] = []  #: labels for which a focus may yet ask for more seeds
    chunk_format: int = 2

    def but(self, **changes: Any) -> Manifest:
        return self.model_copy(update=changes)

    @property
    def measured(self) -> list[str]:
        """Every variable but `status`."""
        return [name for name in self.grid.variables if name != "status"]

    @property
    def tile_counts(self) -> tuple[int, ...]:
        return tile_counts(self.grid.box, self.tile_shape)

    def seeds_asked(self) -> NDArray[np.int32]:
        counts = np.frombuffer(zlib.decompress(base64.b64decode(self.asked)), "<i4")
        return counts.reshape(self.grid.box.shape)

    def blank(self, variable: Variable, rows: int) -> NDArray[Any]:
        """A column with nothing in it."""
        levels = [self.grid.level_count] * (variable.per == "level")
        return np.full((rows, *levels), variable.fill, variable.dtype)

    def key(self, name: str, index: Index) -> str:
        """Where a variable's chunk of a tile is."""
        levels = self.grid.variables[name].per == "level" and isinstance(self.grid.levels, list)
        return f"{name}/c.{'.'.join(map(str, index))}{'.0' * levels}"


def new_id() -> str:
    return uuid.uuid4().hex[-16:]


def packed(counts: NDArray[Any]) -> str:
    return base64.b64encode(zlib.compress(counts.astype("<i4").tobytes())).decode()


def named_index(name: str, length: int) -> Index | None:
    """The index, of `length` numbers, that a file's name starts with; None for any other file."""
    head, *parts = name.split(".")[: length + 1]
    is_chunk = head == "c" and len(parts) == length and "".join(parts).isdecimal() and all(parts)
    return tuple(map(int, parts)) if is_chunk else None


def places(box: Box, part: Box) -> list[Ints]:
    """Where `part`'s solvers, and its values on each axis, are in `box`: −1 if they are not."""
    pairs: list[tuple[list[Any], list[Any]]] = [(box.solvers, part.solvers)]
    pairs += [(values, part.axes[name]) for name, values in box.axes.items()]
    found = []
    for values, wanted in pairs:
        position = {value: k for k, value in enumerate(values)}
        found.append(np.array([position.get(value, -1) for value in wanted], np.int64))
    return found


def tile_counts(box: Box, tile_shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(-(-n // k) for n, k in zip((*box.shape, box.seeds), tile_shape, strict=True))


def values_a_trial(grid: Grid) -> int:
    """How many values a trial has of its widest variable."""
    has_levels = any(variable.per == "level" for variable in grid.variables.values())
    return grid.level_count if has_levels else 1


def _room(grid: Grid) -> int:
    chunk = _CHUNK_BYTES // (8 * values_a_trial(grid))
    return max(1, min(_MOST_TRIALS, chunk, _TILE_BYTES // grid.trial_bytes))


def best_tile_shape(grid: Grid, seeds_per_chunk: int | None) -> tuple[int, ...]:
    """Chunks of a good size to read. They span seeds first, then points while there is room."""
    room = _room(grid)
    # Under a focus most points have few seeds, and a long chunk would be mostly empty.
    longest = min(room, max(256, 4 * math.isqrt(grid.box.seeds))) if grid.focus else room
    shape = [min(seeds_per_chunk, 16 * room) if seeds_per_chunk else _even(grid.box.seeds, longest)]
    for length in grid.box.shape[:0:-1]:
        shape.insert(0, _even(length, max(1, room // math.prod(shape))))
    return 1, *shape


def _even(length: int, most: int) -> int:
    """The size of the fewest equal pieces, of at most `most`, that cover `length`."""
    return math.ceil(length / math.ceil(length / most))


def kept_tile_shape(
    shape: tuple[int, ...], grid: Grid, seeds_per_chunk: int | None
) -> tuple[int, ...]:
    """`shape`, until the grid has so outgrown it that it takes over twice the files of the best."""
    best = best_tile_shape(grid, seeds_per_chunk)
    now, fewest = (math.prod(tile_counts(grid.box, each)) for each in (shape, best))
    too_large = math.prod(shape) > max(math.prod(best), 4 * _room(grid))
    unwanted = seeds_per_chunk and shape[-1] != best[-1]
    return best if now > 2 * fewest or too_large or unwanted else shape
