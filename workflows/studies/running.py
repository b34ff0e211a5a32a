"""Running studies into a folder: their specs, stores and figures, and one report."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from sparsesweep.common.errors import InputError, unknown
from sparsesweep.pipeline import load_spec, run
from sparsesweep.pipeline.analysis.plots.style import paper_style, save
from sparsesweep.pipeline.execution.local import default_workers
from sparsesweep.pipeline.execution.runner import child_processes
from sparsesweep.pipeline.io.messages import say
from sparsesweep.pipeline.model.status import Status
from sparsesweep.workflows.report.content import Picture, Section, record
from sparsesweep.workflows.report.findings import Finding
from sparsesweep.workflows.report.page import write_page
from sparsesweep.workflows.studies.study import Study, Sweep, Sweeps
from sparsesweep.workflows.studies.table import DEFAULT, LONGEST, STUDIES
from sparsesweep.workflows.studies.verdicts import RULES

Result = tuple[Section, list[Finding]]
#: More would only wait for each other's kernels.
_MOST_PROCESSES = 4
_SEEDS = re.compile(r"^seeds: \d+$", re.MULTILINE)
_SOURCES = (
    "The claims are from the first author's overview of Somani, Gupta, Jain and Netrapalli, "
    "“Support Recovery for Orthogonal Matching Pursuit: Upper and Lower bounds” (NeurIPS 2018), "
    "from the fastcan package's comparison with OLS and OMP, and from Hastie, Tibshirani and "
    "Tibshirani (2020). The slow design follows an idea of Zhang, Wainwright and Jordan (2017). "
)
_QUICK = " This was a quick run, with few seeds, so more claims are left inconclusive."


def run_studies(names: Sequence[str], out: Path, *, quick: bool = False) -> Iterator[Path]:
    """Run the studies named, or all but the demo, and yield each figure and then the report."""
    for name in names:
        if name.lower() not in STUDIES:
            raise InputError(unknown("study", name, STUDIES))
    names = list(dict.fromkeys(map(str.lower, names or DEFAULT)))
    for name in names:
        for spec, seeds in STUDIES[name].specs.items():
            _copy_spec(spec, out, seeds if quick else None)
    # A quick run is mostly compiling and drawing, which keep only one core of a process busy.
    processes = min(default_workers(), len(names), _MOST_PROCESSES) if quick else 1
    if processes > 1:
        results = _side_by_side(names, out, processes)
    else:
        results = (_carry_out(name, out) for name in names)
    sections, findings = [], []
    for name, (section, found) in zip(names, results, strict=True):
        sections.append(section)
        findings += [(section.title, finding) for finding in found]
        yield from (out / f"{figure}.png" for figure in STUDIES[name].figures)
    page = out / "report.html"
    write_page(page, "Reproduced results", sections, findings, _SOURCES + RULES + _QUICK * quick)
    yield page


def _side_by_side(names: list[str], out: Path, processes: int) -> Iterator[Result]:
    """The studies' results in order, each from a child process."""
    from loky import BrokenProcessPool

    pool = child_processes(processes)
    try:
        futures = {
            name: pool.submit(_carry_out, name, out, workers=1, progress=False)
            for name in sorted(names, key=[*LONGEST, *names].index)
        }
        yield from (futures[name].result() for name in names)
    except BrokenProcessPool:
        raise OSError("a study's process was killed; the same command goes on from there") from None
    finally:
        pool.shutdown(kill_workers=True)  # a store keeps what was finished, even so


def _carry_out(name: str, out: Path, **how: Any) -> Result:
    """Run a study's sweeps, draw its figures and judge its claims. `how` is passed to `run`."""
    study = STUDIES[name]
    sweeps = {spec: _run(spec, out, how) for spec in study.specs}
    records = [record(spec, sweep.store, sweep.ds) for spec, sweep in sweeps.items()]
    return Section(study.title, _draw(study, sweeps, out), records), list(study.claims(sweeps))


def _copy_spec(name: str, out: Path, seeds: int | None) -> None:
    text = Path(__file__).with_name(f"{name}.yaml").read_text(encoding="utf-8")
    copy = out / f"{name}.yaml"
    if copy.exists() and _SEEDS.sub("", copy.read_text("utf-8", "replace")) != _SEEDS.sub("", text):
        raise InputError(
            f"{copy} is not the shipped spec: it was edited, or is from another version. It would "
            "be lost, so move it, or change --out"
        )
    out.mkdir(parents=True, exist_ok=True)
    copy.write_text(_SEEDS.sub(f"seeds: {seeds}", text) if seeds else text, encoding="utf-8")


def _run(name: str, out: Path, how: dict[str, Any]) -> Sweep:
    say(f"{out / name}.yaml")
    spec, store = load_spec(out / f"{name}.yaml"), str(out / f"{name}.zarr")
    ds = run(spec, store, **how).load()
    if ds.status.isin([Status.FAILED, Status.PENDING]).any():
        raise InputError(
            f"{store} has failed trials, so no verdict can rest on it; run again to retry them"
        )
    return Sweep(spec, store, ds)


def _draw(study: Study, sweeps: Sweeps, out: Path) -> list[Picture]:
    pictures = []
    for name, (draw, caption) in study.figures.items():
        with paper_style():
            figure = draw(sweeps)
        pictures.append(Picture.of(figure, caption))
        (out / f"{name}.png").write_bytes(pictures[-1].png)
        figure.set_layout_engine(None)  # it is laid out now, which takes as long as drawing
        save(figure, out / f"{name}.pdf")
    return pictures
