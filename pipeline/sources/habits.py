"""How some programs write their tables: with more rows of header, or with single quotes."""

import csv
import re
from collections.abc import Sequence

from topictree.pipeline.sources.fields import canonical

_ORANGE_TYPES = {"string", "text", "s"}
_ORANGE_FLAGS = {"class", "meta", "ignore", "weight", "c", "m", "i", "w"}
_ROWS = 200


def extra_header_rows(names: Sequence[str], below: Sequence[Sequence[str]]) -> int:
    """How many of the two rows below a header describe its columns."""
    second, third = (below[row] if row < len(below) else () for row in range(2))
    if any(cell.startswith('{"ImportId":') for cell in third):
        return 2  # Qualtrics
    has_flags = below[1:] and all(flag in _ORANGE_FLAGS or "=" in flag[1:-1] for flag in " ".join(third).split())
    if has_flags and _ORANGE_TYPES & set(second) and (any(third) or {"discrete", "continuous"} & set(second)):
        return 2
    # The questions, from Qualtrics's older files and its workbooks, and from SurveyMonkey.
    asked = {
        canonical(cell) for cell, name in zip(second, names, strict=False) if canonical(name) in ("v1", "responseid")
    }
    return int("responseid" in asked or "Open-Ended Response" in second)


def has_single_quotes(names: Sequence[str], lines: Sequence[str], delimiter: str) -> bool:
    """If the header has them, or most of the first rows do, or they alone give the rows their width."""
    if all(len(name) > 2 and name[0] == name[-1] == "'" for name in names):
        return True
    lines, mark = lines[:_ROWS], re.escape(delimiter)
    is_quoted = re.compile(rf"(?:^|{mark}) ?'(?:[^']|'')*+'(?:{mark}|$)").search
    if not (quoted := sum(is_quoted(line) is not None for line in lines)):
        return False

    def misfits(quote: str) -> int:
        return sum(len(row) not in (0, len(names)) for row in csv.reader(lines, delimiter=delimiter, quotechar=quote))

    single, double = misfits("'"), misfits('"')
    has_double = any(line.startswith('"') or f'{delimiter}"' in line for line in lines)
    return single <= 1 and (single < double or (single == double and not has_double and quoted > 0.9 * len(lines)))
