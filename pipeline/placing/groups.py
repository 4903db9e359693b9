"""The periods or groups into which a kept field puts the documents."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from topictree.errors import Cure, InputError, Option
from topictree.pipeline.placing.bins import Ranges, as_numbers, choose_bins

PERIODS = {"day": 1, "week": 7, "month": 31, "quarter": 92, "year": 366}
"""With the most days in each."""
_YEARS_ONE_BY_ONE = 500


@dataclass(frozen=True)
class Grouping:
    period: str | None = None
    """For dates. With a `step`, that many years make one group."""
    step: float | None = None
    """The width of a group of numbers. With neither, each value is a group."""
    date_formats: tuple[str, ...] = ()

    @classmethod
    def of(cls, field: str, sample: pa.Array, every: str | None, is_coarse: bool) -> Self:
        """Unless told, whole numbers such as years stand alone, and other scales get about 40 groups at most."""
        bins = choose_bins(sample)
        if not len(sample) or pa.types.is_nested(sample.type) or pa.types.is_binary(sample.type):
            raise InputError(f"The field {field!r} holds no dates, numbers or categories.")
        if not isinstance(bins, Ranges):
            if every is not None:
                raise InputError(f"The field {field!r} holds categories.", Cure("Leave out {}.", Option("every")))
            return cls()
        width, is_time = bins.edges[1] - bins.edges[0], bins.kind == "time"
        if is_time and every in PERIODS:
            return cls(every, None, bins.date_formats)
        if is_time and every is None:
            period = next((name for name, days in PERIODS.items() if width <= days * 86400), "year")
            return cls(
                period, round(width / 86400 / 365.25) if period == "year" and is_coarse else None, bins.date_formats
            )
        if every is None:
            is_whole = pa.types.is_integer(sample.type) or not (as_numbers(sample) % 1).any()
            is_short = bins.edges[-1] - bins.edges[0] <= _YEARS_ONE_BY_ONE
            return cls(None, 1 if is_whole and is_short and not is_coarse else float(f"{width:.3g}"))
        step = 1 if every == "year" else float(every) if every.replace(".", "", 1).isdecimal() else 0
        if not 0 < step < 1e15 or (is_time and step % 1):
            choices = f"{', '.join(PERIODS)} or a number of years" if is_time else "a positive number"
            raise InputError(
                f"The field {field!r} cannot be cut by {every!r}.", Cure(f"Give {{}} {choices}.", Option("every"))
            )
        return cls("year" if is_time else None, step, bins.date_formats)

    @property
    def is_ordered(self) -> bool:
        return bool(self.period or self.step)

    def groups(self, values: pa.Array) -> pa.Array:
        """Each value's: itself, the lowest number of its range or the first day of its period. Null if it has none."""
        if not self.is_ordered:
            return values.cast(pa.string())
        numbers = as_numbers(values, self.date_formats)
        if self.period is None:
            assert self.step is not None
            starts = np.floor(numbers / self.step + 1e-9) * self.step
            return pa.array(starts.round(12) if self.step % 1 else starts.astype(np.int64))
        unit, step, origin = {
            "day": ("D", 1, 0),
            "week": ("D", 7, 4),
            "month": ("M", 1, 0),
            "quarter": ("M", 3, 0),
        }.get(self.period, ("Y", int(self.step or 1), -1970))  # weeks start on Monday, and decades with a 0
        counts = np.nan_to_num(numbers).astype("datetime64[s]").astype(f"datetime64[{unit}]").astype(np.int64)
        starts = ((counts - origin) // step * step + origin).astype(f"datetime64[{unit}]").astype("datetime64[D]")
        return pa.array(starts, mask=np.isnan(numbers))
