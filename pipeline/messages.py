"""Messages for a person, on standard error."""

import sys
from datetime import timedelta


def printable(text: str) -> str:
    """`text`, with any control characters from users' input spelled out."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(min(seconds, 1e12))))


def size_text(size: float) -> str:
    unit = min(4, (len(str(int(size))) - 1) // 3)
    return f"{size / 1000**unit:,.1f} {['B', 'kB', 'MB', 'GB', 'TB'][unit]}"
