"""From a data set's labels, weights and margins as they were given to those of one fit."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from hedgerow._data import Targets, labels_on, on_host, read_margins, weights_on
from hedgerow._data.censoring import read_bounds
from hedgerow._data.columns import Column
from hedgerow._data.ties import number_ties, read_queries, read_ties, read_times
from hedgerow._distributed.layout import Layout
from hedgerow.interfaces import (
    MAX_ROWS,
    Array,
    Collective,
    DataError,
    Flags,
    Floats,
    HostArray,
    Objective,
    SingleRank,
    Sums,
)

from .digests import cell_sum
from .given import GivenLabels
from .rows import Rows

#: Each row's query or group as a coded column, or its times as an array.
Ties: TypeAlias = Column | Floats


@dataclass(frozen=True)
class LabelLoader:
    """Encodes labels as a model does, masks the NaN ones, and drops rows without weight."""

    layout: Layout
    targets: Targets
    objective: Objective
    target_weights: Floats | None = None
    replaced_margin: HostArray | float = 0.0

    @property
    def n_outputs(self) -> int:
        return self.targets.n_outputs * self.objective.outputs_per_target

    def load(
        self, name: str, given: GivenLabels, n_rows: int | None, taken: Sums | None = None
    ) -> Rows:
        """Read the labels of X's `n_rows`, or of those `taken`. Without columns, it is None."""
        layout, ops, repeats = self.layout, self.layout.backend, self.objective.outputs_per_target
        reports = layout.ranks.allgather_objects(
            (given.groups is not None, given.timestamps is not None)
        )
        has_groups, has_times = map(any, zip(*reports, strict=True))
        with layout.ranks.together():
            arrays = self._read(name, given, n_rows)
            ties = self._read_ties(name, given, len(arrays[0]), has_groups, has_times)
            if taken is not None:
                ties = {field: _of_rows(own, taken) for field, own in ties.items()}
                rows = ops.to_device(taken)
                arrays = [a if a is None else ops.xp.take(a, rows, axis=0) for a in arrays]
            self._check_labels(name, arrays[0])
        self._check_ranks_agree(name, arrays, ties)
        labels, weights, offsets = arrays
        if repeats > 1:
            labels = ops.xp.repeat(labels, repeats, axis=1)
            if weights is not None and weights.shape[1] > 1:
                weights = ops.xp.repeat(weights, repeats, axis=1)
        labels, weights, kept = _masked(layout, labels, weights)

        counts = np.concatenate(layout.row_ranks.allgather(np.array([len(labels)]))).tolist()
        with layout.ranks.together():
            if sum(counts) == 0:
                raise DataError(f"The {name} has no rows, or only rows whose weight is zero.")
            if sum(counts) > MAX_ROWS:
                raise DataError(f"The {name} has {sum(counts):,} rows; the limit is {MAX_ROWS:,}.")
        if kept is not None:
            offsets = None if offsets is None else offsets[kept]
            ties = {field: _of_rows(own, ops.to_host(kept)) for field, own in ties.items()}
        by_output = None if self.target_weights is None else self.target_weights.repeat(repeats)
        return Rows(
            ops=ops,
            collective=layout.row_ranks,
            labels=ops.xp.ascontiguousarray(labels),
            weights=weights,
            first_row=sum(counts[: layout.row_ranks.rank]),
            n_rows=sum(counts),
            output_weights=by_output,
            peers=layout.column_ranks,
            task=self.targets.task,
            offsets=offsets,
            kept=kept,
            **{field: _numbered(own, layout.row_ranks) for field, own in ties.items()},
        )

    def _read(self, name: str, given: GivenLabels, n_rows: int | None) -> list[Array]:
        ops = self.layout.backend
        labels = labels_on(ops, self.targets, given.y)
        if n_rows not in (None, len(labels)):
            raise DataError(
                f"The {name} has inconsistent numbers of samples: X has {n_rows:,} rows, and y "
                f"has {len(labels):,}."
            )
        weights = weights_on(ops, given.sample_weight, len(labels), labels.shape[1])
        if self.targets.task == "multiclass" and weights is not None and weights.shape[1] > 1:
            raise DataError("A multiclass target takes one sample weight per row.")
        n_outputs = labels.shape[1] * self.objective.outputs_per_target
        offsets = read_margins(ops, given.base_margin, len(labels), n_outputs, self.replaced_margin)
        return [ops.to_device(labels), None if weights is None else ops.to_device(weights), offsets]

    def _read_ties(
        self, name: str, given: GivenLabels, n_rows: int, has_groups: bool, has_times: bool
    ) -> dict[str, Ties]:
        """Read what ties a row to others, by the name of its field in `Rows`.

        A rank with no rows may lack the groups or times that the others have.
        """
        ops, ties = self.layout.backend, dict[str, Ties]()
        if self.targets.task == "ranking":
            ties["queries"] = read_queries(on_host(ops, given.qid), n_rows, name)
        if self.targets.task == "survival":
            ties["bounds"] = self._read_bounds(name, given)
        if has_groups:
            ties["groups"] = read_ties(on_host(ops, given.groups), "groups", n_rows, name).coded()
        if has_times:
            ties["times"] = read_times(on_host(ops, given.timestamps), n_rows, name)
        return ties

    def _read_bounds(self, name: str, given: GivenLabels) -> Floats:
        lower, upper = (bounds := read_bounds(given.y)).T
        if (
            not self.objective.takes_intervals
            and (vague := (lower < upper) & (upper < np.inf)).any()
        ):
            row = int(vague.argmax())
            raise DataError(
                f"The objective {self.objective.name} needs each event's exact time, but the "
                f"{name} has one between {lower[row]:g} and {upper[row]:g} in row {row}. Use "
                "objective='survival:aft'."
            )
        return bounds

    def _check_labels(self, name: str, labels: Array) -> None:
        ops, xp, rule = self.layout.backend, self.layout.backend.xp, self.objective.label_rule
        if rule is None:
            return
        wide = xp.astype(labels, xp.float64)
        if xp.any(wrong := ~rule.holds(wide) & ~xp.isnan(wide)):
            row, at = np.argwhere(ops.to_host(wrong))[0].tolist()
            target = self.targets.names[at] if self.targets.names else at
            raise DataError(
                f"The objective {self.objective.name} needs labels {rule.wanted}, but the {name} "
                f"has {float(wide[row, at]):g} in row {row} of target {target!r}."
            )

    def _check_ranks_agree(self, name: str, arrays: list[Array], ties: dict[str, Ties]) -> None:
        layout, digests = self.layout, None
        if layout.column_ranks.size > 1:
            tables = [on_host(layout.backend, array) for array in arrays]
            tables += [np.column_stack([_numbered(own, SingleRank())]) for own in ties.values()]
            digests = tuple(map(cell_sum, tables))
        reports = layout.ranks.allgather_objects((arrays[2] is not None, digests))
        with layout.ranks.together():
            if len({has_margin for has_margin, _ in reports}) > 1:
                raise DataError(f"Only some ranks have a base_margin for the {name}.")
            if len(set(reports)) > 1:
                raise DataError(
                    f"The ranks have different labels, weights or margins for the {name}, or other "
                    "groups or times. Under data_split='column' each passes all of them, in the "
                    "same row order."
                )


def check_every_target_has_weight(rows: Rows, targets: Targets) -> None:
    """Raise if a target has nothing to learn from: no label with a weight, or no event."""
    if not (totals := rows.total_weights).all():
        at = int(totals.argmin()) * targets.n_columns // len(totals)
        target = targets.names[at] if targets.names else at
        rows.refuse(f"The target {target!r} has no label whose weight is above zero.")
    if targets.task == "survival" and not rows.column_sums(rows.labels).any():
        rows.refuse(
            f"The training set has no event: all its {rows.n_rows:,} rows, from row 0 on, are "
            "censored. Check that an event is 1 or true where it happened."
        )


def check_some_can_be_held_out(rows: Rows) -> None:
    """Raise if all rows are of one group, or of one time."""
    for argument, own in (("groups", rows.groups), ("timestamps", rows.times)):
        if own is not None:
            ends = np.array([np.max(sign * own * 1.0, initial=-np.inf) for sign in (1, -1)])
            last, negated_first = rows.collective.allreduce(ends, "max")
            if last == -negated_first:
                rows.refuse(
                    f"{argument} has one value for all {rows.n_rows:,} training rows, which is "
                    "too few to hold any out. Leave it out, or check its column."
                )


def _of_rows(ties: Ties, rows: Sums | Flags) -> Ties:
    if not isinstance(ties, Column):
        return ties[rows]
    assert ties.codes is not None
    return replace(ties, codes=ties.codes[rows])


def _numbered(ties: Ties, ranks: Collective) -> Any:
    return number_ties(ties, ranks) if isinstance(ties, Column) else ties


def _masked(layout: Layout, labels: Array, weights: Array | None) -> tuple[Array, Array, Array]:
    """Return the labels without NaN, float32 weights or None, and the flags of the rows kept."""
    xp, kept = layout.backend.xp, None
    masked = xp.isnan(labels)
    own = [bool(xp.any(masked)), 0 if weights is None else weights.shape[1]]
    any_masked, weight_columns = layout.row_ranks.allreduce(np.array(own, np.int64), "max").tolist()
    if not (any_masked or weight_columns):
        return labels, None, None
    weights = layout.backend.to_device(np.ones((1, 1))) if weights is None else weights
    weights = xp.astype(weights, xp.float64)
    weights = xp.where(masked, 0.0, weights) if any_masked else weights
    weights = xp.broadcast_to(weights, (len(labels), max(weights.shape[1], weight_columns)))
    labels = xp.where(weights > 0, labels, 0)
    if not xp.all(weighty := xp.any(weights > 0, axis=1)):
        labels, weights, kept = labels[weighty], weights[weighty], weighty

    own = [bool(xp.any(weights != weights[:, :1])), bool(xp.any(weights != 1))]
    by_output, by_row = layout.row_ranks.allreduce(np.array(own, np.int64), "max")
    narrowest = xp.astype(weights if by_output else weights[:, :1], xp.float32)
    return labels, xp.ascontiguousarray(narrowest) if by_row else None, kept
