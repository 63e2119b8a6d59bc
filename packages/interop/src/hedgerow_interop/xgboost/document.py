"""Parsing an XGBoost file into fields, whose errors give their path in the document."""

import json
import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hedgerow.interfaces import Floats, HostArray, Sums

from ..common import as_float32
from .ubjson import parse_ubjson


@dataclass(frozen=True)
class Field:
    """A JSON value and its path. Accessors raise `ValueError` for a value of the wrong type."""

    value: Any
    path: str

    def fault(self, words: str) -> ValueError:
        return ValueError(f"{self.path or 'it'} {words}")

    def __contains__(self, key: str) -> bool:
        return key in self._of(dict, "an object")

    def __getitem__(self, key: str) -> Self:
        if key not in self:
            raise self.fault(f"has no {key!r}")
        return type(self)(self.value[key], f"{self.path}.{key}" if self.path else key)

    def get(self, key: str, default: Any) -> Self:
        return self[key] if key in self else type(self)(default, f"{self.path}.{key}")

    def items(self) -> list[Self]:
        values = self._of(list, "a list")
        return [type(self)(value, f"{self.path}[{at}]") for at, value in enumerate(values)]

    def text(self) -> str:
        return str(self._of(str, "text"))

    def integers(self, count: int | None = None) -> Sums:
        return self._array({int, bool}, np.int64, "whole numbers", count)

    def floats(self, count: int | None = None) -> Floats:
        """Return a list of numbers as float64, rounded to float32 as XGBoost holds them."""
        return as_float32(self._array({int, float}, np.float64, "numbers", count)).astype(float)

    def count_in_text(self) -> int:
        """Parse a count that is stored as text, as XGBoost's settings are."""
        if not re.fullmatch("[0-9]{1,10}", self.text()):
            raise self.fault(f"is {self.value!r:.40}, not a count")
        return int(self.value)

    def numbers_in_text(self) -> HostArray:
        """Parse text that holds one finite float32 or a list of them."""
        try:
            numbers = as_float32([float(part) for part in self.text().strip("[](),").split(",")])
        except ValueError:
            numbers = as_float32([np.nan])
        if not np.isfinite(numbers).all():
            raise self.fault(f"is {self.value!r:.40}, not finite numbers as text")
        return numbers

    def _of(self, kind: type, words: str) -> Any:
        if not isinstance(self.value, kind):
            raise self.fault(f"is not {words}")
        return self.value

    def _array(self, kinds: set[type], dtype: type, words: str, count: int | None) -> HostArray:
        if not set(map(type, self._of(list, "a list"))) <= kinds:
            raise self.fault(f"is not a list of {words}")
        if count not in (None, len(self.value)):
            raise self.fault(f"has {len(self.value):,} entries where {count:,} are needed")
        try:
            return np.array(self.value, dtype)
        except OverflowError:
            raise self.fault("has a number that is too large") from None


def parse(content: bytes) -> Field:
    """Parse JSON, or the UBJSON that XGBoost writes unless a file's name ends in ``.json``."""
    try:
        if re.match(rb"\{[LlIiU$#]", content):
            return Field(parse_ubjson(content), "")
        if re.match(rb"(\xef\xbb\xbf)?\s*\{", content):
            return Field(json.loads(content, strict=False), "")
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"its JSON or UBJSON is truncated or damaged: {error}") from None
    raise ValueError(
        "it is neither JSON nor UBJSON. If it is in the old binary format, load it with XGBoost "
        "3.0 or earlier and call save_model('model.json')"
    )
