"""Reading the numbers and dates that texts spell, and telling such texts from plain categories."""

import math
import re
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import partial
from typing import Final

#: A column's texts are read, and not only matched, once its distinct values have this many points.
ENOUGH_POINTS: Final = 1000

#: The points for a value that spells a number or a date, for each gap between words, and for a
#: word alone. So it takes 10 numbers, 200 names of two words, or 1,000 of one.
_FOR_SPELLING, _FOR_GAP, _FOR_WORD = 100, 5, 1

#: A space, punctuation between words, or a character of a script that is written without spaces.
_GAP: Final = re.compile(
    r"\s+|(?<=[a-zA-Z]{3})[-.,/@:;|](?=[a-zA-Z]{3})|[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]"
)

# Exports run the public patterns in RE2, so those keep to the syntax that it shares with Python.
CURRENCY: Final = "[$\xa2-\xa5\u20a0-\u20bf]"
_GROUP_MARKS: Final = "' \xa0\u202f"
SPACES: Final = " \t\n\v\f\r"
LAST_DIGIT: Final = f"[0-9][{SPACES}\xa0\u202f]?"
_SECONDS: Final = r"[0-5]\d(?:[.,]\d+)?"
MINUS: Final = "\N{MINUS SIGN}"

#: Numbers that `float` does not read, by their decimal mark.
NUMBERS: Final = {
    mark: re.compile(
        rf"([-+{MINUS}(]?)[{SPACES}]?(?:{CURRENCY}[{SPACES}]?)?([-+]?)"
        rf"(\d{{1,3}}(?:[{other}{_GROUP_MARKS}]\d{{2,3}})*[{other}{_GROUP_MARKS}]\d{{3}}|\d*)"
        rf"(?:[{mark}](\d+))?[{SPACES}]?(?:[^\d{SPACES}]{{1,8}})?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}

#: The scales that may end an amount such as $1.2M, by their power of ten. Without a currency, such
#: a letter could as well be a unit.
SCALE_WORDS: Final = {3: "k|thousand", 6: "m|mm|mn|million", 9: "b|bn|billion"}


def in_any_case(pattern: str) -> str:
    """Return a pattern that ignores the case of ASCII. RE2 and Python differ on other letters."""
    return re.sub("[a-z]", lambda found: f"[{found[0]}{found[0].upper()}]", pattern)


#: Of the texts that match `NUMBERS`, those with each scale, and those with a minus at their end.
SCALED: Final = {
    power: re.compile(rf"(?s)\D*{CURRENCY}.*{LAST_DIGIT}(?:{in_any_case(words)})\)?", re.ASCII)
    for power, words in SCALE_WORDS.items()
}
ENDS_IN_MINUS: Final = re.compile(rf"(?s).*[^.,][-{MINUS}]")

#: A time of ISO 8601, and its offset. What `fromisoformat` takes beyond these varies with Python.
ISO_TIME: Final = rf"(?:[01]\d|2[0-3])(?::[0-5]\d(?::{_SECONDS})?|[0-5]\d(?:{_SECONDS})?)?"
ISO_DAY: Final = r"\d{4}-(?:\d\d-\d\d|W\d\d-\d)"
ISO_DATE: Final = re.compile(
    rf"\d{{4}}-W?\d\d|{ISO_DAY}(?:[^\d.,]{ISO_TIME}(?:Z|[-+]{ISO_TIME})?)?", re.ASCII
)

MONTHS: Final = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_PART: Final = rf"(?:(\d{{1,4}})(?:st|nd|rd|th)?|({MONTHS})[a-z]*)"

#: Other dates, in lower case: the day, a time on it, and then "am" or "pm" and a zone.
DAY: Final = (
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?{_PART}[-/. ]+{_PART}[-/., ]+(\d{{4}}|\d\d?)"
)
TIME: Final = r"[t, ]+(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?"
DATE: Final = re.compile(
    rf"{DAY}(?:{TIME} ?([ap]m)? ?(?:[a-z]{{1,4}}|[-+][\d:]{{2,5}})?)?", re.ASCII
)
_EPOCH: Final = datetime(1970, 1, 1)

#: No number or date is longer.
LONGEST: Final = 48


def _number(decimal_mark: str, text: str) -> float:
    """Return the number in a text such as "-1,234.5", "$12" or "36 months", or else NaN."""
    if len(text := text.strip()) > LONGEST:
        return math.nan
    if decimal_mark == "." and "_" not in text:
        try:
            return number if math.isfinite(number := float(text)) else math.nan
        except ValueError:
            pass
    found = NUMBERS[decimal_mark].fullmatch(text)
    if not (found and (found[3] or found[4])):
        return math.nan
    digits = f"0{''.join(filter(str.isdigit, found[3]))}.{found[4] or 0}"
    is_negative = bool((found[1] + found[2]).strip("+"))
    if not text[-1].isdigit():
        digits += f"e{power_of(text)}"
        is_negative |= bool(ENDS_IN_MINUS.fullmatch(text))
    return -float(digits) if is_negative else float(digits)


def power_of(text: str) -> int:
    """Return the power of ten by which an amount's last letters scale it."""
    return next((power for power, pattern in SCALED.items() if pattern.fullmatch(text)), 0)


def _date(order: str, text: str) -> float:
    """Return the seconds since 1970 on the clock that a text shows, or NaN if it is no date.

    `order` is that of the day and the month where both are numbers and the year comes last.
    """
    if len(text := text.strip()) > LONGEST:
        return math.nan
    try:
        if ISO_DATE.fullmatch(text):
            moment = datetime.fromisoformat(text + "-01" * (len(text) == len("2026-03")))
            return (moment.replace(tzinfo=None) - _EPOCH).total_seconds()
        if not (found := DATE.fullmatch(text.lower())):
            return math.nan
        first, second = found[1] or found[2], found[3] or found[4]
        year, hour, minute, seconds, half = found.groups()[4:]
        if len(first) == len("2026"):
            year, month, day = first, second, year
        elif len(year) == 1:
            return math.nan  # A version, such as 1.2.3.
        elif first.isalpha() or (order == "mdy" and second.isdigit()):
            month, day = first, second
        else:
            day, month = first, second
        moment = datetime(
            year=int(year) if len(year) > 2 else 1969 + (int(year) - 69) % 100,
            month=MONTHS.split("|").index(month) + 1 if month.isalpha() else int(month),
            day=int(day),
            hour=int(hour) % 12 + 12 * (half == "pm") if half else int(hour or 0),
            minute=int(minute or 0),
        )
    except ValueError:
        return math.nan
    return (moment - _EPOCH).total_seconds() + float(seconds or 0)


#: The ways to read a text as a float, by the name in a model file. Of equals, the first is chosen.
SPELLINGS: Final[dict[str, Callable[[str], float]]] = {
    "decimal point": partial(_number, "."),
    "decimal comma": partial(_number, ","),
    "month first": partial(_date, "mdy"),
    "day first": partial(_date, "dmy"),
}
DATE_SPELLINGS: Final = ("month first", "day first")

_MAY_SPELL: Final = re.compile(rf"\s*[-+\u2212(.,]?\s?(?:{CURRENCY}|\d)|[a-zA-Z]{{3,9}}[-/., ]")


def has_much_to_read(texts: Iterable[str]) -> bool:
    """Return whether a column with these distinct texts is read, and not only matched."""
    return points_of(texts) >= ENOUGH_POINTS


def points_of(texts: Iterable[str]) -> int:
    """Return how much there is to read in distinct texts, or at least `ENOUGH_POINTS`.

    The points of parts add up, so no order of rows or ranks changes whether they are enough.
    """
    points = 0
    for text in texts:
        if _MAY_SPELL.match(text) and any(not math.isnan(own(text)) for own in SPELLINGS.values()):
            points += _FOR_SPELLING
        elif gaps := len(_GAP.findall(text[:ENOUGH_POINTS].strip())):
            points += _FOR_GAP * gaps
        elif len(text) > 3 and not any(map(str.isdigit, text)):
            points += _FOR_WORD
        if points >= ENOUGH_POINTS:
            break
    return points
