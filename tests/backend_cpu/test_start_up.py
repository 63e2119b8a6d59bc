"""What a new process does when the kernels are already on disk."""

import json
import subprocess
import sys

SCRIPT = """
import json, sys
import numpy as np
import hedgerow as hr

X = np.random.default_rng(0).normal(size=(300, 4))
model = hr.BoostingClassifier(n_estimators=2, verbose=False).fit(X, X[:, 0] > 0)
print(json.dumps([model.predict_proba(X).tolist(), list(sys.modules)]))
"""


def test_a_second_process_imports_no_compiler_and_no_optional_library():
    (first, _), (second, modules) = (
        json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT])) for _ in range(2)
    )
    assert second == first
    assert "numba" in modules
    # numba imports this module before it compiles anything.
    unwanted = {"numba.np.arraymath", "cupy", "dask", "duckdb", "matplotlib", "mpi4py", "onnx"}
    assert unwanted.isdisjoint(modules)
