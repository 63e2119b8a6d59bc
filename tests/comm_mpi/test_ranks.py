"""One launch for each number of ranks, and what its calls must give."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given

import hedgerow as hr
from cluster_cases import (
    CASES,
    DRAWN_CASES,
    FOREST_SPLITS,
    FORESTS,
    LAYOUTS,
    SEEDED,
    answers,
    check_agaricus_example,
    check_agaricus_example_on_penguins,
    continued_case,
    own_rows,
    train,
    training_commands,
)
from comm_mpi.launching import run
from hedgerow.interfaces import ParameterError
from real_tables import data_folder
from support import mixed_table, model_bytes

CASE = CASES["vector leaves"]
SCANNED = mixed_table(200)[0].assign(y=mixed_table(200)[1][:, 0])
LEFT_STANDING = [("categories", "broadcast"), ("one class on a rank", "local")]


def forest_splits(size):
    """The many small calls of deep trees are slow where four ranks share two cores."""
    return FOREST_SPLITS if size < 4 else ("broadcast", "local")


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
    programs += ["place_on_machine", "fit_in_halves", "duplicates_made", "predict_with_bad_rows"]
    calls = {name: (name,) for name in programs}
    calls["resumed"] = ("fit", CASE, "column", checkpoint)
    calls["other data"] = ("fit", CASES["weights and masks"], "row", checkpoint)
    for name, case in (*CASES.items(), *enumerate(drawn_cases())):
        calls |= {(name, by): ("fit", case, by) for by in LAYOUTS}
    calls |= {("datasets", by): ("fit_datasets", by) for by in LAYOUTS}
    (folder / "parts").mkdir()
    for number, rows in enumerate((slice(40), slice(40, 45), slice(45, None))):
        SCANNED[rows].to_parquet(folder / "parts" / f"{number}.parquet", row_group_size=30)
    calls |= {("scanned", by): ("fit_scanned", by, folder / "parts") for by in LAYOUTS}
    calls |= {("continued", by): ("fit", continued_case(), by) for by in LAYOUTS}
    for name, case in FORESTS.items():
        calls |= {("forest", name, by): ("fit", case, by) for by in forest_splits(size)}
    calls |= {("left", name): ("leave_trees", FORESTS[name], by) for name, by in LEFT_STANDING}
    for name, arguments in training_commands(folder).items():
        for by in ("row", "broadcast") if name == "forest" else LAYOUTS:
            calls[name, by] = ("command", [*arguments, "--data-split", by], folder / (name + by))
    calls["no folder"] = ("command", arguments, folder / "absent" / "model")
    return run(size, folder, calls)


def test_ranks_know_that_they_share_a_machine(results, size):
    assert results["place_on_machine"] == [(rank, size) for rank in range(size)]


@pytest.mark.parametrize("by", LAYOUTS)
@pytest.mark.parametrize("name", CASES)
def test_every_rank_ends_with_the_local_model(results, size, name, by):
    assert results[name, by] == [CASES[name].local_bytes()] * size


@pytest.mark.parametrize("by", LAYOUTS)
def test_fits_on_one_dataset(results, size, by):
    even = CASE.estimator().fit(hr.Dataset(CASE.X, CASE.y).take(slice(None, None, 2)))
    whole = model_bytes(CASE.estimator().fit(CASE.X, CASE.y))
    assert results["datasets", by] == [[whole, whole, model_bytes(even)]] * size


@pytest.mark.parametrize("by", LAYOUTS)
def test_ranks_share_out_a_folder(results, size, by):
    whole = model_bytes(CASE.estimator().fit(SCANNED.drop(columns="y"), SCANNED.y))
    assert results["scanned", by] == [[whole] * 3] * size


@pytest.mark.parametrize("name", FORESTS)
def test_forests_in_every_mode(results, size, name):
    for by in forest_splits(size):
        assert (
            results["forest", name, by] == [model_bytes(FORESTS[name].like_ranks(size, by))] * size
        )


@pytest.mark.parametrize(("name", "by"), LEFT_STANDING)
def test_trees_that_stay_on_their_ranks_answer_as_one_forest(results, size, name, by):
    whole = FORESTS[name].like_ranks(size, by)
    for rank, (found, content) in enumerate(results["left", name]):
        np.testing.assert_equal(found, answers(whole, *own_rows(FORESTS[name], rank)))
        assert content == model_bytes(whole)


def test_one_ranks_bad_rows_fail_the_prediction_on_all(results):
    case = FORESTS["multiclass"]
    for error, classes in results["predict_with_bad_rows"]:
        assert "6 features" in str(error)
        np.testing.assert_array_equal(classes, case.fit().predict(case.X))


def test_drawn_parameters_give_the_local_model(results, size):
    for number, case in enumerate(drawn_cases()):
        wanted = [case.local_bytes()] * size
        assert results[number, "row"] == results[number, "column"] == wanted, case.parameters


def test_a_users_communicators_train_apart_and_keep_their_messages(results, size):
    wanted = [(CASE.local_bytes(random_state=rank % 2), 7) for rank in range(size)]
    assert results["fit_in_halves"] == wanted


def test_fits_do_not_use_up_communicators(results, size):
    assert results["duplicates_made"] == [1] * size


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


@pytest.mark.parametrize("by", LAYOUTS)
def test_an_earlier_model_is_continued(results, size, by):
    assert results["continued", by] == [continued_case().local_bytes()] * size


@pytest.mark.parametrize(
    ("name", "by"), [("CSV", "column"), ("LIBSVM", "column"), ("forest", "broadcast")]
)
def test_the_command_prints_and_writes_on_rank_0_what_one_process_would(
    results, size, name, by, tmp_path
):
    local = train(training_commands(tmp_path)[name], tmp_path / "model")
    assert results[name, "row"] == results[name, by] == [local] + [(0, "", None)] * (size - 1)


def test_the_command_fails_on_all_ranks_if_rank_0_cannot_write(results):
    for status, output, _ in results["no folder"]:
        assert status == 1
        assert "cannot be written" in output


def test_the_agaricus_example():
    check_agaricus_example("mpi", data_folder())


def test_the_agaricus_example_on_penguins(tmp_path):
    check_agaricus_example_on_penguins("mpi", tmp_path)
