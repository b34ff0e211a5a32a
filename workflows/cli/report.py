"""``sparsesweep report``: one HTML page about a store."""

from pathlib import Path, PurePosixPath
from typing import Annotated

from sparsesweep.common.errors import InputError
from sparsesweep.workflows.cli.options import Cluster, ClusterFile, Store, path_option
from sparsesweep.workflows.cli.reading import (
    SuccessTol,
    selected,
)


def report(
    store: Store,
    out: Annotated[
        Path, path_option("--out", "-o", metavar="FILE.html", help="The page to write.")
    ] = Path("report.html"),
    success_tol: SuccessTol = 0.01,
    cluster: Cluster = None,
    cluster_file: ClusterFile = None,
) -> None:
    """Write one HTML file that works offline: curves, completeness, failures and the spec."""
    from urllib.parse import urlsplit

    from sparsesweep.workflows.report.content import Section, main_pictures, overview, record
    from sparsesweep.workflows.report.page import write_page

    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out}: a report's name must end in .html")
    # Reports get passed around, and the rest of a URL may hold credentials.
    name = PurePosixPath(urlsplit(store).path).name or "sweep"
    with selected(store, None, success_tol, cluster, cluster_file) as ds:
        section = Section("More figures", main_pictures(ds), [record(name, store, ds)])
        summary = overview(ds)
    write_page(out, name, [section], summary=summary)
    print(out)
