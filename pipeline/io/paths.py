"""The one way to take a path from the command line, a spec or a call."""

import os
from pathlib import Path


def user_path(given: str | os.PathLike[str], folder: Path | None = None) -> Path:
    """The path that the user meant: `~` is the home folder, and `./~` a folder named `~`.

    Pass the text as typed, since `Path` drops a leading `./`. A relative path starts at `folder`.
    The result never starts with `~`, so taking it a second time changes nothing.
    """
    path = Path(folder or "", os.path.expanduser(given))  # noqa: PTH111
    return path.absolute() if str(path).startswith("~") else path
