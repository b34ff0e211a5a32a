"""Messages for a person, on standard error."""

import re
import sys
from datetime import timedelta

# Characters that move the cursor, start an escape sequence or reverse the direction of text.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """`text` with its control characters spelled out, so that a terminal only shows it."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def say(message: str) -> None:
    # In one write, so that the lines of two processes do not run together.
    lines = "".join(printable(line) + "\n" for line in message.split("\n"))
    print(lines, end="", file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(min(seconds, 1e12))))


def size_text(size: float) -> str:
    unit = min(4, (len(str(int(size))) - 1) // 3)
    return f"{size / 1000**unit:,.1f} {['B', 'kB', 'MB', 'GB', 'TB'][unit]}"
