"""An environment with only the packages that `HEDGEROW_TEST_INSTALL` names, such as `gpu-mpi`.

Under mpiexec, this file is also the ranks' program.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import hedgerow as hr
from hedgerow.interfaces import PluginError
from hedgerow.testing.conformance.fits import FITS, file_of, reference

if "HEDGEROW_TEST_INSTALL" not in os.environ:
    pytest.skip("tox makes the environments for these tests", allow_module_level=True)

BACKEND, _, COMMUNICATOR = os.environ["HEDGEROW_TEST_INSTALL"].partition("-")


if BACKEND == "gpu":
    from backend_gpu.machines import use_chosen_cupy

    use_chosen_cupy()


def test_exactly_these_plugins_are_installed_and_usable():
    reports = hr.plugins()
    wanted = {"hedgerow", *(f"hedgerow-{name}" for name in (BACKEND, COMMUNICATOR) if name)}
    assert {report.distribution for report in reports} == wanted
    assert [report.problem for report in reports if report.problem] == []


@pytest.mark.skipif(BACKEND == "cpu", reason="the default back end is installed")
def test_the_default_back_end_says_what_to_install():
    with pytest.raises(PluginError, match=r"hedgerow-cpu: .*`pip install \.`"):
        hr.BoostingRegressor().fit([[0], [1]], [0, 1])


def test_absent_packages_say_what_to_install():
    done = subprocess.run([sys.executable, "-m", "hedgerow"], capture_output=True, text=True)
    assert done.returncode != 0
    assert "hedgerow-io, which is not installed" in done.stderr
    assert "Traceback" not in done.stderr
    for name, package in (("describe", "explain"), ("export", "interop"), ("translate", "interop")):
        with pytest.raises(PluginError, match=rf"{name} needs .* hedgerow-{package}.*pip install"):
            getattr(hr, name)(None)


def test_a_saved_model_predicts_without_the_training_stack():
    program = (
        "import sys, hedgerow as hr\n"
        "model = hr.Model.load(sys.argv[1])\n"
        "print(model.predict(dict.fromkeys(model.schema.names)).shape)\n"
        "print({'sklearn', 'scipy', 'pandas'} & sys.modules.keys())"
    )
    path = Path(__file__).parents[1] / "saved_models/format-1/boosting-binary.hrw"
    found = subprocess.check_output([sys.executable, "-c", program, path], text=True)
    assert found.split() == ["(1,)", "set()"]


@pytest.mark.skipif(COMMUNICATOR != "dask", reason="Dask is not installed")
def test_dask_workers_give_the_reference_s_files():
    import dask.array as da
    from distributed import Client

    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    loopback["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, threads_per_worker=1, **loopback) as client:
        if BACKEND == "gpu":
            client.run(use_chosen_cupy)
        for name, fit in FITS.items():
            X, y, weights = (
                data if data is None else da.from_array(data, chunks={0: 80}, asarray=False)
                for data in (fit.features, fit.y, fit.weights)
            )
            for by in fit.layouts:
                found = fit.on(X, y, weights, backend=BACKEND, data_split=by)
                assert file_of(found) == file_of(reference(name)), (name, by)


@pytest.mark.skipif(COMMUNICATOR != "mpi", reason="MPI is not installed")
def test_mpi_ranks_give_the_reference_s_files():
    from comm_mpi.launching import PATIENCE, mpiexec

    with mpiexec(2, "-m", "mpi4py", __file__) as process:
        output, errors = process.communicate(timeout=PATIENCE)
    assert (process.returncode, output.count("equal")) == (0, 2 * len(FITS)), errors


if __name__ == "__main__":
    from hedgerow_mpi import MPICollective

    for name, fit in FITS.items():
        files = {fit.model_file(MPICollective(), by, backend=BACKEND) for by in fit.layouts}
        print(name, "equal" if files == {file_of(reference(name))} else "different", flush=True)
