"""Cut a kept field into a few dozen bins, chosen from a sample of its values."""

import math
import re
import warnings
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

MAX_BINS = 40
_TIME_STEPS = [("h", 1), ("h", 6), ("D", 1), ("D", 7), ("M", 1), ("M", 3)]
_ROUND_STEPS = (1, 2, 5, 10, 20, 50)
_OUTLYING_SHARE = 0.01
_TIMES = np.array(["0001", "9999"], "datetime64[s]").astype(np.float64)
_SHARE_THAT_MUST_PARSE = 0.9
_SPELLINGS_GUESSED = 50
_YEAR = re.compile(r"\b([12]\d{3}|(19|20)\d{6})\b")

DateFormats = tuple[str, ...]
"""For `strptime`, without the time of day. The first that fits a value reads it."""


@dataclass(frozen=True)
class Categories:
    values: list[str]
    kind: Literal["category"] = "category"

    @property
    def labels(self) -> list[str]:
        return self.values

    def assign(self, values: pa.Array) -> NDArray[np.int64]:
        """Each value's bin; the one after the last for any other value."""
        found = pc.index_in(values.cast(pa.string()), pa.array(self.values, pa.string()))
        return np.asarray(found.fill_null(len(self.values)), np.int64)


@dataclass(frozen=True)
class Ranges:
    labels: list[str]
    edges: list[float]
    """One more than the labels. A bin includes its lower edge. Times are in seconds since 1970."""
    kind: Literal["time", "number"]
    date_formats: DateFormats = ()

    def assign(self, values: pa.Array) -> NDArray[np.int64]:
        bins = np.searchsorted(self.edges, as_numbers(values, self.date_formats), side="right") - 1
        return np.where(bins < 0, len(self.labels), bins)


Bins = Categories | Ranges


def single_values(column: pa.ChunkedArray) -> tuple[NDArray[np.int64], pa.Array]:
    """Each value that is present, with its row. A list gives one for each of its items."""
    values, rows = column.combine_chunks(), np.arange(len(column))
    while isinstance(values.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        rows = np.repeat(rows, pc.list_value_length(values).fill_null(0).to_numpy())
        values = pc.list_flatten(values)
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_floating(values.type) or pa.types.is_decimal(values.type):
        values = values.cast(pa.float64())
        present = pc.is_finite(values)
    else:
        present = pc.not_equal(values, "") if _is_text(values.type) else pc.is_valid(values)
    present = present.fill_null(False)
    return rows[np.asarray(present)], values.filter(present)


def choose_bins(sample: pa.Array) -> Bins | str:
    """Or, as a sentence, why this field cannot be charted."""
    kind = sample.type
    if not len(sample):
        return "It has no values."
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return _time_ranges(as_numbers(sample), ())
    if (_is_text(kind) or pa.types.is_integer(kind)) and (written := _date_formats(sample.cast(pa.string()))):
        return _time_ranges(as_numbers(sample, written), written)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return _number_ranges(as_numbers(sample))
    if _is_text(kind) or pa.types.is_boolean(kind):
        return _categories(sample.cast(pa.string()))
    return "It holds neither dates, numbers nor categories."


def _is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _without_time(texts: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(texts, r"[T ,]+\d\d?:\d\d.*", ""))


def _parse_dates(texts: pa.Array, formats: DateFormats) -> pa.Array:
    """Seconds as written, whatever the time zone, and to the hour in ISO 8601. Null where a text is no such date."""
    days = _without_time(texts)
    dates = pc.coalesce(*(pc.strptime(days, spelling, "s", error_is_null=True) for spelling in formats))
    hours = pc.struct_field(pc.extract_regex(texts, r"-\d\d-\d\d[T ](?P<hour>[0-2]\d):"), 0).cast(pa.int64())
    return pc.add(dates.cast(pa.int64()), pc.multiply(hours.fill_null(0), 3600))


def _date_formats(texts: pa.Array) -> DateFormats:
    """Those that read nearly all of these. None also if they leave open whether the day or the month is first."""
    days = _without_time(texts).unique()
    some = pc.utf8_slice_codeunits(days[:: len(days) // _SPELLINGS_GUESSED + 1], 0, 40).to_pylist()
    with warnings.catch_warnings(action="ignore"):  # pandas warns of a day that is not where it was asked for
        guesses = {
            guess_datetime_format(day, first) or "" for day in filter(_YEAR.search, some) for first in (False, True)
        }
    usable = sorted(guess for guess in guesses if re.search("%[mbB]", guess) and re.search("%Y(?!.?%d)", guess))

    def count_read(formats: DateFormats) -> int:
        return len(texts) - _parse_dates(texts, formats).null_count if formats else 0

    day_first, month_first, neither = (
        tuple(guess for guess in usable if not re.match(other, guess)) for other in ("%m.?%d", "%d.?%m", "%[md].?%[md]")
    )
    best = neither if count_read(day_first) == count_read(month_first) else max(day_first, month_first, key=count_read)
    return best if count_read(best) >= _SHARE_THAT_MUST_PARSE * len(texts) else ()


def as_numbers(values: pa.Array, date_formats: DateFormats = ()) -> NDArray[np.float64]:
    """NaN for a text that is no date, which sorts after every edge."""
    if date_formats:
        values = _parse_dates(values.cast(pa.string()), date_formats)
    if pa.types.is_temporal(values.type):
        values = values.cast(pa.timestamp("s"), safe=False).cast(pa.int64())
    return np.asarray(values.to_numpy(zero_copy_only=False), np.float64)


def _categories(sample: pa.Array) -> Categories | str:
    counted = sorted(sample.value_counts().to_pylist(), key=lambda entry: (-entry["counts"], entry["values"]))
    if len(counted) > max(MAX_BINS, len(sample) / 2):
        return "Most documents have a value of their own."
    return Categories([entry["values"] for entry in counted[:MAX_BINS]])


def _span(numbers: NDArray[np.float64]) -> tuple[float, float]:
    """Without outliers that would squeeze everything else into a bin or two, such as 9999 for an unknown year."""
    low, high = np.nanquantile(numbers, [_OUTLYING_SHARE, 1 - _OUTLYING_SHARE], method="nearest")
    near = numbers[(numbers >= low - (high - low)) & (numbers <= high + (high - low))] if high > low else numbers
    return float(np.nanmin(near)), float(np.nanmax(near))


def _round_step(span: float) -> float:
    """The smallest of 1, 2 or 5 times a power of ten that leaves room to align the bins."""
    least = span / (MAX_BINS - 1)
    return next(step for factor in _ROUND_STEPS if (step := factor * 10.0 ** math.floor(math.log10(least))) >= least)


def _number_ranges(numbers: NDArray[np.float64]) -> Ranges | str:
    low, high = _span(numbers)
    if max(-low, high) > 1e15:
        return "Its numbers are too large to be quantities."
    is_whole = bool(np.all(numbers == np.round(numbers)))
    step = _round_step(max(high - low, 1e-9 * max(abs(high), 1e-9)))
    step = max(step, 1) if is_whole else step
    decimals = max(0, -math.floor(math.log10(step)))
    multiples = range(math.floor(low / step) - 1, math.floor(high / step) + 3)  # spares, since division rounds
    edges = [round(multiple * step, decimals) for multiple in multiples]
    edges = edges[np.searchsorted(edges, low, "right") - 1 : np.searchsorted(edges, high, "right") + 1]
    labels = [
        f"{start:.0f}" if is_whole and step == 1 else f"{start:.{decimals}f} to {end - is_whole:.{decimals}f}"
        for start, end in pairwise(edges)
    ]
    return Ranges(labels, edges, "number")


def _time_ranges(seconds: NDArray[np.float64], date_formats: DateFormats) -> Ranges:
    times = seconds[~np.isnan(seconds)].astype("datetime64[s]")
    span = np.clip(_span(seconds), *_TIMES).astype("datetime64[s]")
    years = int(max(_round_step(int(np.ptp(span.astype("datetime64[Y]").astype(np.int64))) or 1), 1))
    steps = [*_TIME_STEPS, ("Y", years)]
    # Bins finer than the dates themselves would mostly be empty.
    finest = next((unit for unit in "YMD" if np.all(times.astype(f"datetime64[{unit}]") == times)), "h")
    for unit, step in steps[[unit for unit, _ in steps].index(finest) :]:
        origin = {"D": 4, "Y": -1970}.get(unit, 0)  # a Monday, and the year 0
        first, last = (span.astype(f"datetime64[{unit}]").astype(np.int64) - origin) // step
        if last - first < MAX_BINS:
            break
    edges = (np.arange(first, last + 2) * step + origin).astype(f"datetime64[{unit}]")
    labels = [_period(start, end - 1, unit) for start, end in pairwise(edges)]
    return Ranges(labels, edges.astype("datetime64[s]").astype(np.float64).tolist(), "time", date_formats)


def _period(first: np.datetime64, last: np.datetime64, unit: str) -> str:
    if unit == "h":
        return f"{first}:00".replace("T", " ")
    return str(first) if first == last else f"{first} to {last}"
