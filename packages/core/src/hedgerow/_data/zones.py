"""Time zones by name, and the changes of their clocks as plain numbers."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cache
from typing import Any, Final
from zoneinfo import ZoneInfo

from hedgerow.interfaces import DataError

UTC: Final = "UTC"

#: The changes from 1900 to 2100 are kept, and looked for once a week.
_FIRST, _LAST, _WEEK = -2_208_988_800, 4_102_444_800, 7 * 86_400


def zone_name(zone: Any) -> str:
    """Return one name for a zone, or for a fixed offset, from whichever library it came."""
    name = zone if isinstance(zone, str) else getattr(zone, "key", getattr(zone, "zone", None))
    name = name or getattr(zone, "_filename", "").partition("zoneinfo/")[2]  # dateutil's
    if not name and (offset := zone.utcoffset(None)):
        hours, minutes = divmod(abs(offset) // timedelta(minutes=1), 60)
        name = f"{'-' if offset.days < 0 else '+'}{hours:02}:{minutes:02}"
    return UTC if name.removeprefix("Etc/").upper() in ("", UTC, "+00:00") else str(name)


def common_zone(names: Iterable[str | None]) -> str | None:
    """Return the zone of a column from those of its parts. If they differ, that is UTC."""
    known = set(filter(None, names))
    return UTC if len(known) > 1 else next(iter(known), None)


@cache
def clock_changes(name: str | None) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the moments at which a zone's offset changes, and the offsets around them."""
    if name in (None, UTC):
        return (), (0,)
    if fixed := re.fullmatch(r"([-+])(\d\d):?(\d\d)", name):
        return (), (int(fixed[1] + "60") * (60 * int(fixed[2]) + int(fixed[3])),)
    try:
        zone = ZoneInfo(name)
    except (KeyError, ValueError):
        raise DataError(
            f"This machine does not know the time zone {name!r}. Install the package tzdata, or "
            "convert the dates to UTC."
        ) from None
    epoch = datetime(1970, 1, 1, tzinfo=ZoneInfo(UTC))

    def offset_at(moment: int) -> int:
        offset = (epoch + timedelta(seconds=moment)).astimezone(zone).utcoffset()
        return int(offset.total_seconds()) if offset else 0

    changes, offsets = [], [offset_at(_FIRST)]
    for start in range(_FIRST, _LAST, _WEEK):
        if (offset := offset_at(start + _WEEK)) != offsets[-1]:
            week = range(start, start + _WEEK)
            changes.append(start + bisect_left(week, True, key=lambda t: offset_at(t) == offset))
            offsets.append(offset)
    return tuple(changes), tuple(offsets)
