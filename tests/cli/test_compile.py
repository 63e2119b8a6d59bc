"""`hedgerow compile` leaves nothing for a later fit to compile."""

from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from numba.core import event
from scipy import sparse

from hedgerow_io.cli.commands import cli
from problems import problems


def test_no_fit_compiles_after_it():
    assert CliRunner().invoke(cli, ["compile"]).exit_code == 0

    @settings(max_examples=100)
    @given(problems(), st.booleans())
    def fit(problem, as_sparse):
        X = sparse.csr_array(problem.X) if as_sparse else problem.X
        problem.estimator().fit(**problem.arguments(X)).predict(X, base_margin=problem.offsets)

    with event.install_recorder("numba:compile") as recorder:
        fit()
    assert {found.data["dispatcher"].py_func.__name__ for _, found in recorder.buffer} == set()


def test_an_unknown_back_end_is_named():
    result = CliRunner().invoke(cli, ["compile", "--backend", "tpu"])
    assert result.exit_code == 1
    assert "'tpu'" in result.output
