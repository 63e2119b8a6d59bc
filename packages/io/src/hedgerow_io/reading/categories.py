"""Reads a column as the categories or classes that a model knows, and counts those it does not."""

import math
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.toolkit.models import Feature
from hedgerow_io.reading import text


@dataclass
class Unseen:
    """How many of a column's values training did not see. They could hide a misreading."""

    count: int = 0
    total: int = 0
    example: str = ""

    def add(self, column: pa.ChunkedArray, is_known: pa.ChunkedArray) -> None:
        """Count some more rows of the column."""
        is_unseen = pc.invert(pc.or_(pc.is_null(column, nan_is_null=True), is_known))
        count = pc.sum(is_unseen, min_count=0).as_py()
        if count and not self.count:
            self.example = text.first_where(column, is_unseen)
        self.count += count
        self.total += len(column)


def known_texts(column: pa.ChunkedArray, feature: Feature) -> pa.ChunkedArray:
    """Return which cells the model will match with one of the feature's categories."""
    distinct = pc.unique(column).drop_null()
    is_known = [not math.isnan(feature.position_of_text(own)) for own in distinct.to_pylist()]
    return pc.is_in(column, distinct.filter(pa.array(is_known, pa.bool_())))


def as_texts(column: pa.ChunkedArray, feature: Feature) -> pa.ChunkedArray:
    """Return a column as text, in which a word such as NA is missing unless it is a category."""

    def spelt(value: object) -> str | None:
        is_marker = value != value or str(value).lower() in text.MISSING_MARKERS
        return (
            None if is_marker and math.isnan(feature.position_of_text(str(value))) else str(value)
        )

    return text.mapped(text.decoded(column), spelt, pa.string())


def as_classes(column: pa.ChunkedArray, label: Feature) -> pa.ChunkedArray:
    """Return labels as text, in the spelling of the model's classes where they are known."""

    def spelt(value: str) -> str:
        position = label.position_of_text(value)
        return value if math.isnan(position) else str(label.categories[int(position)])

    return text.mapped(as_texts(column, label), spelt, pa.string())
