"""The conditions of `corpus.filter`."""

import operator
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Self

_CONDITION = re.compile(r"\s*([^=!<>]*[^=!<>\s])\s*(==|=|!=|<=|>=|<|>)(?![=<>])(.*)", re.DOTALL)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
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
        return any(value in self.choices for value in values or [""]) != (self.relation == "!=")

    def _in_order(self, value: str, limit: str) -> bool:
        compare = _ORDERINGS[self.relation]
        if _NUMBER.fullmatch(limit) and _NUMBER.fullmatch(value):
            return bool(compare(Decimal(value), Decimal(limit)))
        return value[0].isdigit() == limit[:1].isdigit() and bool(compare(value, limit))  # "n/a" is after no date
