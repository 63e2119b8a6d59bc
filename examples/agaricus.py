"""Tell poisonous mushrooms from edible ones, by rows and by columns, and get one model file.

    HEDGEROW_DATA=folder python examples/agaricus.py [dask] [mpi]

The folder holds `agaricus.txt.train` and `agaricus.txt.test` from XGBoost's `demo/data`: the UCI
Mushroom data (doi:10.24432/C5959T), which Jeff Schlimmer drew from The Audubon Society Field Guide
to North American Mushrooms.
"""

import os
import sys
from contextlib import nullcontext
from pathlib import Path

from sklearn.datasets import load_svmlight_files

import hedgerow as hr
from clusters import file_hash, fit_on_dask, fit_on_mpi, two_dask_workers

CLUSTERS = {
    "dask": ("two Dask workers", two_dask_workers, fit_on_dask),
    "mpi": ("two MPI ranks", nullcontext, fit_on_mpi),
}


def new_model(**others):
    return hr.BoostingClassifier(n_estimators=2, max_depth=2, learning_rate=1, **others)


def main(kinds):
    if "HEDGEROW_DATA" not in os.environ or not set(kinds) <= CLUSTERS.keys():
        raise SystemExit(__doc__)
    files = [Path(os.environ["HEDGEROW_DATA"], f"agaricus.txt.{end}") for end in ("train", "test")]
    X, y, X_test, y_test = load_svmlight_files(files)

    for method in ("hist", "approx"):
        model = new_model(tree_method=method).fit(X, y)
        print(f"{method}: accuracy {model.score(X_test, y_test):.4f} on {len(y_test):,} others")
        hashes = {"one process": file_hash(model)}
        for name, cluster, fit in (CLUSTERS[kind] for kind in kinds):
            with cluster():
                for by in ("row", "column"):
                    fitted = fit(new_model(tree_method=method, data_split=by), X, y)
                    hashes[f"{name}, by {by}s"] = file_hash(fitted)
        for name, digest in hashes.items():
            print(f"  {name:30}{digest}")
        if len(set(hashes.values())) > 1:
            raise SystemExit("The model files differ.")
    print("\nOne model for each method, byte for byte.")


if __name__ == "__main__":
    main(sys.argv[1:] or list(CLUSTERS))
