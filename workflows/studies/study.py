"""What a study is."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import xarray as xr
from matplotlib.figure import Figure

from sparsesweep import pipeline
from sparsesweep.workflows.report.findings import Finding


@dataclass(frozen=True)
class Sweep:
    """A finished sweep. Those of the studies are small, so `ds` is in memory."""

    spec: pipeline.Spec
    store: str
    ds: xr.Dataset

    def replay(self, **where: Any) -> Any:
        return pipeline.replay(self.store, self.spec, **where)


#: By the name of the spec.
Sweeps = Mapping[str, Sweep]


class Drawing(NamedTuple):
    draw: Callable[[Sweeps], Figure]
    caption: str


@dataclass(frozen=True)
class Study:
    title: str
    #: The YAML files in this folder that it runs, each with its number of seeds in a quick run.
    specs: Mapping[str, int]
    figures: Mapping[str, Drawing]  #: by file name, without the suffix
    claims: Callable[[Sweeps], Iterable[Finding]] = lambda _: ()
