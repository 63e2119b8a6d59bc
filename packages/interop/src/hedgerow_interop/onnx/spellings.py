"""Reading the numbers and dates that texts spell in a graph, by the core's own patterns.

A pattern can only say whether a text matches. Its digits are then read as a matrix of characters.
"""

import unicodedata
from functools import cache
from itertools import product
from typing import Any, Final

import numpy as np

from hedgerow.toolkit.encoding import spellings, units
from hedgerow.toolkit.models import Feature

from .characters import characters_where, matches, tokens
from .graph import TEXT, Value

#: What a character of a number is, if it is no digit.
_MARK, _MINUS, _EXPONENT, _OTHER = range(10, 14)

_ASCII_DIGITS: Final = {str(digit): digit for digit in range(10)}

#: The powers of ten that float64 holds, which are exact up to 22.
_POWERS: Final = np.array([float(f"1e{power}") for power in range(309)])

#: The number of each month by its first three letters, in any case.
_MONTHS: Final = {
    "".join(letters): number
    for number, name in enumerate(spellings.MONTHS.split("|"), 1)
    for letters in product(*zip(name, name.upper(), strict=True))
}


def spelled(texts: Value, column: Feature) -> Value:
    """Return the number or the seconds that each text spells, or else NaN."""
    graph = texts.graph
    # The added text keeps the steps below from being given none.
    given = graph.concat([texts, np.array([""], TEXT)])
    distinct, _, places = graph.add_several("Unique", [given], [TEXT, np.int64, np.int64])
    solid = f"[^{characters_where(str.isspace)}]"
    stripped = _first_match(distinct, f"(?s){solid}(?:.*{solid})?")
    short = stripped.where(matches(stripped, f"(?s).{{0,{spellings.LONGEST}}}"), "")
    if column.spelling in spellings.DATE_SPELLINGS:
        found = _in_order_of_training(distinct, _dates(short), column)
    else:
        found = _numbers(short, "." if column.spelling == "decimal point" else ",", column.unit)
    return found[places[:-1]]


def _first_match(texts: Value, pattern: str) -> Value:
    """Return the longest part at the first place where each text matches, or an empty text."""
    empty = texts.graph.full(texts.length(), "", TEXT)
    return texts.graph.concat([tokens(texts, pattern), empty[:, None]], 1)[:, 0]


def _times_ten_to(numbers: Value, exponents: Value) -> Value:
    """Return `numbers * 10 ** exponents`, which is rounded once if the powers are exact."""
    powers, last = numbers.graph.constant(_POWERS), len(_POWERS) - 1
    raised = numbers * powers[exponents.clip(0, last).astype(np.int64)]
    raised = raised.unless((exponents > last) & (numbers > 0), np.inf)
    lowered = raised / powers[(-exponents).clip(0, last).astype(np.int64)]
    return lowered / powers[(-exponents - last).clip(0, last).astype(np.int64)]


def _whole_numbers(digits: Value, is_read: Value, axis: int) -> Value:
    """Return in float64 the number that the chosen digits along the last axis spell."""
    powers = digits.graph.constant(_POWERS)[is_read.cumsum(axis, reverse=True) - is_read]
    return (powers * digits * is_read).sum(axis)


@cache
def _all_digits() -> dict[str, int]:
    """Return the value of the digits of every script, which `float` reads."""
    return {own: unicodedata.decimal(own) for own in characters_where(str.isdecimal)}


def _numbers(texts: Value, mark: str, unit: str) -> Value:
    """Return the numbers of the texts that are in this unit, and NaN for the others."""
    is_bare = matches(texts, r"[-+]?(?:\p{Nd}+\.?|\.\p{Nd})\p{Nd}*(?:[eE][-+]?\p{Nd}+)?")
    is_float = is_bare & (mark == ".")
    digit_values = _all_digits() if mark == "." else _ASCII_DIGITS
    is_written = matches(texts, spellings.NUMBERS[mark].pattern) & matches(texts, r"(?s).*\d.*")
    in_unit = ~is_bare & matches(texts, units.unit_pattern(unit).pattern)
    is_number = (is_float | is_written) & (in_unit | (is_bare & units.takes_bare_numbers(unit)))
    kinds = {mark: _MARK, "e": _EXPONENT, "E": _EXPONENT}
    kinds |= dict.fromkeys(f"-({spellings.MINUS}", _MINUS)
    characters = tokens(texts.where(is_number, "0"), ".")
    # Beside a number that `float` does not read, another script's digits are only its unit.
    items = characters.looked_up(_ASCII_DIGITS | kinds, _OTHER)
    items = items.unless(is_float[:, None], characters.looked_up(digit_values | kinds, _OTHER))

    in_exponent = (items.equals(_EXPONENT).cumsum(1) > 0) & is_float[:, None]
    is_digit, is_minus = (items < 10) & ~in_exponent, items.equals(_MINUS)
    exponents = _whole_numbers(items, (items < 10) & in_exponent, 1)
    exponents = exponents.unless((is_minus & in_exponent).sum(1) > 0, -exponents)
    for power, pattern in spellings.SCALED.items():
        exponents = exponents.unless(matches(texts, pattern.pattern), power)
    # Without its final zeros, a number of up to 15 figures is exact.
    is_figure = is_digit & ((is_digit & (items > 0)).cumsum(1, reverse=True) > 0)
    n_before_mark = (is_digit & items.equals(_MARK).cumsum(1).equals(0)).sum(1)
    figures = _whole_numbers(items, is_figure, 1)
    sizes = _times_ten_to(figures, exponents + n_before_mark - is_figure.sum(1))
    is_negative = (is_minus & is_digit.cumsum(1).equals(0)).sum(1) > 0
    is_negative |= matches(texts, spellings.ENDS_IN_MINUS.pattern)
    return sizes.unless(is_negative, -sizes).where(is_number & (sizes < np.inf), np.nan)


def _dates(texts: Value) -> dict[str, Value]:
    """Return the texts' seconds, or NaN, for each order of the day and the month."""
    is_iso = matches(texts, spellings.ISO_DATE.pattern)
    in_iso, written = _iso_dates(texts.where(is_iso, "")), _written_dates(texts.unless(is_iso, ""))
    return {order: in_iso.where(is_iso, seconds) for order, seconds in written.items()}


def _in_order_of_training(texts: Value, dates: dict[str, Value], column: Feature) -> Value:
    """Return the texts' dates. As in the core, a new one that fits only swapped is an error."""
    order, (other,) = str(column.spelling), set(dates) - {column.spelling}
    slips = [own for own in column.categories if np.isnan(spellings.SPELLINGS[order](own))]
    is_swapped = np.isnan(dates[order]) & ~np.isnan(dates[other]) & ~texts.is_in(slips)
    message = f"Dates in column {column.name!r} have the {other}, but in training the {order}"
    return texts.graph.refusing(dates[order], is_swapped, message)


def _fields(texts: Value, pattern: str, count: int) -> tuple[Value, list[Any], list[Any]]:
    """Return the first matches in each text, their digits as numbers, and their numbers of digits.

    The matches are (texts, count), and the lists have a vector for each. Absent ones are zero.
    """
    padded = texts.apply("StringConcat", np.array(" 0" * count, TEXT))
    fields = tokens(padded, pattern)[:, :count]
    digits = tokens(fields, ".").looked_up(_ASCII_DIGITS, _OTHER)
    numbers, lengths = _whole_numbers(digits, digits < 10, 2), (digits < 10).sum(2)
    return fields, *([own[:, at] for at in range(count)] for own in (numbers, lengths))  # type: ignore[return-value]


def _iso_dates(texts: Value) -> Value:
    """Return the seconds of texts that match `ISO_DATE`, or NaN where there is no such day."""
    is_week, has_day = matches(texts, "(?s).{5}W.*"), matches(texts, "(?s).{9,}")
    clock = _first_match(texts, rf"^(?:{spellings.ISO_DAY}(?:\D{spellings.ISO_TIME})?|.{{7,8}})")
    _, numbers, lengths = _fields(clock, r"^\d{4}|[.,]\d{1,6}|\d\d?", 7)
    year, month_or_week, day, hour, minute, second, fraction = numbers
    day = day.where(has_day, 1)
    days = _week_days(year, month_or_week, day).where(is_week, _days(year, month_or_week, day))
    microseconds = _times_ten_to(fraction, 6 - lengths[-1])
    seconds: Value = ((days * 24 + hour) * 60 + minute) * 60 + second
    return (seconds * 1e6 + microseconds) / 1e6


def _written_dates(texts: Value) -> dict[str, Value]:
    """Return the seconds of the other dates, as `_dates` does."""
    texts = texts.where(matches(texts, f"(?i){spellings.DATE.pattern}"), "")
    clock = _first_match(texts, f"(?i)^{spellings.DAY}(?:{spellings.TIME})?")
    fields, numbers, lengths = _fields(clock, rf"\d+|(?i:\b(?:{spellings.MONTHS}))", 7)
    first, second, third, hour, minute, whole_seconds, fraction = numbers
    months = fields[:, :2].looked_up(_MONTHS, 0).astype(np.float64)
    is_named = [months[:, at] > 0 for at in (0, 1)]
    as_months = first + months[:, 0], second + months[:, 1]

    before_half = f"(?i){spellings.DAY}{spellings.TIME} ?"
    is_morning, is_afternoon = (matches(texts, f"{before_half}{half}m.*") for half in "ap")
    hour = (
        hour.unless(is_morning | is_afternoon, hour - 12 * np.floor(hour / 12)) + 12 * is_afternoon
    )
    minutes = (hour * 60 + minute).where((hour < 24) & (minute < 60), np.nan)
    seconds = _times_ten_to(_times_ten_to(whole_seconds, lengths[-1]) + fraction, -lengths[-1])

    starts_with_year = lengths[0].equals(4)
    # Two digits are a year from 1969 to 2068, and one is the end of a version, such as 1.2.3.
    year = third.where(lengths[2] > 2, third + 1900 + 100 * (third < 69))
    year = first.where(starts_with_year, year.where(lengths[2] > 1, np.nan))
    found = {}
    for order in spellings.DATE_SPELLINGS:
        month_leads = ~starts_with_year & (~is_named[1] if order == "month first" else is_named[0])
        month = as_months[0].where(month_leads, as_months[1])
        day = third.where(starts_with_year, second.where(month_leads, first))
        found[order] = (_days(year, month, day) * 1440 + minutes) * 60 + seconds
    return found


def _days(year: Any, month: Any, day: Any) -> Any:
    """Return the days since 1970, or NaN if there is no such date."""
    days = _first_of_month(year, month) + day - 1
    exists = (day >= 1) & (days < _first_of_month(year, month + 1))
    return days.where(exists & (year >= 1) & (month >= 1) & (month <= 12), np.nan)


def _week_days(year: Any, week: Any, day: Any) -> Any:
    """Return the days since 1970 of a day in a week of ISO 8601, or NaN if there is none."""
    # The first week is that of 4 January, and 1970 began on a Thursday.
    fourths = (_first_of_month(year, year * 0 + month) + 3 for month in (1, 13))
    start, stop = (7 * np.floor((fourth + 3) / 7) - 3 for fourth in fourths)
    days = start + 7 * (week - 1) + day - 1
    return days.where((year >= 1) & (week >= 1) & (day >= 1) & (day <= 7) & (days < stop), np.nan)


def _first_of_month(year: Any, month: Any) -> Any:
    """Return its days since 1970. Years start in March here, so a leap day comes last."""
    year, month = year - (month < 3), month - 3 + 12 * (month < 3)
    leap_days = np.floor(year / 4) - np.floor(year / 100) + np.floor(year / 400)
    return 365 * year + leap_days + np.floor((153 * month + 2) / 5) - 719_468
