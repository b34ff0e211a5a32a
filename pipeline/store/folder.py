"""A store's files, on a local or shared disk or behind an fsspec URL."""

import contextlib
import errno
import os
import shutil
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import tenacity

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.paths import user_path

#: The store's own files, which are not Zarr arrays, lie under this prefix.
SIDE = "_sparsesweep"
SCRATCH = f"{SIDE}/scratch"
#: The seconds to wait before each new try, after an error that a network file system may get over.
PAUSES = (0, 0, 0.02, 0.1, 0.4, 1.5)
_TRANSIENT = (errno.ESTALE, errno.EIO)
#: Protocols on which an object appears whole or not at all.
_ATOMIC = {"s3", "s3a", "gs", "gcs", "abfs", "az", "memory"}
Location = str | os.PathLike[str]


class Footprint(NamedTuple):
    bytes: int
    files: int


def _patiently[T](action: Callable[[], T], transient: Callable[[OSError], bool] | None = None) -> T:
    """Do `action`, and again after a transient error. By default those are ESTALE and EIO."""

    def may_pass(error: BaseException) -> bool:
        return isinstance(error, OSError) and (
            error.errno in _TRANSIENT or bool(transient and transient(error))
        )

    try:
        return action()  # most calls end here, and setting up the retries costs as much as a read
    except OSError as error:
        if not may_pass(error):
            raise
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(may_pass),
        wait=tenacity.wait_chain(*map(tenacity.wait_fixed, PAUSES[1:])),
        stop=tenacity.stop_after_attempt(len(PAUSES)),
        reraise=True,
    )(action)


class Folder:
    """Files on a file system. A write is atomic, and never makes a missing folder."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._drafts = SCRATCH
        self._waited_in_vain = 0.0  # when a file last failed to come back

    def __str__(self) -> str:
        return self.root

    def read(self, key: str, *, expected: bool = False, tail: int | None = None) -> bytes | None:
        """A file's contents, or its last `tail` bytes; None if it does not exist.

        On NFS, a file that was just replaced may briefly seem absent, so an `expected` one is
        waited for. After one such wait in vain, as in a purge, the next are only tried again.
        """

        def attempt() -> bytes:
            with open(f"{self.root}/{key}", "rb", buffering=0) as file:  # noqa: PTH123
                if tail:
                    file.seek(max(0, file.seek(0, os.SEEK_END) - tail))
                return file.readall()

        pauses = PAUSES[: -1 if time.time() > self._waited_in_vain + 10 else 2] if expected else ()
        for pause in (0, *pauses):
            if pause:
                time.sleep(pause)
            try:
                return _patiently(attempt)
            except FileNotFoundError, NotADirectoryError:
                continue
        if any(pauses):
            self._waited_in_vain = time.time()
        return None

    def read_many(self, keys: list[str], tail: int | None = None) -> list[bytes | None]:
        """Files that are all expected."""
        return [self.read(key, expected=True, tail=tail) for key in keys]

    def write(self, key: str, *parts: Any, durable: bool = False) -> None:
        """Write the joined `parts`. A `durable` file is flushed to the disk before it appears."""
        self._publish(key, parts, durable, os.replace)

    def create(self, key: str, *parts: Any) -> bool:
        """Write a file only if it surely does not exist yet. Return whether it was written."""
        return bool(self._publish(key, parts, False, _link))

    def _publish(
        self, key: str, parts: Iterable[Any], durable: bool, move: Callable[[str, str], Any]
    ) -> Any:
        def attempt() -> Any:
            draft = f"{self.root}/{self._drafts}/{uuid.uuid4().hex}"
            try:
                with open(draft, "wb") as file:  # noqa: PTH123
                    file.writelines(parts)
                    if durable:
                        file.flush()
                        os.fsync(file.fileno())
                return move(draft, f"{self.root}/{key}")
            finally:
                with contextlib.suppress(OSError):
                    os.unlink(draft)  # noqa: PTH108

        try:
            return _patiently(attempt, lambda e: e.errno == errno.ENOENT and not self._fenced_out())
        except OSError as error:
            self._require_fence()
            raise type(error)(f"cannot write {self}/{key}: {error.strerror}") from None

    def write_many(self, files: dict[str, tuple[Any, ...]], *, durable: bool = False) -> None:
        for key, parts in files.items():
            self.write(key, *parts, durable=durable)

    def remove(self, keys: Iterable[str]) -> None:
        """Delete files, in order. Like a write, this fails once the run is fenced out."""
        self._require_fence()
        for path in (Path(self.root, key) for key in keys):
            # Moving a file needs the run's own folder, so no pause can come after the check.
            trash = Path(self.root, self._drafts, uuid.uuid4().hex)
            try:
                _patiently(lambda: path.rename(trash), lambda _: path.exists())  # noqa: B023
            except FileNotFoundError:
                self._require_fence()
            with contextlib.suppress(OSError):  # it goes with the run's folder
                trash.unlink()

    def fence_in(self, run: str) -> None:
        """Make writes, from here and from copies of this object, fail once `run` is fenced out.

        They start as drafts in a folder of the run's own, and the last step needs that folder.
        """
        self._drafts = f"{SCRATCH}/{run}"
        self.make_folders([self._drafts])

    def fence_out(self, runs: Iterable[str]) -> None:
        """End the writes of these runs, and clear away their drafts."""
        for run in runs:
            path = Path(self.root, SCRATCH, run)
            # A worker may add a draft while the folder is emptied. A rename shuts it out.
            with contextlib.suppress(OSError):  # it may need space on a full disk
                path = path.rename(path.with_name(uuid.uuid4().hex))
            shutil.rmtree(path, ignore_errors=True)

    def _fenced_out(self) -> bool:
        return not _patiently(Path(self.root, self._drafts).exists)

    def _require_fence(self) -> None:
        if self._fenced_out():
            raise FileNotFoundError(f"{self} was deleted, or taken over by another run") from None

    def discard(self, keys: Iterable[str]) -> None:
        """Delete files that anybody may delete, claim or no claim."""
        for key in keys:
            with contextlib.suppress(FileNotFoundError):
                _patiently(Path(self.root, key).unlink)

    def remove_folder(self, prefix: str) -> None:
        self.remove(f"{prefix}/{name}" for name in self.names(prefix))
        self.prune([prefix])

    def prune(self, prefixes: Iterable[str]) -> None:
        """Remove those of these folders that are empty."""
        for prefix in prefixes:
            with contextlib.suppress(OSError):
                Path(self.root, prefix).rmdir()

    def exists(self) -> bool:
        return _patiently(Path(self.root).exists)

    def names(self, prefix: str = "") -> list[str]:
        """What lies directly under `prefix`."""
        path = f"{self.root}/{prefix}"
        try:
            return _patiently(lambda: os.listdir(path), lambda _: os.path.isdir(path))  # noqa: PTH208, PTH112
        except FileNotFoundError, NotADirectoryError:
            return []

    def make_folders(self, prefixes: Iterable[str]) -> None:
        for prefix in prefixes:
            _make_folder(Path(self.root, prefix))

    def require_writable(self) -> None:
        """Refuse a place where no store can be written safely."""
        if _patiently(Path(self.root).is_file):
            raise InputError(f"{self} is a file, not a sparsesweep store; choose another store")

    def free(self) -> Footprint:
        """The space and the inodes left: huge where there is no limit, or it is not known."""
        path = Path(self.root)
        path = next(each for each in (path, *path.parents) if _patiently(each.exists))
        inodes = _patiently(lambda: os.statvfs(path)) if hasattr(os, "statvfs") else None
        files = inodes.f_favail if inodes and inodes.f_files else sys.maxsize
        return Footprint(_patiently(lambda: shutil.disk_usage(path)).free, files)


def _make_folder(path: Path) -> None:
    if not _patiently(path.is_dir):
        _make_folder(path.parent)
        with contextlib.suppress(FileExistsError):
            _patiently(path.mkdir)


def _link(draft: str, final: str) -> bool:
    try:
        os.link(draft, final)
    except OSError as error:
        # The last three come from file systems that have no links.
        if error.errno in (errno.EEXIST, errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            return False
        raise
    return True


class RemoteFolder(Folder):
    """Objects behind fsspec. Credentials come from fsspec's configuration or the environment."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._protocol = url.partition("://")[0].lower()
        self._opened: tuple[Any, str] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # Only the URL travels: each worker uses its own credentials.
        return RemoteFolder, (self.root,)

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[tuple[Any, str]]:
        """The file system, and the store's path in it. Any fault of the service is an `OSError`."""
        from fsspec.core import url_to_fs

        try:
            try:
                # A cached listing would miss what other processes write.
                self._opened = self._opened or url_to_fs(self.root, use_listings_cache=False)
            except (ImportError, ValueError) as error:
                raise InputError(f"cannot open {self}: {error}") from None
            yield self._opened
        except InputError:
            raise
        except Exception as error:
            kind = FileNotFoundError if isinstance(error, FileNotFoundError) else OSError
            raise kind(f"{self}: {error}") from None

    def read(self, key: str, *, expected: bool = False, tail: int | None = None) -> bytes | None:
        with contextlib.suppress(FileNotFoundError), self._reaching() as (fs, path):
            return bytes(fs.cat_file(f"{path}/{key}"))[-(tail or 0) :]
        return None

    def read_many(self, keys: list[str], tail: int | None = None) -> list[bytes | None]:
        with self._reaching() as (fs, path):
            paths = [f"{path}/{key}" for key in keys]
            found = fs.cat_ranges(paths, tail and -tail, None, on_error="return") if keys else []
        # Asking alone tells a missing object from an empty one, and from a fault of the service.
        return [
            self.read(key, tail=tail) if isinstance(result, Exception) else bytes(result)
            for key, result in zip(keys, found, strict=True)
        ]

    def write(self, key: str, *parts: Any, durable: bool = False) -> None:
        self.write_many({key: parts})

    def create(self, key: str, *parts: Any) -> bool:
        if self._protocol not in ("s3", "s3a", "memory"):  # others may ignore the mode
            return False
        # Services differ in the error that the loser of a race gets. The caller writes another
        # way then, and meets any real fault there.
        with contextlib.suppress(OSError), self._reaching() as (fs, path):
            fs.pipe_file(f"{path}/{key}", b"".join(parts), mode="create")
            return True
        return False

    def write_many(self, files: dict[str, tuple[Any, ...]], *, durable: bool = False) -> None:
        with self._reaching() as (fs, path):
            if files:
                fs.pipe({f"{path}/{key}": b"".join(parts) for key, parts in files.items()})

    def remove(self, keys: Iterable[str]) -> None:
        self.discard(keys)

    def fence_in(self, run: str) -> None:
        """Objects have no drafts, so a process can only look for its claim before it writes."""

    def fence_out(self, runs: Iterable[str]) -> None:
        pass

    def discard(self, keys: Iterable[str]) -> None:
        for key in keys:
            with contextlib.suppress(FileNotFoundError), self._reaching() as (fs, path):
                fs.rm_file(f"{path}/{key}")

    def prune(self, prefixes: Iterable[str]) -> None:
        pass

    def exists(self) -> bool:
        return bool(self.names())

    def names(self, prefix: str = "") -> list[str]:
        with contextlib.suppress(FileNotFoundError), self._reaching() as (fs, path):
            path = f"{path}/{prefix}".rstrip("/")
            found = (name.rstrip("/") for name in fs.ls(path, detail=False))
            return [name.rpartition("/")[2] for name in found if name != path]
        return []

    def make_folders(self, prefixes: Iterable[str]) -> None:
        """Object stores have no folders. Making one could create a bucket that was mistyped."""

    def require_writable(self) -> None:
        if self._protocol not in _ATOMIC:
            raise InputError(
                f"cannot write a store through {self._protocol}://, where a file may be left "
                f"half written; use a path, or one of {', '.join(sorted(_ATOMIC - {'memory'}))}"
            )
        with self._reaching() as (fs, path):
            if fs.isfile(path):
                raise InputError(f"{self} is a file, not a sparsesweep store; choose another store")

    def free(self) -> Footprint:
        return Footprint(sys.maxsize, sys.maxsize)


def open_folder(store: Location) -> Folder:
    """The folder at a path or URL. Nothing is created."""
    text = os.fspath(store).removeprefix("file://").removeprefix("local://")
    if "://" not in text:
        return Folder(str(user_path(text).absolute()))
    # Such a URL would be repeated in messages, tracebacks and the scheduler's logs.
    if urlsplit(text).query or ":" in text.partition("://")[2].rpartition("@")[0]:
        raise InputError("the store's URL holds credentials; give them in the environment instead")
    if "::" in text.partition("://")[0]:
        raise InputError("a chained URL could serve stale copies of chunks; give the store's own")
    return RemoteFolder(text.rstrip("/"))
