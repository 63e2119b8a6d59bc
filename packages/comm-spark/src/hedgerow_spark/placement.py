"""Giving each rank an equal run of a frame's rows, in the order in which Spark collects them."""

from bisect import bisect_right
from itertools import accumulate
from typing import Any, Final

from pyspark.sql import functions

from hedgerow.interfaces import DataError, ModelColumns, Selection, cluster

from .columns import FrameColumns
from .jobs import SparkJob
from .tables import TableReader

#: Vectors with fewer entries than this share of their places stay sparse.
_SPARSE_BELOW: Final = 0.2


class Placement:
    """The training and evaluation frames of a fit. Creating it checks them, and runs no job."""

    def __init__(self, arguments: Any, model: ModelColumns | None) -> None:
        given, keys = cluster.FitInputs.of(arguments), dict[Any, str]()
        readers: dict[str, TableReader] = {}
        self._frames, self._partitions = list[Any](), list[Any]()
        for features, *others in given.sets:
            if not Selection.suits(given.tables.get(features)):
                raise DataError(f"{features} must be a Spark frame too: use spark.createDataFrame.")
            X = Selection.of(given.tables[features])
            names = [field.name for field in readers["X"].fields] if readers else X.columns
            if missing := set(names) - set(X.columns):
                raise DataError(f"{features} lacks the column {min(missing)!r}.")
            frame = FrameColumns(X.frame, model, keys)
            readers[features] = frame.features(names, features)
            for name in filter(given.tables.__contains__, others):
                if not isinstance(own := given.tables[name], Selection):
                    raise DataError(
                        f"On Spark, {name} must be the name of a column of {features}, or a list "
                        "of names, since rows have no positions. Add it with withColumn."
                    )
                readers[name] = frame.read(own.columns, name, own.is_flat)
            # A shuffle loses the rows' order, so each takes along an id that rises with it.
            row = functions.monotonically_increasing_id().alias("row")
            self._frames.append(frame.frame.select(row, *frame.expressions.values()))
        #: The inputs for a rank, with a `TableReader` in place of each table.
        self.inputs, self.session = given.with_tables(readers), X.frame.sparkSession

    @property
    def shape(self) -> tuple[int, int]:
        return sum(part.n for part in self._partitions[0]), self.inputs.tables["X"].width

    def count(self) -> None:
        """Run a job for each frame, which measures its partitions and its vectors."""
        for frame, names in zip(self._frames, self.inputs.sets, strict=True):
            readers = [self.inputs.tables[name] for name in names if name in self.inputs.tables]
            # If any column were pruned from this query, Spark might choose other partitions for it.
            sums = ["min(row) start", "count(1) n", "max(hash(*))"]
            for key in {field.key for own in readers for field in own.fields if field.places}:
                sums.append(f"max(coalesce({key}.size, array_size({key}.values))) {key}_places")
                sums.append(f"sum(array_size({key}.values)) {key}_entries")
            # The upper bits of a row's id are its partition.
            grouped = frame.groupBy(functions.expr("shiftright(row, 33)"))
            with SparkJob(grouped.agg(*map(functions.expr, sums))) as job:
                job.wait(None)
            if not job.rows:
                raise DataError(f"{names[0]} has no rows.")
            self._partitions.append(sorted(job.rows))
            for reader in readers:
                _size_vectors(reader, job.rows)

    def shares(self, size: int, by: str) -> Any:
        """Return a frame with a partition for each rank. Its column "set" tells the sets apart."""
        # A row of no set for each rank, so that even a rank with no others gets a batch.
        whole = self.session.range(0, size, 1, 1).selectExpr("-1 AS set", "int(id) AS rank")
        for at, (frame, parts) in enumerate(zip(self._frames, self._partitions, strict=True)):
            rank = f"explode(sequence(0, {size - 1}))" if by == "column" else _rank(parts, size)
            own = frame.selectExpr("*", f"{at} AS set", f"{rank} AS rank")
            whole = whole.unionByName(own, allowMissingColumns=True)
        return whole.repartitionById(size, "rank").sortWithinPartitions("row").drop("row", "rank")


def _rank(partitions: list[Any], size: int) -> str:
    """Return SQL for a row's rank. It keeps the order even if the partitions have changed since."""
    before, cases = [0, *accumulate(part.n for part in partitions)], []
    for rank in range(size):
        at = bisect_right(before, first := before[-1] * rank // size) - 1
        cases.append(f"WHEN row >= {partitions[at].start + first - before[at]} THEN {rank}")
    return f"CASE {' '.join(reversed(cases))} ELSE 0 END"


def _size_vectors(reader: TableReader, partitions: list[Any]) -> None:
    for at, field in enumerate(reader.fields):
        if field.places:
            places = max(part[f"{field.key}_places"] or field.places for part in partitions)
            reader.fields[at] = field._replace(places=places)
            entries = sum(part[f"{field.key}_entries"] or 0 for part in partitions)
            is_thin = entries < _SPARSE_BELOW * places * sum(part.n for part in partitions)
            reader.is_sparse = reader.is_matrix and is_thin
