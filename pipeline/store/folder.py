"""A store's files, on a local or shared disk or behind an fsspec URL."""

import contextlib
import errno
import os
import shutil
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from sparsesweep.common.errors import InputError

#: The store's own files, which are not Zarr arrays, lie under this prefix.
SIDE = "_sparsesweep"
SCRATCH = f"{SIDE}/scratch"
Location = str | os.PathLike[str]


class Folder:
    """Files on a file system. A write is atomic, and never makes a missing folder."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._drafts = SCRATCH

    def __str__(self) -> str:
        return self.root

    def read(self, key: str) -> bytes | None:
        """A file's contents, or None if it does not exist."""
        try:
            with open(f"{self.root}/{key}", "rb", buffering=0) as file:  # noqa: PTH123
                return file.readall()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def read_many(self, keys: list[str]) -> list[bytes | None]:
        return [self.read(key) for key in keys]

    def write(self, key: str, *parts: Any, replace: bool = True, durable: bool = False) -> None:
        """Write the joined `parts`. Unless `replace`, a file that exists is left as it is.

        A `durable` file is flushed to the disk first, since nothing could recompute it.
        """
        draft, final = f"{self.root}/{self._drafts}/{uuid.uuid4().hex}", f"{self.root}/{key}"
        try:
            with open(draft, "wb") as file:  # noqa: PTH123
                file.writelines(parts)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            if replace:
                os.replace(draft, final)  # noqa: PTH105
                return
            _link(draft, final)
        except BaseException as error:
            Path(draft).unlink(missing_ok=True)
            if isinstance(error, OSError):
                raise self._unwritten(key, error) from None
            raise
        Path(draft).unlink(missing_ok=True)

    def _unwritten(self, key: str, error: OSError) -> OSError:
        if isinstance(error, FileNotFoundError) and not Path(self.root, self._drafts).exists():
            return FileNotFoundError(f"{self} was deleted, or taken over by another run")
        return type(error)(f"cannot write {self}/{key}: {error.strerror}")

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
            with contextlib.suppress(FileNotFoundError):
                if not path.is_dir():
                    path.unlink()
                    continue
                # A worker may add a draft while the folder is emptied. A rename shuts it out.
                with contextlib.suppress(OSError):  # it may need space on a full disk
                    path = path.rename(path.with_name(uuid.uuid4().hex))
                shutil.rmtree(path, ignore_errors=True)

    def write_many(self, files: dict[str, tuple[Any, ...]]) -> None:
        for key, parts in files.items():
            self.write(key, *parts)

    def names(self, prefix: str = "") -> list[str]:
        """What lies directly under `prefix`."""
        try:
            return os.listdir(f"{self.root}/{prefix}")  # noqa: PTH208
        except FileNotFoundError:
            return []

    def remove(self, keys: Iterable[str]) -> None:
        for key in keys:
            Path(self.root, key).unlink(missing_ok=True)

    def make_folders(self, prefixes: Iterable[str]) -> None:
        for prefix in prefixes:
            Path(self.root, prefix).mkdir(parents=True, exist_ok=True)

    def is_file(self) -> bool:
        return Path(self.root).is_file()

    def free_bytes(self) -> int | None:
        """The space left, where that can be known."""
        path = Path(self.root)
        return shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free


def _link(draft: str, final: str) -> None:
    try:
        os.link(draft, final)
    except (FileExistsError, FileNotFoundError):
        if not Path(final).exists():
            raise
    except OSError as error:
        # Some file systems have no links. Only workers of one run can race here.
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise
        if not Path(final).exists():
            Path(draft).replace(final)


class RemoteFolder(Folder):
    """Objects behind fsspec. Credentials come from fsspec's configuration or the environment."""

    def __init__(self, url: str) -> None:
        from fsspec.core import url_to_fs

        super().__init__(url)
        try:
            # A cached listing would miss what other processes write.
            self._fs, self._path = url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise InputError(f"cannot open {url}: {error}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        # Only the URL travels: each worker uses its own credentials.
        return RemoteFolder, (self.root,)

    @contextlib.contextmanager
    def _reaching(self) -> Any:
        """Report a fault of the service, whichever library raised it, as an `OSError`."""
        try:
            yield
        except Exception as error:
            kind = FileNotFoundError if isinstance(error, FileNotFoundError) else OSError
            raise kind(f"{self}: {error}") from None

    def read(self, key: str) -> bytes | None:
        with contextlib.suppress(FileNotFoundError), self._reaching():
            return bytes(self._fs.cat_file(f"{self._path}/{key}"))
        return None

    def read_many(self, keys: list[str]) -> list[bytes | None]:
        if len(keys) < 2 or not self._fs.async_impl:
            return super().read_many(keys)
        with self._reaching():
            paths = [f"{self._path}/{key}" for key in keys]
            found = self._fs.cat_ranges(paths, None, None, on_error="return")
            for result in found:
                if isinstance(result, Exception) and not isinstance(result, FileNotFoundError):
                    raise result
        return [None if isinstance(result, Exception) else result for result in found]

    def write(self, key: str, *parts: Any, replace: bool = True, durable: bool = False) -> None:
        mode = "overwrite" if replace else "create"
        try:
            with self._reaching():
                self._fs.pipe_file(f"{self._path}/{key}", b"".join(parts), mode=mode)
        except OSError:
            # Services differ in the error that the loser of a race to create gets.
            if replace or self.read(key) is None:
                raise

    def fence_in(self, run: str) -> None:
        """Objects have no drafts, so a worker can only look for its claim before it writes."""

    def fence_out(self, runs: Iterable[str]) -> None:
        pass

    def write_many(self, files: dict[str, tuple[Any, ...]]) -> None:
        with self._reaching():
            self._fs.pipe({f"{self._path}/{key}": b"".join(parts) for key, parts in files.items()})

    def names(self, prefix: str = "") -> list[str]:
        path = f"{self._path}/{prefix}".rstrip("/")
        with contextlib.suppress(FileNotFoundError), self._reaching():
            found = (name.rstrip("/") for name in self._fs.ls(path, detail=False))
            return [name.rpartition("/")[2] for name in found if name != path]
        return []

    def remove(self, keys: Iterable[str]) -> None:
        for key in keys:
            with contextlib.suppress(FileNotFoundError), self._reaching():
                self._fs.rm_file(f"{self._path}/{key}")

    def make_folders(self, prefixes: Iterable[str]) -> None:
        # Object stores have no folders, and this would create a bucket whose name was mistyped.
        if self._fs.async_impl:
            return
        with self._reaching():
            for prefix in prefixes:
                self._fs.makedirs(f"{self._path}/{prefix}", exist_ok=True)

    def is_file(self) -> bool:
        with self._reaching():
            return bool(self._fs.isfile(self._path))

    def free_bytes(self) -> int | None:
        return None


def open_folder(store: Location) -> Folder:
    """The folder at a path or URL. Nothing is created."""
    text = os.fspath(store).removeprefix("file://")
    if "://" not in text:
        return Folder(str(Path(text).expanduser().absolute()))
    # Such a URL would be repeated in messages, tracebacks and the scheduler's logs.
    if urlsplit(text).query or ":" in text.partition("://")[2].rpartition("@")[0]:
        raise InputError("the store's URL holds credentials; give them in the environment instead")
    if "::" in text.partition("://")[0]:
        raise InputError("a chained URL could serve stale copies of chunks; give the store's own")
    return RemoteFolder(text.rstrip("/"))
