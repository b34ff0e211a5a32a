"""Running studies into a folder: their specs, stores and figures, and one report."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from sparsesweep.common.errors import InputError, unknown
from sparsesweep.pipeline import load_spec, run
from sparsesweep.pipeline.analysis.plots.style import paper_style, save
from sparsesweep.pipeline.io.messages import say
from sparsesweep.pipeline.model.status import Status
from sparsesweep.workflows.report.content import Picture, Section, record
from sparsesweep.workflows.report.page import write_page
from sparsesweep.workflows.studies.study import Study, Sweep, Sweeps
from sparsesweep.workflows.studies.table import DEFAULT, STUDIES
from sparsesweep.workflows.studies.verdicts import RULES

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
    studies = [STUDIES[name] for name in dict.fromkeys(map(str.lower, names or DEFAULT))]
    for study in studies:
        for spec, seeds in study.specs.items():
            _copy_spec(spec, out, seeds if quick else None)
    sections, findings = [], []
    for study in studies:
        sweeps = {spec: _run(spec, out) for spec in study.specs}
        records = [record(spec, sweep.store, sweep.ds) for spec, sweep in sweeps.items()]
        sections.append(Section(study.title, _draw(study, sweeps, out), records))
        findings += [(study.title, finding) for finding in study.claims(sweeps)]
        yield from (out / f"{name}.png" for name in study.figures)
    page = out / "report.html"
    write_page(page, "Reproduced results", sections, findings, _SOURCES + RULES + _QUICK * quick)
    yield page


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


def _run(name: str, out: Path) -> Sweep:
    say(f"{out / name}.yaml")
    spec, store = load_spec(out / f"{name}.yaml"), str(out / f"{name}.zarr")
    ds = run(spec, store).load()
    if ds.status.isin([Status.FAILED, Status.PENDING]).any():
        raise InputError(
            f"{store} has failed trials, so no verdict can rest on it; run again to retry them"
        )
    return Sweep(spec, store, ds)


@paper_style()
def _draw(study: Study, sweeps: Sweeps, out: Path) -> list[Picture]:
    pictures = []
    for name, (draw, caption) in study.figures.items():
        figure = draw(sweeps)
        pictures.append(Picture.of(figure, caption))
        (out / f"{name}.png").write_bytes(pictures[-1].png)
        figure.set_layout_engine("none")  # it is laid out now, which takes as long as drawing
        save(figure, out / f"{name}.pdf")
    return pictures
