"""The public `Dataset`, and the checks that one suits a fit."""

import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np

from hedgerow._advice import advising
from hedgerow._data import declared_categories, is_on_device, on_host
from hedgerow._data.agreement import pick_columns
from hedgerow._data.ties import read_queries, read_ties, read_times
from hedgerow._params.checking import checked
from hedgerow._params.config import TreeConfig
from hedgerow._params.execution import open_backend, open_collective
from hedgerow._progress import phase
from hedgerow._words import listed
from hedgerow.interfaces import (
    Batches,
    Collective,
    DataError,
    HostArray,
    ParameterError,
    TreeBackend,
)

from .given import GivenData, GivenLabels, with_named_columns
from .ordering import in_order
from .scanning.launched import Launched
from .scanning.scan import Scan, Scratch
from .settings import TableSettings
from .state import DatasetState
from .subsets import row_numbers

_DEFAULT_BINS = 256
_USUAL_SETTINGS = TableSettings(_DEFAULT_BINS, None, None, "row", "cpu")


class Dataset:
    """A table that is binned once, for any number of fits: ``model.fit(Dataset(X, y))``.

    It keeps the bins, any dates and free text, and its own copy of the labels, weights and margins,
    and lets `X` go. Several threads may fit on it at once. `docs/data.md` has the details.

    The arguments up to `qid`, and `groups` and `timestamps`, are those of `fit`, and each may name
    columns of `X`. With `like`, the table takes the columns, categories and cuts of that data set,
    as an evaluation set must. `communicator`, `data_split` and `backend` are the estimators', and
    by default those of `like`.
    """

    #: The files that a scan read, which an evaluation set must not share.
    _files: frozenset[object] = frozenset()

    @advising
    def __init__(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        base_margin: Any = None,
        qid: Any = None,
        categorical_features: Sequence[str | int] | None = None,
        max_bin: int = _DEFAULT_BINS,
        *,
        groups: Any = None,
        timestamps: Any = None,
        text_features: Sequence[str | int] | None = None,
        like: "Dataset | None" = None,
        communicator: str | Collective | None = None,
        data_split: str | None = None,
        backend: str | None = None,
    ) -> None:
        asked = max_bin, categorical_features, text_features, data_split, backend
        with self._on_ranks(like, communicator, *asked) as (ops, ranks, parent):
            own = self._settings
            given = GivenLabels(y, sample_weight, base_margin, qid, groups, timestamps)
            X, given = with_named_columns(X, given, ranks, own.data_split)
            with ranks.together():
                self._declared_categories = declared_categories(X)
                given = GivenLabels(*(_copied(ops, argument) for argument in given))
            if parent is None:
                state = DatasetState.read(ops, ranks, X, given, own)
            else:
                state = parent.read_alike(ops, X, given)
            with phase("Binning"):
                self._state: DatasetState = state.binned(ops, own.max_bin, parent)
            _check_ties(ops, self._state)

    @classmethod
    def scan(
        cls,
        source: Any,
        target: str | Sequence[str] | None,
        *,
        weight: str | Sequence[str] | None = None,
        base_margin: str | Sequence[str] | None = None,
        qid: str | None = None,
        groups: str | None = None,
        timestamps: str | None = None,
        drop: str | Sequence[str] = (),
        categorical_features: Sequence[str | int] | None = None,
        text_features: Sequence[str | int] | None = None,
        max_bin: int = _DEFAULT_BINS,
        cache: str | os.PathLike[str] | Scratch | None = None,
        like: "Dataset | None" = None,
        communicator: str | Collective | None = None,
        data_split: str | None = None,
        backend: str | None = None,
    ) -> Self:
        """Read a source a batch at a time, into a data set that gives the model of the whole table.

        `source` is a data file, folder, pattern, list or URL; a PyArrow dataset; a polars lazy
        frame; or a function that returns an iterator of frames, or of ``(X, y)`` pairs with
        ``target=None``. `target`, `weight`, `base_margin`, `qid`, `groups` and `drop` name columns,
        and all others are features, that of `timestamps` too. With `cache`, a folder, the bins stay
        in a file there, which the next scan of the same source reuses. `docs/large-data.md` has
        the details.
        """
        data = cls.__new__(cls)
        columns = {"target": target, "weight": weight, "base_margin": base_margin, "qid": qid}
        asked = max_bin, categorical_features, text_features, data_split, backend
        with data._on_ranks(like, communicator, *asked) as (ops, ranks, parent):
            scan = Scan(ops, ranks, data._settings, parent)
            columns |= {"groups": groups, "timestamps": timestamps, "drop": drop}
            found = scan.run(source, columns, cache, () if like is None else like._files)
            _check_ties(ops, found.state)
        data._state, data._declared_categories, data._files = found
        return data

    @contextmanager
    def _on_ranks(
        self,
        like: "Dataset | None",
        communicator: str | Collective | None,
        max_bin: int,
        categorical: Sequence[str | int] | None,
        texts: Sequence[str | int] | None,
        data_split: str | None,
        backend: str | None,
    ) -> Iterator[tuple[TreeBackend, Collective, DatasetState | None]]:
        """Check the settings on all ranks. An error in the block ends the job on the others."""
        if not isinstance(like, Dataset | None):
            raise ParameterError(f"like must be a Dataset, not a {type(like).__name__}.")
        parent = None if like is None else like._state
        ranks = open_collective(communicator or (parent and parent.ranks), None)
        with ranks.aborting():
            with ranks.together():
                usual = _USUAL_SETTINGS if like is None else like._settings
                max_bin = checked("max_bin", max_bin)
                own = TableSettings(
                    max_bin=usual.max_bin if max_bin == _DEFAULT_BINS else max_bin,
                    categorical_features=checked("categorical_features", categorical),
                    text_features=checked("text_features", texts),
                    data_split=checked("data_split", data_split or usual.data_split),
                    backend=backend or usual.backend,
                )
                if like is not None:
                    like._check_suits(own, ranks, "this data set")
                    own = usual._replace(data_split=own.data_split, backend=own.backend)
                self._settings: TableSettings = own
                ops = open_backend(own.backend, None, ranks)
            reports = ranks.allgather_objects((own.max_bin, own.data_split, parent is None))
            with ranks.together():
                if len(set(reports)) > 1:
                    raise ParameterError(
                        "Pass the same max_bin, data_split and like on every rank."
                    )
            yield ops, ranks, parent

    def take(self, rows: Any) -> Self:
        """Return a data set of these rows, which shares this one's bins, cuts and classes.

        `rows` are positions in any order, a slice or a boolean mask. Each rank counts its own rows.
        """
        state, numbers, subset = self._state, row_numbers(rows, len(self)), copy.copy(self)
        subset._state = replace(
            state, taken=numbers if state.taken is None else state.taken[numbers]
        )
        return subset

    def __len__(self) -> int:
        """Return the number of this rank's rows, those without weight included."""
        return self._state.n_rows

    def __repr__(self) -> str:
        shape = f"{len(self):,} rows, {len(self._state.schema):,} features"
        return f"<Dataset of {shape}, max_bin={self._settings.max_bin}>"

    def _check_suits(self, theirs: TableSettings, ranks: Collective, user: str) -> None:
        state, ours = self._state, self._settings
        if theirs.max_bin != ours.max_bin:
            raise ParameterError(
                f"The Dataset was binned with max_bin={ours.max_bin}, but {user} has "
                f"max_bin={theirs.max_bin}. Give both the same max_bin."
            )
        # Under "broadcast" the ranks start with the rows that they have under "row".
        splits = {own.data_split.replace("broadcast", "row") for own in (ours, theirs)}
        place = state.ranks.rank, state.ranks.size
        if place != (ranks.rank, ranks.size) or (ranks.size > 1 and len(splits) > 1):
            raise ParameterError(
                f"The Dataset was made on {place[1]} rank(s) with data_split={ours.data_split!r}"
                f", but {user} has {ranks.size} with {theirs.data_split!r}. Give both the "
                "same communicator and data_split."
            )
        schema = state.schema
        named = pick_columns(theirs.text_features, schema.names, len(schema), "text_features")
        columns = {j: schema.columns[j] for j in sorted(named) if schema.columns[j].kind != "empty"}
        if closed := [own.name or j for j, own in columns.items() if not own.is_open]:
            raise ParameterError(
                f"{user.capitalize()} has {listed(closed)} in text_features, but the Dataset has "
                "not kept such texts. Give text_features to the Dataset."
            )
        if theirs.categorical_features is not None:
            asked, made = (
                pick_columns(own.categorical_features, schema.names, len(schema))
                for own in (theirs, ours)
            )
            wrong = [j for j in asked - made if not schema.n_categories[j]] + list(made - asked)
            if wrong := [
                j for j in sorted(wrong) if schema.columns[j].kind not in ("empty", "text")
            ]:
                raise ParameterError(
                    f"The Dataset and {user} disagree on whether these columns are categorical: "
                    f"{listed([schema.columns[j].name or j for j in wrong])}. Give "
                    "categorical_features to the Dataset alone."
                )


def parameters_for(X: Any, parameters: dict[str, Any]) -> dict[str, Any]:
    """Return an estimator's parameters, with the data set's for those that it leaves open."""
    if not isinstance(X, Dataset):
        return parameters
    state, adopted = X._state, {}
    for name in ("categorical_features", "text_features"):
        if parameters[name] is None:
            adopted[name] = getattr(X._settings, name)
    if parameters["communicator"] is None and state.ranks.size > 1:
        adopted["communicator"] = state.ranks
        if state.data_split in ("column", "local"):
            adopted["data_split"] = state.data_split
    return parameters | adopted


def dataset_for(
    data: GivenData,
    config: TreeConfig,
    backend: TreeBackend,
    ranks: Collective,
    like: DatasetState | None = None,
) -> DatasetState:
    """Return the data set that `fit` was given, or a new one that is binned when the fit is ready.

    An evaluation set is read with the columns and categories of the training set, `like`.
    """
    (X, given), settings = data, TableSettings.of(config)
    kinds = set(ranks.allgather_objects(isinstance(X, Dataset)))
    with ranks.together():
        if len(kinds) > 1:
            raise DataError(
                "Only some ranks passed a Dataset. Pass one on all of them, or on none."
            )
        if isinstance(X, Dataset):
            refuse_beside_dataset(given._asdict())
            X._check_suits(settings, ranks, "the estimator")
            ordered = {} if like is None else like.schema.ordered_columns
            if like is not None and X._state.schema.changed(ordered) != like.schema:
                raise DataError(
                    "An evaluation Dataset has other columns or categories than the training set. "
                    "Make it with like=the training Dataset, or pass (X, y)."
                )
    if isinstance(X, Dataset):
        cuts = like.table.cuts if like and like.table else config.max_bin
        return in_order(replace(X._state, ranks=ranks), backend, ordered, cuts)
    X, given = with_named_columns(X, given, ranks, config.data_split)
    if isinstance(X, Batches):
        scratch = Scratch(ranks.scratch_folder, is_last_resort=True)
        scan = Scan(backend, ranks, settings, like, needs_values=config.needs_values)
        return scan.run(Launched(X, given), {}, scratch).state
    if like is not None:
        return like.read_alike(backend, X, given)
    return DatasetState.read(backend, ranks, X, given, settings)


def categories_declared_by(X: Any, features: Sequence[str] | None) -> dict[str, HostArray]:
    """Return the declared categories of these features. A model must not keep those of groups."""
    declared = X._declared_categories if isinstance(X, Dataset) else declared_categories(X)
    if features is None:
        return declared
    return {name: declared[name] for name in features if name in declared}


def refuse_beside_dataset(arguments: Mapping[str, Any]) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise DataError(
                f"{name} was given beside a Dataset, which holds its own labels, weights and "
                f"margins. Pass {name} to hedgerow.Dataset instead."
            )


def state_of(data: Dataset) -> DatasetState:
    """Return what a data set holds, for holding rows out in one process."""
    if data._state.ranks.size > 1:
        raise ParameterError("cv runs in one process, but this Dataset is spread over ranks.")
    return data._state


def with_ties(data: Dataset, groups: Any, timestamps: Any, is_ranked: bool) -> Dataset:
    """Return a data set for `cv` with the same bins, and with these groups and times if given.

    Unless it is for a ranker, its queries serve as groups.
    """
    state, tied, ties = state_of(data), copy.copy(data), dict[str, Any]()
    if groups is not None:
        ties["groups"] = read_ties(groups, "groups", len(data), "data set").coded().codes
    if timestamps is not None:
        ties["timestamps"] = read_times(timestamps, len(data), "data set")
    if state.taken is not None:
        # A subset's arguments are its parent's, from which a fit takes its rows.
        for argument, own in ties.items():
            ties[argument] = np.zeros(state.n_given or 0)
            ties[argument][state.taken] = own
    if not is_ranked and state.given.groups is None:
        ties.setdefault("groups", state.given.qid)
    tied._state = replace(state, given=state.given._replace(**ties))
    return tied


def _check_ties(ops: TreeBackend, state: DatasetState) -> None:
    """Raise now for bad queries, groups or times, and not only in the first fit."""
    given, n_rows = state.given, state.n_rows
    with state.ranks.together():
        if given.qid is not None:
            read_queries(on_host(ops, given.qid), n_rows, "data set")
        if given.groups is not None:
            read_ties(on_host(ops, given.groups), "groups", n_rows, "data set")
        if given.timestamps is not None:
            read_times(on_host(ops, given.timestamps), n_rows, "data set")


def _copied(ops: TreeBackend, argument: Any) -> Any:
    """Copy an argument, so that later changes miss the fit and no view keeps a frame alive."""
    if is_on_device(argument) and ops.xp is not np:
        array = ops.to_device(argument)
        return ops.xp.astype(array, array.dtype)
    return copy.deepcopy(argument)
