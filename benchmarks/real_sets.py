"""The real data sets, from the folder that HEDGEROW_DATA names."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from sklearn.datasets import load_svmlight_files
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split

#: Below these rows, one held-out third or fifth says too little, so all take their turn.
FEW_ROWS = {3: 2600, 5: 1000}


@dataclass(frozen=True)
class RealSet:
    task: str
    X: Any
    y: np.ndarray
    #: Pairs of training and held-out rows: the published split, where there is one.
    splits: list

    def rows(self, rows):
        return getattr(self.X, "iloc", self.X)[rows], self.y[rows]


def descriptions(subfolder=""):
    return json.loads((_folder() / subfolder / "datasets.json").read_text())


def frame(name, subfolder=""):
    """Return a table with its targets, its own names, and its categories declared."""
    about = descriptions(subfolder)[name]
    table = pd.read_parquet(_folder() / subfolder / about["file"]).drop(columns=about["drop"])
    return table.astype(dict.fromkeys(about["categorical"], "category"))


def load(name, seed=0, subfolder="", n_parts=5):
    """`seed` draws one of `n_parts` to hold out, for a set that has no published split."""
    about, folder = descriptions(subfolder)[name], _folder() / subfolder
    if "test_file" in about:
        files = [folder / about[key] for key in ("file", "test_file")]
        X, y, X_test, y_test = load_svmlight_files(files)
        n_train, X, y = len(y), np.vstack((X.toarray(), X_test.toarray())), np.r_[y, y_test]
    else:
        # The peers take no missing labels.
        table = frame(name, subfolder).dropna(subset=about["targets"])
        X = table.drop(columns=about["targets"])
        X.columns = [f"x{index}" for index in range(X.shape[1])]
        n_train, y = about.get("train_rows"), table[about["targets"]].to_numpy().squeeze()
    if about["task"] == "multilabel":
        # Bags of words, on which one model for each label is many times slower when dense.
        X = csr_matrix(X.to_numpy(np.float32))
    if about["task"] in ("binary", "multiclass"):
        y = np.unique(y, return_inverse=True)[1]

    splits = random_splits(about["task"], y, n_parts, seed)
    if n_train and len(splits) == 1:
        splits = [np.split(np.arange(len(y)), [n_train])]
    return RealSet(about["task"], X, y, splits)


def random_splits(task, y, n_parts, seed=0):
    rows = np.arange(len(y))
    if len(y) >= FEW_ROWS[n_parts]:
        return [train_test_split(rows, test_size=1 / n_parts, random_state=seed)]
    kind = KFold if task == "regression" else StratifiedKFold
    return list(kind(n_parts, shuffle=True, random_state=seed).split(rows, y))


def searches():
    """The features, grades and queries of both files in the folder `ranking`."""
    files = [_folder() / "ranking" / f"{part}.svm.gz" for part in ("train", "test")]
    X, grades, qid, X_test, grades_test, qid_test = load_svmlight_files(files, query_id=True)
    X = np.vstack((X.toarray(), X_test.toarray()))
    return X, np.r_[grades, grades_test], np.r_[qid, qid_test + qid.max() + 1]


def _folder():
    if not os.environ.get("HEDGEROW_DATA"):
        raise SystemExit("Set HEDGEROW_DATA to the folder that holds datasets.json.")
    return Path(os.environ["HEDGEROW_DATA"])
