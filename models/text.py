"""Users' text, made safe to print."""

import re

# Control characters can move a terminal's cursor or retitle its window; the rest reorder or break the line.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """One line of text, with anything that a terminal would obey spelt out as an escape."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
