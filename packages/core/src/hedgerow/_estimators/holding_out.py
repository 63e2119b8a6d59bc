"""The parts of a table on which `cv` and the command line score a model."""

from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow._dataset.dataset import dataset_for
from hedgerow._dataset.given import GivenData
from hedgerow._dataset.loading import LabelLoader, check_some_can_be_held_out
from hedgerow._dataset.splitting import Splitter
from hedgerow._objectives import Average
from hedgerow._objectives.aft import AcceleratedFailure
from hedgerow._params.config import EstimatorType
from hedgerow._params.execution import open_backend
from hedgerow._params.resolving import config_of
from hedgerow._train.tree.sampling import Purpose, tree_keys
from hedgerow.interfaces import DataError, Flags, Objective, SingleRank, Sums


class HeldOutParts:
    """Splits a table or `Dataset` in one process, as a fit would. No part has a weightless row."""

    def __init__(self, kind: EstimatorType, parameters: dict[str, Any], given: GivenData) -> None:
        config = config_of(kind, parameters)
        backend = open_backend(config.backend, config.n_jobs)
        dataset = dataset_for(given, config, backend, SingleRank())
        layout, targets = dataset.layout(backend), dataset.targets(backend, kind)
        # These two take any labels of their task.
        lenient: Objective = (
            AcceleratedFailure() if kind.task == "survival" else Average(targets.task)
        )
        dataset = replace(dataset, given=dataset.given._replace(base_margin=None))
        data = dataset.for_fit(LabelLoader(layout, targets, lenient), "table", "missing")
        check_some_can_be_held_out(data)
        data = data.with_texts(dataset.schema.open_columns)
        self._splitter = Splitter(data, data.bins(layout, config.max_bin))
        self._key = tree_keys(config.random_state, 2)[Purpose.VALIDATION]
        self.rows, self.scheme = data, self._splitter.scheme
        #: The position in the table of each of `rows`.
        self.positions: Sums = np.arange(dataset.n_rows)
        if data.kept is not None:
            self.positions = self.positions[backend.to_host(data.kept)]

    def folds(self, count: int, argument: str) -> list[tuple[Sums, Sums]]:
        """Return the positions of each fold's training and test rows. Errors name `argument`."""
        if count > self._splitter.n_units:
            raise self._too_few(argument)
        return self._checked(self._splitter.cross_validation(self._key, count), argument)

    def share(self, fraction: float, argument: str) -> tuple[Sums, Sums]:
        """Return the positions of the training rows, and of that share of test rows."""
        if not fraction * len(self.positions) >= 1:
            raise DataError(f"There are too few rows, {len(self.positions):,}, for {argument}.")
        is_held = self._splitter.share(self._key, fraction)
        return self._checked([(~is_held, is_held)], argument)[0]

    def _checked(self, parts: list[tuple[Flags, Flags]], argument: str) -> list[tuple[Sums, Sums]]:
        for train, test in parts:
            hints = (own[train] for own in (self.rows.groups, self.rows.times) if own is not None)
            if not (train.any() and test.any()) or any(own.min() == own.max() for own in hints):
                raise self._too_few(argument)
        return [(self.positions[train], self.positions[test]) for train, test in parts]

    def _too_few(self, argument: str) -> DataError:
        noun: str = self.scheme
        count = self._splitter.n_units
        if self.scheme == "time" and self.rows.times is not None:
            noun, count = "distinct timestamps", len(np.unique(self.rows.times))
        return DataError(f"There are too few {noun}, {count:,}, for {argument}.")
