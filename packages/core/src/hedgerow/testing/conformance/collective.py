"""The conformance suite for a collective."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Final, TypeAlias

import numpy as np
import pytest
from sklearn.base import clone

import hedgerow as hr
from hedgerow.interfaces import Collective, HostArray

from .fits import FITS, file_of, reference
from .samples import assert_same_bits

OnRanks: TypeAlias = Callable[[Callable[[Collective], Any]], list[Any]]

#: The longest is more than a socket's buffer holds, so ranks that all send first will block.
_LENGTHS: Final = (0, 1, 5, 100_000)
_INTEGERS: Final = (np.int64, np.uint64, np.int32, np.uint8)


class CollectiveSuite:
    """Conformance tests for a collective. Subclass as ``Test...``, with the fixture `on_ranks`."""

    #: The seconds within which `abort` must release the other ranks.
    patience: ClassVar[float] = 30.0

    @pytest.fixture
    def on_ranks(self) -> OnRanks:
        """A function that calls its argument with the collective on each rank of a job.

        It returns the results in rank order, and raises if a rank does, as `run_ranks` does. The
        argument and its results can be pickled. The ranks must see pytest's temporary folder.
        """
        raise NotImplementedError("A CollectiveSuite needs the fixture `on_ranks`.")

    def test_ranks_know_their_places(self, on_ranks: OnRanks) -> None:
        places = on_ranks(_place)
        for position, (rank, size, local_rank, local_size) in enumerate(places):
            assert (rank, size) == (position, len(places))
            assert 0 <= local_rank < local_size <= size

    def test_allreduce(self, on_ranks: OnRanks) -> None:
        on_ranks(_check_allreduce)

    def test_allgather(self, on_ranks: OnRanks) -> None:
        on_ranks(_check_allgather)

    def test_broadcast(self, on_ranks: OnRanks) -> None:
        on_ranks(_check_broadcast)

    def test_reduce_scatter(self, on_ranks: OnRanks) -> None:
        on_ranks(_check_reduce_scatter)

    def test_results_outlive_later_calls(self, on_ranks: OnRanks) -> None:
        on_ranks(_check_a_run_of_calls)

    def test_one_rank_s_error_reaches_all_and_leaves_them_in_step(self, on_ranks: OnRanks) -> None:
        on_ranks(_check_together)

    def test_a_cloned_estimator_shares_the_collective(self, on_ranks: OnRanks) -> None:
        assert all(on_ranks(_survives_clone))

    @pytest.mark.parametrize("by", ["row", "column", "broadcast"])
    def test_ranks_end_with_the_model_of_one_process(self, on_ranks: OnRanks, by: str) -> None:
        for files in on_ranks(partial(_model_files, by)):
            assert [name for name in files if files[name] != file_of(reference(name))] == []

    def test_abort_releases_the_other_ranks(self, on_ranks: OnRanks, tmp_path: Path) -> None:
        # The exception depends on the launcher: under MPI, the processes just end.
        with pytest.raises(Exception):  # noqa: B017, PT011
            on_ranks(partial(_abort, tmp_path, self.patience))
        assert (tmp_path / "aborting").exists(), "The job failed before the abort."
        assert not (tmp_path / "stuck").exists(), "A rank went on waiting after the abort."
        assert not list(tmp_path.glob("returned*")), "A call returned without the aborted rank."


def _values(rank: int, length: int, dtype: Any = np.int64) -> HostArray:
    """Return a rank's random, non-contiguous array. Integers are as large as a sum of 16 allows."""
    random = np.random.default_rng([rank, length])
    if dtype is np.float64:
        return random.normal(size=(length, 6))[:, ::2]
    limits = np.iinfo(dtype)
    return random.integers(limits.min // 16, limits.max // 16, (length, 6), dtype)[:, ::2]


def _place(ranks: Collective) -> tuple[int, int, int, int]:
    return ranks.rank, ranks.size, ranks.local_rank, ranks.local_size


def _check_allreduce(ranks: Collective) -> None:
    for length in _LENGTHS:
        for dtype in (*_INTEGERS, np.float64):
            parts = np.stack([_values(rank, length, dtype) for rank in range(ranks.size)])
            for own in (_values(ranks.rank, length, dtype), parts[ranks.rank].copy()):
                if dtype in _INTEGERS:
                    assert_same_bits(ranks.allreduce(own), parts.sum(axis=0, dtype=dtype))
                if dtype in (np.int64, np.float64):
                    assert_same_bits(ranks.allreduce(own, "max"), parts.max(axis=0))
                assert_same_bits(own, parts[ranks.rank])


def _check_allgather(ranks: Collective) -> None:
    for length in _LENGTHS:
        for dtype in (np.int64, np.uint8, np.float64):
            gathered = ranks.allgather(_values(ranks.rank, length * ranks.rank, dtype))
            assert len(gathered) == ranks.size
            for rank, part in enumerate(gathered):
                assert_same_bits(part, _values(rank, length * rank, dtype))
    assert [part.shape for part in ranks.allgather(np.empty((2, 0)))] == [(2, 0)] * ranks.size
    assert ranks.allgather_objects("x" * ranks.rank) == ["x" * rank for rank in range(ranks.size)]


def _check_broadcast(ranks: Collective) -> None:
    for length in _LENGTHS:
        for root in range(ranks.size):
            own = _values(ranks.rank, length, np.float64)
            for given in (own, own.copy()):
                assert_same_bits(ranks.broadcast(given, root), _values(root, length, np.float64))
                assert_same_bits(given, _values(ranks.rank, length, np.float64))


def _check_reduce_scatter(ranks: Collective) -> None:
    everyone = range(ranks.size)
    for length in _LENGTHS:
        parts = [_values(ranks.rank, length * owner) for owner in everyone]
        wanted = np.sum([_values(rank, length * ranks.rank) for rank in everyone], axis=0)
        assert_same_bits(ranks.reduce_scatter(parts), wanted)
        for owner, part in enumerate(parts):
            assert_same_bits(part, _values(ranks.rank, length * owner))


def _check_a_run_of_calls(ranks: Collective) -> None:
    """Check that results survive later calls. Each rank is late in turn, so others run ahead."""
    totals, firsts = [], []
    for step in range(20):
        time.sleep(0.002 * (step % ranks.size == ranks.rank))
        totals.append(ranks.allreduce(np.array([step])))
        firsts.append(ranks.broadcast(np.array([step + ranks.rank]), 0))
    assert np.concatenate(totals).tolist() == [step * ranks.size for step in range(20)]
    assert np.concatenate(firsts).tolist() == list(range(20))


def _check_together(ranks: Collective) -> None:
    with pytest.raises(ZeroDivisionError), ranks.together():
        divmod(1, ranks.size - 1 - ranks.rank)
    assert ranks.allgather_objects(ranks.rank) == list(range(ranks.size))


def _survives_clone(ranks: Collective) -> bool:
    return clone(hr.BoostingRegressor(communicator=ranks)).communicator is ranks


def _model_files(by: str, ranks: Collective) -> dict[str, bytes]:
    return {name: fit.model_file(ranks, by) for name, fit in FITS.items() if by in fit.layouts}


def _abort(folder: Path, patience: float, ranks: Collective) -> None:
    """Abort on the last rank while the others wait for it. Files tell what became of each."""
    ranks.allgather_objects(None)
    if ranks.rank < ranks.size - 1:
        try:
            ranks.allreduce(np.ones(1, np.int64))
            (folder / f"returned {ranks.rank}").touch()
        finally:
            (folder / f"released {ranks.rank}").touch()
        return
    error, deadline = RuntimeError("aborted on purpose"), time.monotonic() + patience
    (folder / "aborting").touch()
    ranks.abort(error)
    while len(list(folder.glob("released*"))) < ranks.size - 1:
        if time.monotonic() > deadline:
            (folder / "stuck").touch()
            # Joining them makes the test fail instead of hang.
            ranks.allreduce(np.ones(1, np.int64))
            break
        time.sleep(0.01)
    raise error
