"""One launch for each number of ranks, and what its calls must give."""

from functools import cache

import pytest
from hypothesis import given

from cluster_cases import CASES, DRAWN_CASES, LAYOUTS, SEEDED
from comm_mpi.launching import run
from hedgerow.interfaces import ParameterError

CASE = CASES["vector leaves"]


@cache
def drawn_cases():
    """Drawn beforehand, so that they share a launch."""
    cases = []

    @SEEDED
    @given(DRAWN_CASES)
    def keep(case):
        cases.append(case)

    keep()
    return cases


@pytest.fixture(scope="module", params=[1, 2, 3, 4])
def size(request):
    return request.param


@pytest.fixture(scope="module")
def results(size, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    checkpoint = {"checkpoint": folder / "checkpoint"}
    CASE.fit(n_estimators=2, **checkpoint)
    # The failures come first: every later call shows that the ranks are still in step.
    programs = ["fit_with_failing_objective", "fit_with_other_depth", "wrap_no_communicator"]
    programs += ["collective_calls", "fit_in_halves", "more_collectives_than_mpi_has_communicators"]
    calls = {name: (name,) for name in programs}
    calls["resumed"] = ("fit", CASE, "column", checkpoint)
    calls["other data"] = ("fit", CASES["weights and masks"], "row", checkpoint)
    for name, case in (*CASES.items(), *enumerate(drawn_cases())):
        calls |= {(name, by): ("fit", case, by) for by in LAYOUTS}
    return run(size, folder, calls)


def test_collective_calls(results, size):
    assert results["collective_calls"] == [(rank, size, rank, size) for rank in range(size)]


@pytest.mark.parametrize("by", LAYOUTS)
@pytest.mark.parametrize("name", CASES)
def test_every_rank_ends_with_the_local_model(results, size, name, by):
    assert results[name, by] == [CASES[name].local_bytes()] * size


def test_drawn_parameters_give_the_local_model(results, size):
    for number, case in enumerate(drawn_cases()):
        wanted = [case.local_bytes()] * size
        assert results[number, "row"] == results[number, "column"] == wanted, case.parameters


def test_a_users_communicators_train_apart_and_keep_their_messages(results, size):
    wanted = [(CASE.local_bytes(random_state=rank % 2), 7) for rank in range(size)]
    assert results["fit_in_halves"] == wanted


def test_fits_do_not_use_up_communicators(results, size):
    assert results["more_collectives_than_mpi_has_communicators"] == [2100 * size] * size


def test_a_null_communicator_is_refused(results):
    assert all(isinstance(error, ParameterError) for error in results["wrap_no_communicator"])


def test_one_ranks_exception_is_raised_on_all(results, size):
    errors = results["fit_with_failing_objective"]
    assert [(type(e), str(e)) for e in errors] == [(ZeroDivisionError, "the user's own")] * size


def test_ranks_must_agree_on_parameters(results, size):
    outcomes = results["fit_with_other_depth"]
    assert ["disagree on max_depth" in str(outcome) for outcome in outcomes] == [size > 1] * size


def test_a_local_checkpoint_resumes_on_ranks(results, size):
    assert results["resumed"] == [CASE.local_bytes()] * size


def test_a_checkpoint_of_other_data_is_refused_on_all(results):
    assert all("other data (labels)" in str(error) for error in results["other data"])
