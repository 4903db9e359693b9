"""The conditions of `corpus.filter`."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple, Self

from topictree.errors import Broken
from topictree.pipeline.settings.dates import NUMBER, WrittenDate, is_missing_mark, number_as_time, read_date

_CONDITION = re.compile(r"\s*([^=!<>]*[^=!<>\s])\s*(==|=|!=|<=|>=|<|>)(?![=<>])(.*)", re.DOTALL)
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class _Period(NamedTuple):
    first: float
    last: float
    written: WrittenDate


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
        is_equal = any(self._is_equal(value, choice) for value in values or [""] for choice in self.choices)
        return is_equal != (self.relation == "!=")

    def _in_order(self, value: str, limit: str) -> bool:
        compare = _ORDERINGS[self.relation]
        if NUMBER.fullmatch(limit) and NUMBER.fullmatch(value):
            return bool(compare(Decimal(value), Decimal(limit)))
        if (period := _period(limit)) and (date := _date(value)):
            return self._date_meets(compare, date, period)
        if not (period or NUMBER.fullmatch(limit) or limit[:1].isdigit()):
            return not value[0].isdigit() and bool(compare(value, limit))
        if is_missing_mark(value):
            return False  # "n/a" is neither before nor after a year
        raise Broken(
            f"has {value[:40]!r} in {self.field!r}, which corpus.filter cannot compare with {limit!r}; "
            "write numbers as 1234.5 and dates as 2020-01-31"
        )

    def _is_equal(self, value: str, choice: str) -> bool:
        """pandas writes 5 as 5.0 in a column with gaps, while 007 is a code and not 7."""
        if NUMBER.fullmatch(value) and NUMBER.fullmatch(choice):
            return Decimal(value) == Decimal(choice) if "." in value + choice else value == choice
        if value != choice and (period := _period(choice)) and (date := _date(value)):
            return self._date_meets(operator.eq, date, period)
        return value == choice

    def _date_meets(self, compare: Callable[[int, int], Any], date: WrittenDate, period: _Period) -> bool:
        """Every moment within the period counts as equal to it.

        A record is judged alone, so only a limit such as 01/31/2020 can tell whether the day or the month is first.
        """
        limit, moments = period.written, date.moments
        if limit.clue and limit.separator == date.separator:
            moments &= {date.day_first if limit.month_first is None else date.month_first}
        answers = {bool(compare((moment > period.last) - (moment < period.first), 0)) for moment in moments}
        if len(answers) != 1:
            why = "may have the day or the month first" if answers else f"is not in the order of {limit.text!r}"
            raise Broken(
                f"has {date.text!r} in {self.field!r}, which corpus.filter cannot compare, as it {why}; write the "
                "filter's date as the field does, with a day above 12, or write the field's as 2020-01-31"
            )
        return answers.pop()


@lru_cache
def _period(limit: str) -> _Period | None:
    """The first and last moment of a year, or of a date that can be read in only one way."""
    whole = re.fullmatch(r"[12]\d{3}", limit)
    first, last = read_date(f"{limit}-01" if whole else limit), read_date(f"{limit}-12" if whole else limit, True)
    if not (first and last and len(first.moments) == 1):
        return None
    return _Period(min(first.moments), max(last.moments), first)


def _date(value: str) -> WrittenDate | None:
    if (date := read_date(value)) or not NUMBER.fullmatch(value):
        return date
    moment = number_as_time(float(value), float(value))
    return None if moment is None else WrittenDate(value, moment, moment)
