"""``sparsesweep status``."""

from typing import Annotated

import typer

from sparsesweep.workflows.cli.options import Store
from sparsesweep.workflows.output import Format, print_table

_FAILURES_SHOWN = 20


def status(
    store: Store,
    format: Annotated[Format, typer.Option(case_sensitive=False)] = Format("table"),  # noqa: B008
) -> None:
    """Count a store's trials by state, and list failures. It works during a run."""
    import pandas as pd

    from sparsesweep.pipeline.io.messages import printable
    from sparsesweep.pipeline.store.survey import read_failures, survey

    found = survey(store)
    table = pd.DataFrame.from_dict(found.counts, orient="index")[
        ["done", "skipped", "failed", "pending"]
    ]
    totals = table.sum()
    print_table(table.assign(trials=table.sum(axis=1)).rename_axis("solver").reset_index(), format)
    if format != "table":
        return
    share = (totals.done + totals.skipped) / totals.sum()
    state = "complete" if share == 1 else f"incomplete: {int(share * 1000) / 10}% finished"
    print(f"\n{state}", *(printable(f"running: {who}") for who in found.holders), sep="\n")
    failures = read_failures(store) if totals.failed else []
    for failure in failures[:_FAILURES_SHOWN]:
        where = "".join(f" {name}={value:.12g}" for name, value in failure.where.items())
        seeds = ",".join(map(str, failure.seeds[:5])) + ",…" * (len(failure.seeds) > 5)
        print(printable(f"failed: {failure.solver}{where} seed={seeds}: {failure.error}"))
    if len(failures) > _FAILURES_SHOWN:
        print(f"and {len(failures) - _FAILURES_SHOWN:,} more; read_failures() gives them all")
