"""From the bytes of a text file to its lines."""

import io
from typing import TextIO

from sparsesweep.common.errors import InputError


def as_utf8(data: bytes) -> bytes:
    """Text in any encoding that Excel or Notepad saves in the West, as UTF-8 with no BOM."""
    from charset_normalizer import from_bytes

    # Tables hold too few words to be judged as prose, which would take "−3" for "âˆ’3".
    encodings = ["utf_8", "utf_16", "utf_32", "cp1252"]
    valid = from_bytes(data, cp_isolation=encodings, threshold=10, preemptive_behaviour=False)
    text = min(valid, key=lambda match: encodings.index(match.encoding), default=None)
    if text is not None:
        utf8 = data if text.encoding == "utf_8" and not text.bom else text.output()  # saves a copy
        if b"\0" not in utf8[:1000]:
            return utf8
    raise InputError("it is not text in UTF-8, UTF-16 with a BOM, or Windows-1252")


def lines_of(utf8: bytes) -> TextIO:
    """The lines, with their ends as they are. The bytes are not copied."""
    return io.TextIOWrapper(io.BytesIO(utf8), encoding="utf-8", newline="")
