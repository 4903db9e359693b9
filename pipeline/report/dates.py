"""Dates as people write them in text fields."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

_SHARE_THAT_MUST_PARSE = 0.9


@dataclass(frozen=True)
class DateFormat:
    pattern: str
    """Matches a whole value. Its groups, reordered by `rewrite`, are what `strptime` reads."""
    rewrite: str
    strptime: str

    def parse(self, texts: pa.Array) -> pa.Array:
        """Timestamps as written, whatever their time zone; null where a text is no such date."""
        rewritten = pc.replace_substring_regex(texts, rf"^\s*{self.pattern}\s*$", self.rewrite)
        return pc.strptime(rewritten, self.strptime, "s", error_is_null=True)


_TIME = r"(?:[T ,]+\d\d?:\d\d.*)?"
_WEEKDAY = r"(?:[A-Za-z]{3,9},? )?"
_MONTH = r"([A-Za-z]{3})[a-z]*\.?"
_YEAR = r"([12]\d{3})"
_FORMATS = [
    DateFormat(rf"{_YEAR}-(\d\d)-(\d\d)[T ](\d\d):\d\d.*", r"\1 \2 \3 \4", "%Y %m %d %H"),
    DateFormat(rf"{_YEAR}[-/.](\d\d?)[-/.](\d\d?){_TIME}", r"\1 \2 \3", "%Y %m %d"),
    DateFormat(r"((?:19|20)\d\d)(\d\d)(\d\d)", r"\1 \2 \3", "%Y %m %d"),
    DateFormat(rf"{_YEAR}[-/](\d\d)", r"\1 \2 1", "%Y %m %d"),
    DateFormat(rf"{_WEEKDAY}(\d\d?)[- ]{_MONTH}[- ]{_YEAR}{_TIME}", r"\3 \2 \1", "%Y %b %d"),
    DateFormat(rf"{_WEEKDAY}{_MONTH} (\d\d?),? {_YEAR}{_TIME}", r"\3 \1 \2", "%Y %b %d"),
]
_DAY_OR_MONTH_FIRST = [
    DateFormat(rf"(\d\d?)[-/.](\d\d?)[-/.]{_YEAR}{_TIME}", order, "%Y %m %d") for order in (r"\3 \2 \1", r"\3 \1 \2")
]


def date_format_of(texts: pa.Array) -> DateFormat | None:
    """The format that reads nearly all of these. None also if they leave open whether the day or month is first."""
    failures = {candidate: candidate.parse(texts).null_count for candidate in (*_FORMATS, *_DAY_OR_MONTH_FIRST)}
    is_ambiguous = len({failures[candidate] for candidate in _DAY_OR_MONTH_FIRST}) == 1
    best = min(_FORMATS if is_ambiguous else failures, key=failures.__getitem__)
    return best if len(texts) - failures[best] >= _SHARE_THAT_MUST_PARSE * len(texts) else None
