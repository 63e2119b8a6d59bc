"""`hedgerow compile` leaves nothing for a later fit to compile."""

import os
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from hedgerow_io.cli.commands import cli

# A kernel is looked for on disk once in a process, before it is compiled. So in a new process this
# finds what the small fits miss, however full the disk is.
LATER_FITS = """
import pickle
from unittest import mock

import numpy as np, pandas as pd
from hypothesis import given, settings, strategies as st
from scipy import sparse

import conftest
from hedgerow_cpu.disk_cache import DiskCache
from hedgerow_io.cli.compiling import _small_fits
from problems import problems

for small_fit in _small_fits("cpu"):
    small_fit()

@settings(max_examples=100)
@given(problems(), st.sampled_from([np.asarray, np.asfortranarray, pd.DataFrame, sparse.csr_array]))
def fit(problem, container):
    X = container(problem.X)
    model = problem.estimator().fit(**problem.arguments(X))
    for own in (model, pickle.loads(pickle.dumps(model))):
        own.predict(X, base_margin=problem.offsets)

def noted(cache, signature, context, load=DiskCache.load_overload):
    print(cache._name, signature)
    return load(cache, signature, context)

with mock.patch.object(DiskCache, "load_overload", noted):
    fit()
"""


def test_its_fits_need_every_kernel_that_later_fits_do():
    paths = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    command, environment = [sys.executable, "-c", LATER_FITS], os.environ | {"PYTHONPATH": paths}
    assert subprocess.check_output(command, env=environment, text=True).splitlines() == []


def test_the_command_runs_them():
    result = CliRunner().invoke(cli, ["compile"], env={"HEDGEROW_KERNELS": "native"})
    assert result.exit_code == 0
    assert "The kernels are compiled." in result.output


def test_an_unknown_back_end_is_named():
    result = CliRunner().invoke(cli, ["compile", "--backend", "tpu"])
    assert result.exit_code == 1
    assert "'tpu'" in result.output
