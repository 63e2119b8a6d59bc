import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import sparse

from hedgerow._data import Schema, agree_schema, as_table
from hedgerow._data.schema_json import schema_to_json
from hedgerow.interfaces import HedgerowError, SingleRank
from hedgerow.testing import run_ranks

#: Each makes a frame from a dictionary of lists.
FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}

SPARSE_FORMATS = ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"]


def schema_of(X, categorical=None):
    return agree_schema(as_table(X), categorical, SingleRank(), "row")[0]


def encode(schema, X, **options):
    return dense(schema.encode_inputs(as_table(X), **options))


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def as_text(described):
    """The JSON itself, in which 1, 1.0 and true differ."""
    stored = schema_to_json(described) if isinstance(described, Schema) else described.to_json()
    return json.dumps(stored, allow_nan=False)


def shared_error(size, function):
    """The message of the error that every rank must raise."""

    def run(collective):
        try:
            function(collective)
        except HedgerowError as error:
            return type(error), str(error)
        return None

    (outcome,) = set(run_ranks(size, run))
    assert outcome is not None
    return outcome[1]


class OnDevice:
    """Stands in for a GPU array, which the host cannot read."""

    def __init__(self, *shape):
        self.shape = shape
        self.dtype = np.dtype(np.float32)
        self.__cuda_array_interface__ = {"shape": shape, "typestr": "<f4"}

    def __array__(self, *args, **kwargs):
        raise TypeError("no implicit copy to the host")

    def reshape(self, *shape):
        return OnDevice(*shape)
