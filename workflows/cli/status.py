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
    share = (totals.done + totals.skipped) / totals.sum() if totals.sum() else 1
    state = "complete" if share == 1 else f"incomplete: {int(share * 1000) / 10}% finished"
    lines = [
        "incomplete: a metric is still to be computed" if share == 1 and found.lacking else state
    ]
    lines += [f"running: {who}" for who in found.holders]
    lines += [
        f"lacking: {name}, in {count:,} finished trials" for name, count in found.lacking.items()
    ]
    if found.faults:
        more = f" (and {len(found.faults) - 1:,} more)" * (len(found.faults) > 1)
        lines += [
            f"damaged: {found.faults[0]}{more}; `run` or `verify --repair` computes what is lost"
        ]
    print("", *map(printable, lines), sep="\n")
    failures = read_failures(store) if totals.failed else []
    for failure in failures[:_FAILURES_SHOWN]:
        where = "".join(
            f" {name}={value}" if isinstance(value, str) else f" {name}={value:.12g}"
            for name, value in failure.where.items()
        )
        seeds = ",".join(map(str, failure.seeds[:5])) + ",…" * (len(failure.seeds) > 5)
        print(printable(f"failed: {failure.solver}{where} seed={seeds}: {failure.error}"))
    if len(failures) > _FAILURES_SHOWN:
        print(f"and {len(failures) - _FAILURES_SHOWN:,} more; read_failures() gives them all")
