"""The conditions of `corpus.filter`."""

import operator
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Self

from topictree.errors import Broken

_CONDITION = re.compile(r"\s*([^=!<>]*[^=!<>\s])\s*(==|=|!=|<=|>=|<|>)(?![=<>])(.*)", re.DOTALL)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_YEAR_FIRST = re.compile(r"\d{4}(-\d\d|$)")
_DAY = re.compile(r"\d{4}-\d\d-\d\d($|[T ]\d)")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Condition:
    field: str
    relation: str
    choices: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _CONDITION.fullmatch(text)
        if not found:
            raise ValueError(f"{text!r} is not a field, one of = != < <= > >=, and a value, as in `year >= 2020`")
        return cls(found[1], found[2], tuple(choice.strip().strip("'\"") for choice in found[3].split("|")))

    def holds(self, values: list[str]) -> bool:
        """Whether any of a field's values meets it; for `!=`, whether none is equal. A missing value is empty."""
        if self.relation in _ORDERINGS:
            return any(self._in_order(value, limit) for value in values if value for limit in self.choices)
        is_equal = any(_is_equal(value, choice) for value in values or [""] for choice in self.choices)
        return is_equal != (self.relation == "!=")

    def _in_order(self, value: str, limit: str) -> bool:
        compare = _ORDERINGS[self.relation]
        if _NUMBER.fullmatch(limit) and _NUMBER.fullmatch(value):
            return bool(compare(Decimal(value), Decimal(limit)))
        if value[0].isdigit() != limit[:1].isdigit():
            return False  # "n/a" is neither before nor after a year
        if value[0].isdigit() and not (_YEAR_FIRST.match(value) and _YEAR_FIRST.match(limit)):
            raise Broken(
                f"has {value[:40]!r} in {self.field!r}, which corpus.filter cannot compare with {limit!r}; "
                "write numbers as 1234.5 and dates as 2020-01-31"
            )
        return bool(compare(_to_precision(value, limit), limit))


def _is_equal(value: str, choice: str) -> bool:
    """pandas writes 5 as 5.0 in a column with gaps, while 007 is a code and not 7."""
    if "." in value + choice and _NUMBER.fullmatch(value) and _NUMBER.fullmatch(choice):
        return Decimal(value) == Decimal(choice)
    return _to_precision(value, choice) == choice


def _to_precision(value: str, limit: str) -> str:
    """Against a day or a month, every moment within it counts as equal."""
    if not (_DAY.match(value) and _YEAR_FIRST.match(limit)):
        return value
    # A `T` or a space may come before the time.
    return (value[:10] + limit[10:11] + value[11:] if len(value) > 10 else value)[: len(limit)]
