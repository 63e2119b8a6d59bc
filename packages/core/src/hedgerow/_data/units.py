"""The units of numbers in text, so that 2 kg is never compared with 500 g.

A unit is a text such as "$", "month" or "$/day". Exports run its pattern in RE2.
"""

import math
import re
from collections.abc import Callable
from functools import cache
from typing import Final

from .spellings import CURRENCY, LAST_DIGIT, MINUS, SCALE_WORDS, SPACES, in_any_case, power_of

_SCALES: Final = "|".join(SCALE_WORDS.values())

#: Units that change a number's size or sign. A bare number cannot be compared with those.
_CHANGING: Final = re.compile(
    rf"{CURRENCY}?(?:{_SCALES}|t|tn|trillion|mio|mrd|mil|l|lakh|lac|cr|crore|dr|[%‰千万萬亿億])"
    rf"{CURRENCY}?"
)

#: The numbers that `float` reads, whose digits may be of any script.
_BARE: Final = re.compile(r"[-+]?(?:\d+\.?|\.\d)\d*(?:[eE][-+]?\d+)?")

#: These endings are one unit, named by the last.
_ORDINALS: Final = ("st", "nd", "rd", "th")

#: What may close a number in any unit: a bracket, a minus, a stop, or the ",-" of a whole price.
_CLOSING: Final = rf"(?:[.,]-|[-{MINUS}).])?"

#: A number's currency, if that comes first, and what follows its last digit.
_AROUND_DIGITS: Final = re.compile(
    rf"(?s)(?:\D*?({CURRENCY}))?.*{LAST_DIGIT}(\D*?){_CLOSING}", re.ASCII
)


def unit_of(text: str) -> str:
    """Return the unit of a text that spells a number, in lower case and in the singular."""
    if not (found := _AROUND_DIGITS.fullmatch(text := text.strip())):
        return ""
    word = "" if power_of(text) else re.sub("[A-Z]", lambda own: own[0].lower(), found[2])
    # The s of "ms" makes no plural.
    word = word.removesuffix("s") if len(word) > len("ms") else word
    return (found[1] or "") + (_ORDINALS[-1] if word in _ORDINALS else word)


def takes_bare_numbers(unit: str) -> bool:
    """Return whether a number without any unit is taken to be in this one."""
    return not _CHANGING.fullmatch(unit)


@cache
def unit_pattern(unit: str) -> re.Pattern[str]:
    """Return a pattern that tells which of the texts that spell numbers are in this unit.

    The currency may come first or last, or be left out. A unit that names none takes any.
    """
    currency, word = CURRENCY, unit
    if re.match(CURRENCY, unit):
        currency, word = re.escape(unit[0]), unit[1:]
    words = "|".join(_ORDINALS) if word in _ORDINALS else re.escape(word) + "s?" * (len(word) > 1)
    ending = f"{currency}?(?:{in_any_case(words)})" + "?" * takes_bare_numbers(unit)
    no_currency = CURRENCY.replace("[", "[^")
    sign, digits = f"[-+{MINUS}({SPACES}]*", f"{no_currency}*{LAST_DIGIT}"
    scaled = "" if word else rf"|{sign}{currency}{digits}(?:{in_any_case(_SCALES)})\)?"
    return re.compile(f"{sign}{currency}?{digits}{ending}{_CLOSING}{scaled}", re.ASCII)


def number_in_unit(read: Callable[[str], float], unit: str, text: str) -> float:
    """Return the number that `read` finds in a text, or NaN if the text has another unit."""
    if math.isnan(number := read(text)):
        return number
    is_bare = _BARE.fullmatch(text := text.strip())
    fits = takes_bare_numbers(unit) if is_bare else unit_pattern(unit).fullmatch(text)
    return number if fits else math.nan
