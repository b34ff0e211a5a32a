"""The error for a user's mistake, and the wording shared by its messages."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The user's input is at fault. The message names the cause in a line or two."""


def unknown(kind: str, name: object, valid: Iterable[str]) -> str:
    """Say that `name` is not a known `kind`, and offer the nearest valid name."""
    names = sorted(valid)
    nearest = get_close_matches(str(name).lower(), names, n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(names)}"
    return f"unknown {kind} {name!r}; {hint}"
