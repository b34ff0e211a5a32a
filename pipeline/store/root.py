"""The store's root file, which holds its manifest. Writing it is what changes a store."""

import hashlib
import json
from typing import Any

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.model.grid import Grid
from sparsesweep.pipeline.spec.export import spec_text
from sparsesweep.pipeline.store.chunks import DamageError, checksum, unseal
from sparsesweep.pipeline.store.folder import SIDE, Folder
from sparsesweep.pipeline.store.journal import JOURNAL
from sparsesweep.pipeline.store.manifest import Manifest, named_index
from sparsesweep.pipeline.store.metadata import array_files, group, json_bytes
from sparsesweep.pipeline.store.migration import read_format_1

FORMAT_VERSION = 2
ROOT = "zarr.json"
#: A copy of the root, written as a commit starts. It differs if the commit was cut short.
SPARE_ROOT = f"{SIDE}/root.json"


def parse_root(folder: Folder, root: bytes, key: str = ROOT) -> Manifest:
    try:
        attrs = json.loads(root)["attributes"]
        version, text, digest = attrs["format_version"], attrs["manifest"], attrs["manifest_sha256"]
    except KeyError, TypeError, ValueError:
        remedy = "; `sparsesweep verify --repair` restores it" * bool(folder.read(SPARE_ROOT))
        raise DamageError(
            f"{folder} is not a sparsesweep store, or its {key} is damaged{remedy * (key == ROOT)}"
        ) from None
    if version not in (1, FORMAT_VERSION):
        raise InputError(f"{folder} has store format {version}; upgrade sparsesweep to open it")
    if hashlib.sha256(text.encode()).hexdigest() != digest:
        remedy = "; `sparsesweep verify --repair` restores it" * (key == ROOT)
        raise DamageError(f"{folder}/{key} is damaged{remedy}")
    return read_format_1(text) if version == 1 else Manifest.model_validate_json(text)


def _find_root(folder: Folder) -> bytes | None:
    if (root := folder.read(ROOT)) is None and "status" in folder.names():
        return folder.read(ROOT, expected=True)
    return root


def read_root(folder: Folder) -> bytes:
    """The root of a store that must exist."""
    if (root := _find_root(folder)) is not None:
        return root
    if _has_results(folder):
        if folder.read(SPARE_ROOT):
            raise DamageError(
                f"{folder} has lost its {ROOT}; `sparsesweep verify --repair` restores it"
            )
        raise _lost_roots(folder)
    raise InputError(f"there is no sparsesweep store at {folder}")


def read_manifest(folder: Folder) -> Manifest:
    return parse_root(folder, read_root(folder))


def find_manifest(folder: Folder) -> Manifest | None:
    """The manifest, from the spare root if need be; None if a store may be made here."""
    root = _find_root(folder)
    if root is None and not _has_results(folder):
        # A run that was killed while it made the store leaves SIDE, and no results.
        if (names := folder.names()) and SIDE not in names:
            raise InputError(
                f"{folder} holds something else ({min(names)!r}); choose another store"
            )
        return None
    try:
        return parse_root(folder, root or read_root(folder))
    except DamageError:
        if SIDE not in folder.names():
            raise
    try:
        return parse_root(folder, folder.read(SPARE_ROOT, expected=True) or b"", SPARE_ROOT)
    except DamageError:
        raise _lost_roots(folder) from None


def _has_results(folder: Folder) -> bool:
    chunks = any(named_index(name, 1) for name in folder.names("status"))
    return bool(folder.names(JOURNAL) or (chunks and {SIDE, "solver"} & {*folder.names()}))


def _lost_roots(folder: Folder) -> DamageError:
    return DamageError(
        f"{folder} has lost both {ROOT} and {SPARE_ROOT}, which say what its results mean; "
        "restore either from a backup, or delete the folder and run the spec again"
    )


def provenance(manifest: Manifest, grid: Grid) -> dict[str, Any]:
    """The attributes that say what was run, for the part `grid` of a store."""
    family, hashes = grid.family, dict[str, str]()
    for role, label, part in grid.components():
        alone = len(family.parts.get(role, ())) == 1
        hashes |= {role if alone else f"{role} {label}": part.sha256} if part.sha256 else {}
    hashes |= {"matrix": family.matrix.sha256} if family.matrix else {}
    kinds = {
        role: ", ".join(dict.fromkeys(part.name or "plugin" for part in parts.values()))
        for role, parts in family.parts.items()
        if role in ("design", "signal")
    }
    runnable = {
        "solvers": {
            k: v for k, v in grid.solvers.items() if f"solver {k}" not in manifest.superseded
        },
        "variables": {
            k: v for k, v in grid.variables.items() if f"metric {k}" not in manifest.superseded
        },
    }
    return {
        "format_version": manifest.chunk_format,
        **kinds,
        "root_seed": family.root_seed,
        "spec": spec_text(grid.model_copy(update=runnable)),
        "versions": json.dumps(manifest.versions),
        "hashes": json.dumps(hashes, sort_keys=True),
    }


def commit(folder: Folder, manifest: Manifest) -> None:
    """Make `manifest` the store's. The root is written last: until then the old one holds."""
    text = manifest.model_dump_json()
    attrs = provenance(manifest, manifest.grid) | {
        "format_version": FORMAT_VERSION,
        "manifest": text,
        "manifest_sha256": hashlib.sha256(text.encode()).hexdigest(),
    }
    if manifest.chunk_format == 1:  # the arrays are as they were, until they have been moved
        arrays, files = _described_arrays(folder), dict[str, bytes]()
    else:
        arrays, files = array_files(manifest)
        sums = {key: checksum(data[:-4]).hex() for key, data in files.items() if "/c." in key}
        attrs["coordinate_checksums"] = json.dumps(sums)
    root = json_bytes(group(attrs, arrays))
    folder.make_folders({JOURNAL, *arrays})
    folder.write(SPARE_ROOT, root, durable=True)
    folder.write_many({key: (data,) for key, data in files.items() if folder.read(key) != data})
    folder.write(ROOT, root, durable=True)
    for name in {*folder.names()} - {SIDE, ROOT, *arrays}:
        # The coordinate of an option that no solver sweeps any more. Other files are not ours.
        if b'"dimension_names": ["solver"]' in (folder.read(f"{name}/{ROOT}") or b""):
            folder.remove_folder(name)


def _described_arrays(folder: Folder) -> dict[str, Any]:
    for key in (ROOT, SPARE_ROOT):
        try:
            return dict(
                json.loads(folder.read(key, expected=True) or b"")["consolidated_metadata"][
                    "metadata"
                ]
            )
        except KeyError, TypeError, ValueError:
            continue
    return {}


def metadata_faults(folder: Folder, manifest: Manifest) -> list[str]:
    """What is wrong with the files that are not results. Each fault names a file."""
    root, spare = folder.read_many([ROOT, SPARE_ROOT])
    if root is None or root != spare:
        return [f"{ROOT} and its copy, {SPARE_ROOT}, differ, or one is missing"]
    arrays, faults = _described_arrays(folder), []
    sums = json.loads(json.loads(root)["attributes"].get("coordinate_checksums", "{}"))
    keys = [f"{name}/{ROOT}" for name in arrays]
    for key, data, array in zip(keys, folder.read_many(keys), arrays.values(), strict=True):
        try:
            if json.loads(data or b"") != array:
                faults.append(f"{key} does not match {ROOT}")
        except ValueError:
            faults.append(f"{key} is missing, truncated or corrupt")
    keys = [*sums] or [f"{name}/c.0" for name in arrays if name not in manifest.grid.variables]
    for key, data in zip(keys, folder.read_many(keys), strict=True):
        try:
            if (found := checksum(unseal(data, key)).hex()) != sums.get(key, found):
                faults.append(f"{key} belongs to another store or history")
        except DamageError as error:
            faults.append(str(error))
    return faults
