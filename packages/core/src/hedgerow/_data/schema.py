"""The features of a model, and the encoding of a table to match."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, cycle
from typing import Any, Final, Literal, Self

import numpy as np

from hedgerow.interfaces import (
    DataError,
    Features,
    Flags,
    Floats,
    HostArray,
    ParameterError,
    Sums,
    Trees,
)
from hedgerow.interfaces.dtypes import is_sparse

from .columns import Column, ColumnKind
from .derived import Combination, Derivation
from .derived.combiner import Combiner
from .feature import Feature
from .inputs import is_arrow
from .iso_8601 import TIME_KINDS
from .names import find_columns
from .orders import Order
from .tables import Table, assemble

#: In up to this many rows, an array's category codes are found sooner by cell than by column.
_FEW_ROWS: Final = 64

#: LightGBM takes a number of at most this size for zero.
NEAR_ZERO: Final = float(np.float32(1e-35))

_FILLED_CELLS: Final = 2**22


@dataclass(frozen=True)
class Schema:
    """A model's input columns, and the features that it makes of them for its trees.

    Each column is a feature, and is followed by any that are derived from it. A schema depends on
    the data's values alone, not on how they were held.
    """

    columns: tuple[Feature, ...]
    #: The texts that meant a missing value in the training file. Numbers among them still do.
    missing_markers: tuple[str, ...] = ()
    derived: tuple[Derivation, ...] = ()  #: in the order of their last columns
    #: LightGBM's `zero_as_missing`: whether a plain number within `NEAR_ZERO` of zero is missing.
    zero_is_missing: bool = False
    #: By position, the order that a column's type declared. No model keeps it unless `ordered`.
    declared_orders: Mapping[int, Order] = field(default_factory=dict, compare=False)

    @classmethod
    def build(
        cls,
        names: Sequence[str] | None,
        kinds: Sequence[ColumnKind],
        levels: dict[int, Iterable[Any]],
    ) -> Self:
        """Make a schema. `levels` has the values of each categorical column, in any order."""
        if names is None:
            # Sparse data may have millions of columns, and these can share one object.
            shared = {kind: Feature(None, kind) for kind in set(kinds)}
            columns = [shared[kind] for kind in kinds]
        else:
            columns = list(map(Feature, names, kinds))
        for j, values in levels.items():
            categories = values if kinds[j] == "text" else map(_canonical, values)
            columns[j] = Feature(columns[j].name, kinds[j], tuple(sorted(set(categories))))
        return cls(tuple(columns))

    def changed(self, columns: Mapping[int, Feature]) -> Self:
        """Return the schema with these columns in place of those at their positions."""
        if not columns:
            return self
        return replace(self, columns=tuple(map(columns.get, range(len(self)), self.columns)))

    def with_date_orders(self, orders: Mapping[str, str]) -> Self:
        """Return the schema with the order in which a file spelled each of these named dates."""
        found = {at: orders.get(self.label(at)) for at in self.date_columns} if orders else {}
        dates = {at: replace(self.columns[at], date_order=own) for at, own in found.items() if own}
        return self.changed(dates)

    def ordered(self, position: int) -> Feature:
        """Return a column with all the categories that its type declared, in their order."""
        own, order = self.columns[position], self.declared_orders[position]
        categories = order if own.kind == "text" else tuple(map(_canonical, order))
        return Feature(own.name, own.kind, categories, is_ordered=True)

    @cached_property
    def ordered_columns(self) -> dict[int, Feature]:
        """By position, the columns whose categories the trees split in their order."""
        return {at: own for at, own in enumerate(self.columns) if own.is_ordered}

    def as_sets(self, trees: Trees) -> Trees:
        """Return the same trees, with a set of categories for each threshold on ordered ones."""
        ordered = [at for at, own in enumerate(self.features) if own.is_ordered]
        if not len(nodes := np.flatnonzero(np.isin(trees.feature, ordered))):
            return trees
        codes = {at: np.arange(len(self.features[at].categories)) for at in ordered}
        sets = [Trees.bitset_of(codes[trees.feature[n]] <= trees.threshold[n]) for n in nodes]
        n_words, threshold = trees.n_words.copy(), trees.threshold.copy()
        n_words[nodes], threshold[nodes] = list(map(len, sets)), 0.0
        places = trees.word_offsets[nodes].repeat(n_words[nodes])
        bitsets = np.insert(trees.bitsets, places, np.concatenate(sets))
        return replace(trees, n_words=n_words, threshold=threshold, bitsets=bitsets)

    def deriving(self, more: Iterable[Derivation]) -> Self:
        """Return the schema with these derivations too, each after any others of its column."""
        derived = sorted([*self.derived, *more], key=lambda own: own.columns[-1])
        return replace(self, derived=tuple(derived))

    def __len__(self) -> int:
        """Return the number of input columns."""
        return len(self.columns)

    @cached_property
    def derived_features(self) -> dict[int, tuple[Derivation, Feature]]:
        """By its number among all features, each derived one with what computes it."""
        found: dict[int, tuple[Derivation, Feature]] = {}
        for own in self.derived:
            inputs = (replace(self.columns[at], name=self.label(at)) for at in own.columns)
            for feature in own.features(*inputs):
                found[own.columns[-1] + 1 + len(found)] = own, feature
        return found

    def numbers_of(self, derivation: Derivation) -> list[int]:
        """Return the numbers of a derivation's features."""
        return [number for number, (own, _) in self.derived_features.items() if own is derivation]

    @cached_property
    def combinations(self) -> list[Combination]:
        """The derivations that need only two columns' encoded values."""
        return [own for own in self.derived if isinstance(own, Combination)]

    @cached_property
    def combined_features(self) -> list[int]:
        """The numbers of the `combinations`' features."""
        return [number for own in self.combinations for number in self.numbers_of(own)]

    @cached_property
    def readings(self) -> list[Derivation]:
        """The other derivations, which read dates and texts."""
        return [own for own in self.derived if not isinstance(own, Combination)]

    @cached_property
    def combiner(self) -> Combiner:
        return Combiner({own: self.numbers_of(own) for own in self.combinations}, self.places)

    @cached_property
    def features(self) -> Sequence[Feature]:
        """All that the trees split on, in the order of their numbers."""
        features = list(self.columns)
        for number, (_, feature) in self.derived_features.items():
            features.insert(number, feature)
        return features

    @cached_property
    def places(self) -> Sums:
        """Each input column's number as a feature, and then the number of features."""
        return np.delete(np.arange(len(self.features) + 1), list(self.derived_features))

    def columns_with(self, features: range) -> range:
        """Return the input columns of a rank that has these features."""
        return range(*self.places.searchsorted([features.start, features.stop]).tolist())

    def label(self, position: int) -> str:
        """Return an input column's name, which is x0, x1 and so on if they have none."""
        name = self.columns[position].name
        return f"x{position}" if name is None else name

    def by_column(self, amounts: Floats, axis: int = 0) -> Floats:
        """Add up amounts for each feature by input column. Several columns get equal shares."""
        if not self.derived:
            return amounts
        totals = amounts.take(self.places[:-1], axis)
        into, parts = np.moveaxis(totals, axis, 0), np.moveaxis(amounts, axis, 0)
        for number, (own, _) in self.derived_features.items():
            into[list(own.columns)] += parts[number] / len(own.columns)
        return totals

    @cached_property
    def open_columns(self) -> list[int]:
        """The positions of the columns whose texts are read."""
        return [at for at in self.raw_columns if self.columns[at].is_open]

    @cached_property
    def raw_columns(self) -> list[int]:
        """The positions of the dates and the open texts, from which features may be derived."""
        is_possible = ~self._takes_numbers
        return [
            at
            for at in np.flatnonzero(is_possible).tolist()
            if self.columns[at].is_open or self.columns[at].is_date
        ]

    @cached_property
    def names(self) -> tuple[str, ...] | None:
        return tuple(column.name for column in self.columns if column.name is not None) or None

    @cached_property
    def n_categories(self) -> Sums:
        """Each feature's number of categories, or zero if trees split it at thresholds."""
        sizes = [0 if own.is_ordered else len(own.categories) for own in self.features]
        counts = np.array(sizes, np.int64)
        counts.flags.writeable = False
        return counts

    @cached_property
    def absent_is_missing(self) -> HostArray:
        """The features for which an absent entry of a sparse table is missing, and not zero."""
        flags = np.array([column.absent_is_missing for column in self.columns], bool)
        return np.flatnonzero(flags | (self._takes_numbers & (0 in self.missing_numbers)))

    @cached_property
    def are_numbers(self) -> list[bool]:
        """Whether each column takes plain numbers as they are."""
        return [own.kind in ("number", "empty") and not own.categories for own in self.columns]

    @cached_property
    def date_columns(self) -> list[int]:
        """The positions of the features that hold dates, or else times of day or durations."""
        return [at for at, own in enumerate(self.columns) if own.kind in TIME_KINDS]

    @cached_property
    def missing_numbers(self) -> HostArray:
        return marked_numbers(self.missing_markers + ("0",) * self.zero_is_missing)

    @cached_property
    def _takes_numbers(self) -> Flags:
        return np.array(self.are_numbers)

    @cached_property
    def _takes_matrix(self) -> bool:
        return bool(self._takes_numbers.all())

    @cached_property
    def _code_columns(self) -> tuple[Sums, list[Feature]] | None:
        """The columns of another library's category codes, if all the others are plain numbers."""
        places = np.flatnonzero(~self._takes_numbers)
        columns = [self.columns[at] for at in places]
        are_codes = all(own.takes_codes or own.truncates_codes for own in columns)
        return (places, columns) if columns and are_codes else None

    def encode(self, table: Table, unknown_category: str = "missing") -> Features:
        """Return a table of all the input columns as the features that the trees compare."""
        inputs = self.encode_inputs(table, unknown_category)
        if not self.derived:
            return inputs
        cells = {} if table.is_blank else self.raw_cells(table, range(len(self)))
        derived = self.derive(cells) if cells else ()
        return self.combiner.fill(self.with_derived(inputs, range(len(self)), derived))

    def raw_cells(self, table: Table, owned: range) -> dict[int, Column]:
        """Return by position those of `raw_columns` that are in a table of the `owned` columns."""
        if table.is_blank or not (wanted := [at for at in self.raw_columns if at in owned]):
            return {}
        positions = self._find(table, slice(owned.start, owned.stop))
        cells = {at: table.column(int(positions[at - owned.start])) for at in wanted}
        return {at: self.columns[at].conformed(own) for at, own in cells.items()}

    def derive(self, cells: Mapping[int, Any] | Sequence[Any]) -> Iterator[tuple[int, Any]]:
        """Yield each feature of the `readings` by its number, from columns or a row's cells."""
        inputs = {at: self.columns[at].reading(cells[at]) for at in self.derived_from}
        values = (own.compute(*map(inputs.get, own.columns)) for own in self.readings)
        return zip(self._read_features, chain.from_iterable(values), strict=True)

    @cached_property
    def _read_features(self) -> list[int]:
        return [number for own in self.readings for number in self.numbers_of(own)]

    @cached_property
    def derived_from(self) -> set[int]:
        """The positions of the input columns that the `readings` need."""
        return {at for own in self.readings for at in own.columns}

    def with_derived(
        self, inputs: Features, owned: range, derived: Iterable[tuple[int, HostArray]]
    ) -> HostArray:
        """Return the encoded `owned` columns, with these values for the features of the numbers."""
        first, stop = self.places[[owned.start, owned.stop]].tolist()
        inputs = inputs.toarray() if is_sparse(inputs) else inputs
        parts = [(self.places[owned.start : owned.stop] - first, inputs)]
        placed = ((number - first, values) for number, values in derived)
        return assemble((inputs.shape[0], stop - first), chain(parts, placed))

    def encode_inputs(
        self,
        table: Table,
        unknown_category: Literal["missing", "error"] | str = "missing",
        owned: range | None = None,
    ) -> Features:
        """Return the input columns as floats. With `owned`, the table holds only those."""
        if unknown_category not in ("missing", "error"):
            raise ParameterError(
                f"unknown_category must be 'missing' or 'error', not {unknown_category!r}."
            )
        owned = range(len(self.columns)) if owned is None else owned
        if table.is_blank:
            return np.empty((0, len(owned)), np.float32)
        if (filled := self.absent_is_missing).size and table.n_columns == len(owned):
            own = filled[(filled >= owned.start) & (filled < owned.stop)]
            table = table.with_absent_missing(own - owned.start)
        if self._takes_matrix and table.n_columns == len(owned):
            matrix = table.matrix()
            if matrix is not None:
                return self.unmarked(matrix, owned)
        is_small = table.n_rows <= _FEW_ROWS and table.n_columns == len(owned) == len(self)
        if is_small and self._code_columns and unknown_category == "missing":
            matrix = table.matrix()
            if isinstance(matrix, np.ndarray):
                return self.unmarked(_with_codes(matrix, *self._code_columns), owned)
        return self.encoder(table, unknown_category, owned)(range(len(owned)))

    def encoder(self, table: Table, unknown: str, owned: range) -> Callable[[range], Features]:
        """Return a function that encodes a run of the owned columns: all, unless of a frame."""
        part = slice(owned.start, owned.stop)
        positions, columns = self._find(table, part), self.columns[part]
        recoded = ~(self._takes_numbers[part] & table.plain()[positions])

        def recode(j: int) -> HostArray:
            return columns[j].encode(table.column(int(positions[j])), unknown)

        def encode(run: range) -> Features:
            if len(run) == 1 < len(owned):
                features = recode(run.start)[:, None]
            else:
                some = slice(run.start, run.stop)
                features = table.features(positions[some], recoded[some], lambda j: recode(run[j]))
            return self.unmarked(features, owned[run.start : run.stop])

        return encode

    def unmarked(self, features: Features, columns: range) -> Features:
        """Return the features with NaN for the numbers that mark a missing value."""
        if not len(self.missing_numbers):
            return features
        if not (isinstance(features, np.ndarray) or is_sparse(features)):
            raise DataError("This model has markers of missing values, so copy X to the host.")
        features, is_plain = features.copy(), self._takes_numbers[columns.start : columns.stop]
        values = features.data if is_sparse(features) else features
        with np.errstate(over="ignore"):
            marked = np.isin(values, self.missing_numbers.astype(values.dtype))
        if self.zero_is_missing:
            marked |= np.abs(values) <= NEAR_ZERO
        values[marked & (is_plain[features.indices] if values.ndim == 1 else is_plain)] = np.nan
        return features

    def batches(self, X: Any) -> Iterable[Any]:
        """`X` in runs of rows, if encoding it at once could take much more memory than it has.

        That is so for an Arrow table, which may be a mapped file, if absent entries are filled, and
        if an array is copied to make room for derived features.
        """
        if type(X) is np.ndarray and not (self.derived and X.ndim == 2):
            return [X]
        width = len(self.absent_is_missing) if is_sparse(X) else len(self) * is_arrow(X, "Table")
        if self.derived and (is_sparse(X) or type(X) is np.ndarray):
            width = len(self.features)
        if not width or X.shape[0] <= (step := _FILLED_CELLS // width + 1):
            return [X]
        rows = X.tocsr() if is_sparse(X) else X
        return (rows[start : start + step] for start in range(0, X.shape[0], step))

    def position_warning(self, names: Sequence[str] | None, estimator: str) -> str | None:
        """Return scikit-learn's warning if only one of a table and the model has column names."""
        if (names is None) == (self.names is None):
            return None
        # A file cannot be without names, so an array's columns are saved as "0", "1" and so on.
        if all(name == str(at) for at, name in enumerate(names or self.names or ())):
            return None
        if names is None:
            return (
                f"X does not have valid feature names, but {estimator} was fitted with feature "
                "names"
            )
        return f"X has feature names, but {estimator} was fitted without feature names"

    def _find(self, table: Table, part: slice) -> HostArray:
        if self.names is not None and table.names is not None:
            return np.array(find_columns(self.names[part], table.names, table.role), np.intp)
        expected = part.stop - part.start
        if table.n_columns != expected:
            noun = "features" if table.role == "X" else "columns"
            raise DataError(
                f"{table.role} has {table.n_columns} {noun}, but Hedgerow is expecting "
                f"{expected} {noun} as input."
            )
        return np.arange(expected)


def _with_codes(matrix: HostArray, places: Sums, columns: list[Feature]) -> HostArray:
    """Return a few rows of numbers, with the codes of these columns at their places."""
    cells = matrix.take(places, 1).ravel().tolist()
    codes = [
        own.code_of_number(cell) if (code := own.positions.get(cell)) is None else code
        for own, cell in zip(cycle(columns), cells)
    ]
    if codes == cells:
        return matrix
    features = matrix.copy()
    features[:, places] = np.array(codes, matrix.dtype).reshape(-1, len(places))
    return features


def marked_numbers(markers: Iterable[str]) -> HostArray:
    """Those markers of missing values that spell numbers."""
    numbers = []
    for marker in markers:
        with suppress(ValueError):
            numbers.append(float(marker))
    return np.array(numbers)


def _canonical(number: float) -> float:
    """Return one spelling for True, 1 and 1.0, and one for both zeros."""
    return int(number) if isinstance(number, int) or number.is_integer() else number
