"""What users and plugins already rely on: saved models, names and signatures."""

import json

import pytest

import hedgerow as hr
from hedgerow.toolkit.models import default_parameters
from model_archive import ARCHIVE, answers, fits, path_of, rows_for
from public_surface import COMMAND, lines_of, listed

SAVED = sorted(ARCHIVE.glob("*/*.hrw"))


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")
@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_a_saved_model_predicts_what_it_did(path, backend):
    model = hr.load(path).set_params(backend=backend)
    assert answers(model, rows_for(path.stem)) == json.loads(path.with_suffix(".json").read_text())


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_saved_model_opens_whole_without_an_estimator(path):
    model, estimator = hr.Model.load(path), hr.load(path)
    assert model.parameters.keys() >= default_parameters(model.estimator).keys()
    assert model.used_parameters() == estimator.params_
    wanted = json.loads(path.with_suffix(".json").read_text())["predict"]
    assert model.predict(rows_for(path.stem)).tolist() == wanted


def test_every_kind_of_model_is_saved_in_the_current_format():
    assert {path_of(name) for name, _ in fits()} <= set(SAVED)


@pytest.mark.parametrize("part", ["hedgerow", "hedgerow.interfaces", "hedgerow.testing", COMMAND])
def test_the_public_names_and_signatures_are_those_listed(part):
    assert lines_of(part) == listed(part), "If it is meant, run `python tests/public_surface.py`."
