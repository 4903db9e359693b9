"""Users' text, made safe to print."""

import re
import unicodedata

from rich.cells import cell_len, set_cell_size

# Control characters can move a terminal's cursor or retitle its window; the rest reorder or break the line.
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_DIRECTION_HINTS = re.compile(r"[\u061c\u200e\u200f]")


def printable(text: str, kept: str = "") -> str:
    """One line of text, with anything that a terminal would obey spelt out as an escape, unless it is to be `kept`.

    Editors strew Arabic and Hebrew with direction marks, so there they are dropped: escapes would spoil the words.
    """
    bare = _DIRECTION_HINTS.sub("", text)
    if bare != text and any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in bare):
        text = bare
    return UNPRINTABLE.sub(lambda found: found[0] if found[0] in kept else ascii(found[0])[1:-1], text)


def shortened(line: str, width: int | None) -> str:
    """To that many of a terminal's cells, of which a Chinese character takes two."""
    if width is None or cell_len(line) <= width:
        return line
    return f"{set_cell_size(line, max(width - 1, 0)).rstrip(' ,:')}…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
