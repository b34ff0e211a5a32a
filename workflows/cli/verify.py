"""``sparsesweep verify``."""

from typing import Annotated

import typer

from sparsesweep.workflows.cli.options import Cluster, ClusterFile, SpecOfStore, Store, Workers
from sparsesweep.workflows.cli.run import where_to_run


def verify(
    store: Store,
    repair: Annotated[bool, typer.Option("--repair", help="Recompute what is damaged.")] = False,
    spec: SpecOfStore = None,
    cluster: Cluster = None,
    cluster_file: ClusterFile = None,
    workers: Workers = None,
) -> None:
    """Find missing, corrupt and foreign chunks. The exit status is 1 if any remain."""
    from sparsesweep import pipeline
    from sparsesweep.pipeline.io.messages import printable

    if repair:
        damage, tally = pipeline.repair(store, spec, where_to_run(cluster, cluster_file, workers))
    else:
        damage = pipeline.verify(store)
    for fault in damage.faults:
        print(printable(fault))
    if damage.unwritten:
        print(f"{damage.unwritten:,} trials are not stored whole: lost, or not computed yet")
    if not damage:
        print(f"ok: all {damage.checked:,} chunks of every variable are sound")
    elif repair and not tally.failed:
        if lacking := ", ".join(pipeline.survey(store).lacking):
            print(printable(f"some trials still lack {lacking}: give a --spec that defines it"))
            raise typer.Exit(1)
        print("repaired")
    else:
        state = "damaged" if damage.faults else "incomplete, but what is stored is sound"
        print("some trials failed again" if repair else f"{state}: --repair computes these")
        raise typer.Exit(1)
