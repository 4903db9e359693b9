"""A kept field's values, one by one, with dates read however they were written."""

import re
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

_SHARE_THAT_MUST_PARSE = 0.9
_SPELLINGS_GUESSED = 50
_YEAR = re.compile(r"\b([12]\d{3}|(19|20)\d{6})\b")

DateFormats = tuple[str, ...]
"""For `strptime`, without the time of day. The first that fits a value reads it."""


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
        present = pc.not_equal(values, "") if is_text(values.type) else pc.is_valid(values)
    present = present.fill_null(False)
    return rows[np.asarray(present)], values.filter(present)


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _without_time(texts: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(texts, r"[T ,]+\d\d?:\d\d.*", ""))


def _parse_dates(texts: pa.Array, formats: DateFormats) -> pa.Array:
    """Seconds as written, whatever the time zone, and to the hour in ISO 8601. Null where a text is no such date."""
    days = _without_time(texts)
    dates = pc.coalesce(*(pc.strptime(days, spelling, "s", error_is_null=True) for spelling in formats))
    hours = pc.struct_field(pc.extract_regex(texts, r"-\d\d-\d\d[T ](?P<hour>[0-2]\d):"), 0).cast(pa.int64())
    return pc.add(dates.cast(pa.int64()), pc.multiply(hours.fill_null(0), 3600))


def date_formats(texts: pa.Array) -> DateFormats:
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


def as_numbers(values: pa.Array, formats: DateFormats = ()) -> NDArray[np.float64]:
    """NaN for a text that is no date."""
    if formats:
        values = _parse_dates(values.cast(pa.string()), formats)
    if pa.types.is_temporal(values.type):
        values = values.cast(pa.timestamp("s"), safe=False).cast(pa.int64())
    return np.asarray(values.to_numpy(zero_copy_only=False), np.float64)
