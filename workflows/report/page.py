"""Writing the page."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from sparsesweep.workflows.report.content import Section
from sparsesweep.workflows.report.findings import Finding


def write_page(
    out: Path,
    title: str,
    sections: Sequence[Section],
    findings: Sequence[tuple[str, Finding]] = (),
    note: str = "",
    summary: Sequence[str] = (),
) -> None:
    """Write one HTML file that loads nothing else. Each finding comes with its section's title.

    It opens with the first picture, the sentences of `summary`, and a count of the verdicts.
    """
    # Labels, errors and specs are users' text, so everything is escaped.
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("page.html.jinja")
    html = page.render(
        title=title,
        main=next((picture for section in sections for picture in section.pictures), None),
        summary=summary,
        verdicts=Counter(finding.verdict for _, finding in findings).most_common(),
        sections=sections,
        findings=findings,
        note=note,
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(html, encoding="utf-8")
