"""The plug-ins of a store. A store only names them: they are loaded from a spec the user gives."""

from collections.abc import Iterable

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.plugins.loading import Plugin
from sparsesweep.pipeline.spec.spec import Spec
from sparsesweep.pipeline.store.extension import require_comparable
from sparsesweep.pipeline.store.folder import Folder
from sparsesweep.pipeline.store.manifest import Manifest


def plugins_for(
    folder: Folder, manifest: Manifest, spec: Spec | None, labels: Iterable[str]
) -> dict[str, Plugin]:
    """What it takes to compute the solvers `labels` again, exactly as they were."""
    grid, plugins = manifest.grid, spec.plugins if spec else {}
    require_comparable(manifest, spec.grid if spec else grid, folder)
    sources = {f"the solver {label!r}": grid.methods[label].source for label in labels}
    sources["the design"] = None if grid.family.shape else grid.family.source
    for what, source in sources.items():
        if source is None or source.sha256 in plugins:
            continue
        if spec:
            raise InputError(
                f"this spec lacks {what}, as it was run; give the spec and code that made it, "
                "or replay the other solvers (--where solver=NAME)"
            )
        raise InputError(
            f"{what} is a plug-in, and code that a store names is never run; "
            "give the spec that defines it (--spec)"
        )
    return plugins
