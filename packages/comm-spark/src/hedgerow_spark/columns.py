"""Choosing the columns of a Spark frame, and converting them to what `toPandas` would give."""

from itertools import count
from typing import Any, Final

from pyspark.ml.linalg import VectorUDT
from pyspark.sql import functions, types

from hedgerow.interfaces import DataError, ModelColumns

from .tables import Field, TableReader

_TEXT: Final = types.StringType | types.CharType | types.VarcharType | types.BinaryType
_TIMES: Final = types.DatetimeType | types.DayTimeIntervalType
_PLAIN: Final = types.NumericType | types.BooleanType | types.NullType | _TEXT | _TIMES


class FrameColumns:
    """A frame's columns by their exact names, and the expressions for those that have been read.

    Frames that share `keys` give one key to columns of the same name and type.
    """

    def __init__(self, frame: Any, model: ModelColumns | None, keys: dict[Any, str]) -> None:
        self._types = {field.name: field.dataType for field in frame.schema}
        self.vectors = {name for name, kind in self._types.items() if isinstance(kind, VectorUDT)}
        self._model, self._keys = model, keys
        # Spark would take a dot in a name for a path, and ignore the name's case.
        self.frame = frame.toDF(*(f"_{at}" for at in range(len(frame.columns))))
        self.aliases = dict(zip(frame.columns, self.frame.columns, strict=True))
        self.expressions: dict[str, Any] = {}

    def features(self, names: list[str], argument: str) -> TableReader:
        """Read these columns, or those of them that the model has. The core names any it lacks."""
        model, vectors = self._model, [name for name in names if name in self.vectors]
        known = set(model.names or ()) if model else set()
        if model and not known:
            names = ["features"] if "features" in vectors else vectors or names
        elif model:
            # An imported model may spell its names with underscores for spaces.
            spelt = {name: f"{name}_0" if name in vectors else name for name in names}
            names = [n for n in names if {spelt[n], n.replace(" ", "_")} & known] or names
        if not names:
            raise DataError(f"{argument} has no column of features.")
        reader = self.read(names, argument)
        reader.is_matrix = len(names) == 1 and names[0] in vectors and not known
        for at, field in enumerate(reader.fields):
            if model and field.places:
                places = next(n for n in count(1) if f"{field.name}_{n}" not in known)
                reader.fields[at] = field._replace(places=places if known else model.count)
        return reader

    def read(self, names: list[str], argument: str, is_flat: bool = False) -> TableReader:
        """Add these columns to `expressions`. A vector has one place until it is measured."""
        fields = []
        for name in names:
            kind, column = self._types[name], functions.col(self.aliases[name])
            if name in self.vectors:
                column = functions.unwrap_udt(column)
            elif not isinstance(kind, _PLAIN):
                raise DataError(
                    f"The column {name!r} of {argument} has the type {kind.simpleString()}, which "
                    "cannot be read. Drop it, select the fields of a struct, or convert an array "
                    "of numbers with pyspark.ml.functions.array_to_vector."
                )
            cast = self._cast(name, is_feature=argument.startswith("X"))
            key = self._keys.setdefault((name, cast or kind.json()), f"c{len(self._keys)}")
            self.expressions[key] = (column.cast(cast) if cast else column).alias(key)
            fields.append(Field(name, key, 1 if name in self.vectors else None))
        return TableReader(fields, is_flat)

    def _cast(self, name: str, is_feature: bool) -> str | None:
        kind, zoned = self._types[name], self._model.zoned if self._model else ()
        if isinstance(kind, types.TimestampType) and name not in zoned:
            return "timestamp_ntz"  # the time on the clock in the session's zone
        # Python converts decimals one at a time, but labels and identifiers need all their digits.
        is_fraction = isinstance(kind, types.DecimalType) and kind.scale > 0 and is_feature
        return "double" if is_fraction or isinstance(kind, types.NullType) else None
