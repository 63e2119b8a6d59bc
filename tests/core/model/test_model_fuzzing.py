"""Model files that are wrong in ways that their checksums do not show.

Each gives a named error, or a model on which every use works or gives a named error.
HEDGEROW_FUZZ multiplies the number of tries.
"""

import copy
import io
import json
import os
import random
import zipfile
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from operator import getitem

import numpy as np
import pytest

import hedgerow as hr
from hedgerow.interfaces import HedgerowError, ModelFileError
from model_archive import ARCHIVE, answers, rows_for

TRIES = 60 * int(os.environ.get("HEDGEROW_FUZZ", "1"))
#: The latest file of each kind.
MODELS = list({path.stem: path for path in sorted(ARCHIVE.glob("format-*/*.hrw"))}.values())

ODD_VALUES = [None, True, 0, -1, 1, 2, 0.5, 2**31, 10**400, 1e308, float("nan"), float("inf")]
ODD_VALUES += ["", "auto", "inf", "\ud800", "-" * 9000, "{[]: 1}", [], [[]], [0.5], [0.9, 0.1]]
ODD_VALUES += [{}, {"size": 1}, "text", "empty", "datetime", "multiclass", "regression"]
ODD_VALUES += ["reg:quantileerror", "multi:softprob", "count:poisson", "ForestRegressor"]
ODD_NUMBERS = [0, 1, -1, -2, 2, 64, 2**31 - 1, -(2**31), 3e38, 1e308, 1e-320, np.nan, np.inf]


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def places(value, above=()):
    """The keys that lead to each part of a JSON value, with only the ends of a long list."""
    keys = []
    if isinstance(value, dict):
        keys = list(value)
    elif isinstance(value, list) and value:
        keys = sorted({0, len(value) - 1})
    for key in keys:
        yield (*above, key)
        yield from places(value[key], (*above, key))


def mutate_header(content, chance):
    header = json.loads(content)
    donor = json.loads(members_of(chance.choice(MODELS))["header.json"])
    section = chance.choice(list(header))
    *above, key = chance.choice([keys for keys in places(header) if keys[0] == section])
    parent, way = reduce(getitem, above, header), chance.random()
    parent[key] = copy.deepcopy(chance.choice(ODD_VALUES))
    if way < 0.15:
        del parent[key]
    elif way < 0.45:
        with suppress(LookupError, TypeError):
            parent[key] = reduce(getitem, above, donor)[key]
    return json.dumps(header).encode()


def mutate_array(content, chance):
    array, way = np.load(io.BytesIO(content)), chance.random()
    if way < 0.05:
        shape = chance.choice([(2**40,), (-1,), (0, 2**62), (2**40, 0), (-1, -4)])
        header = {"descr": array.dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(result := io.BytesIO(), header)
        return result.getvalue()
    if way < 0.2 or not array.size:
        array = chance.choice([array[1:], array[:0], array.repeat(2, -1), array.T, array[::-1]])
    else:
        cells = array.reshape(-1)
        at = slice(None) if way < 0.3 else chance.randrange(len(cells))
        value = chance.choice([*ODD_NUMBERS, *(chance.choice(cells) for _ in range(9))])
        with np.errstate(all="ignore"):
            cells[at] = np.array(value).astype(array.dtype)
    np.save(result := io.BytesIO(), array)
    return result.getvalue()


def use(model, X, folder):
    def predict():
        # The kernels check no bounds, so NumPy's indexing vouches for them.
        expected = answers(copy.copy(model).set_params(backend="reference"), X)
        assert json.dumps(answers(model, X)) == json.dumps(expected)

    def save():
        model.save(folder / "again.hrw")
        assert type(hr.load(folder / "again.hrw")) is type(model)

    for step in (
        predict,
        save,
        lambda: hr.shap_values(model, X),
        lambda: hr.describe(model),
        lambda: model.target_importances_,
        lambda: hr.export(model, folder / "exported.json"),
        lambda: hr.export(model, folder / "exported.onnx"),
    ):
        with suppress(HedgerowError):
            step()


# Leaves of 3e38 are allowed, and overflow when they are added.
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("original", MODELS, ids=lambda path: path.stem)
def test_a_mutated_model_works_or_is_refused_by_name(original, tmp_path):
    X, path, loaded = rows_for(original.stem), tmp_path / "mutated.hrw", 0
    for seed in range(TRIES):
        chance, members = random.Random(f"{original.stem} {seed}"), members_of(original)
        names = ["header.json"] if seed % 2 else chance.sample(list(members), 1 + (seed % 3 == 0))
        for name in names:
            mutate = mutate_header if name == "header.json" else mutate_array
            members[name] = mutate(members[name], chance)
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        with suppress(ModelFileError):
            use(hr.load(path), X, tmp_path)
            loaded += 1
    assert TRIES / 10 < loaded < TRIES * 9 / 10


def test_an_objective_with_other_outputs_than_the_trees_is_named():
    X = np.arange(40.0).reshape(20, 2)
    model = hr.BoostingRegressor(n_estimators=1, max_depth=1).fit(X, X[:, 0]).model_
    with pytest.raises(ModelFileError, match="objective reg:normal has 2"):
        replace(model, link="reg:normal", objective=None).predict(X)
