"""``sparsesweep replay``."""

from pathlib import Path
from typing import Annotated

import typer

from sparsesweep.workflows.cli.options import SpecOfStore, Store, path_option


def replay(
    store: Store,
    out: Annotated[
        Path, path_option("--out", help="Gets A, y, x and estimates.", metavar="FILE.npz")
    ] = Path("trial.npz"),
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="The seed, and each swept parameter."),
    ] = None,
    spec: SpecOfStore = None,
    history: Annotated[
        bool, typer.Option("--history", help="Also save the loss after each iteration.")
    ] = False,
) -> None:
    """Rebuild the dense problem of one trial, with the solvers' estimates."""
    import numpy as np

    from sparsesweep.common.errors import InputError
    from sparsesweep.pipeline.analysis.selection import parse_where
    from sparsesweep.pipeline.execution import replay as replaying
    from sparsesweep.pipeline.io.messages import say

    if out.suffix.lower() != ".npz":
        raise InputError(f"--out must end in .npz, not {out.name!r}")
    arrays = replaying.replay(store, spec, history, **parse_where(where or []))
    if not isinstance(arrays["A"], np.ndarray):
        say(f"A is left out, since it is too large to form: {arrays.pop('A').shape}")
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)
    say(f"{out}: " + ", ".join(f"{name} {array.shape}" for name, array in arrays.items()))
