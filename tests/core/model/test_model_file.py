import io
import json
import os
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hedgerow as hr
from hedgerow._model.parameters import ESTIMATOR_KINDS
from hedgerow._params.checking import NOT_STORED
from hedgerow.interfaces import ModelFileError
from hedgerow.toolkit.fitting import Recipe
from problems import squared_error
from support import mixed_table, model_bytes

X, Y = mixed_table(400)


@pytest.fixture(scope="module")
def model():
    return hr.BoostingRegressor(n_estimators=3, max_depth=4).fit(X, Y, eval_set=[(X, Y)])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.hrw"


def rewrite(model, path, member, change):
    """Save the model with one member changed, under a valid checksum."""
    with zipfile.ZipFile(io.BytesIO(model_bytes(model))) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name == member == "header.json":
                content = json.dumps(change(json.loads(content)))
            elif name == f"{member}.npy":
                buffer = io.BytesIO()
                np.save(buffer, change(np.load(io.BytesIO(content))))
                content = buffer.getvalue()
            new.writestr(name, content)


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (hr.BoostingRegressor(max_depth=3, categorical_features=["steps"]), Y),
        (hr.BoostingRegressor(objective=squared_error, eval_metric=lambda y, p: np.nan), Y[:, 0]),
        (hr.BoostingClassifier(eval_metric=["auc", "error"]), np.where(Y[:, 0] > 0, "é", "=1")),
        (hr.BoostingClassifier(), np.digitize(Y[:, 0], [-1, 1])),
        (hr.BoostingClassifier(), Y > 0),
    ],
)
def test_a_loaded_model_is_the_saved_one(estimator, y, path):
    estimator.set_params(n_estimators=4).fit(X, y, eval_set=[(X, y)]).save(path)
    loaded = hr.load(path)
    assert type(loaded) is type(estimator)
    assert np.array_equal(loaded.predict(X), estimator.predict(X))
    assert np.array_equal(loaded.predict_margin(X), estimator.predict_margin(X))
    assert repr(loaded.evals_result_) == repr(estimator.evals_result_)
    assert (loaded.max_depth, loaded.n_estimators) == (estimator.max_depth, 4)
    assert loaded.evaluate(X, y)
    assert model_bytes(loaded) == path.read_bytes()


def test_execution_parameters_are_not_stored(model):
    header = json.loads(zipfile.ZipFile(io.BytesIO(model_bytes(model))).read("header.json"))
    assert not {"n_jobs", "backend", "data_split", "n_estimators"} & set(header["parameters"])
    assert header["parameters"]["max_depth"] == 4


def test_a_truncated_or_altered_file_never_gives_another_model(model, path):
    content, random = model_bytes(model), np.random.default_rng(0)
    for length in [0, 1, *random.integers(len(content), size=30), len(content) - 1]:
        path.write_bytes(content[:length])
        with pytest.raises(ModelFileError, match="truncated"):
            hr.load(path)
    for at in random.integers(len(content), size=200):
        path.write_bytes(content[:at] + bytes([content[at] ^ 0x55]) + content[at + 1 :])
        try:
            loaded = hr.load(path)
        except ModelFileError:
            continue
        assert model_bytes(loaded) == content


def test_a_newer_file_says_to_upgrade(model, path):
    rewrite(model, path, "header.json", lambda header: {"format": "hedgerow", "format_version": 99})
    with pytest.raises(ModelFileError, match=r"version 99.*upgrade"):
        hr.load(path)


@pytest.mark.parametrize(
    ("member", "change", "cause"),
    [
        ("left", lambda a: a * 0, "before its parent"),
        ("left", lambda a: a + 1000, "outside its tree"),
        ("left", lambda a: np.r_[a[:2], a[1], a[3:]], "no parent or several"),
        ("feature", lambda a: np.where(a >= 0, a + 7, a), "feature that does not exist"),
        ("n_nodes", lambda a: a + 1, "nodes disagree"),
        ("n_words", lambda a: a * 0, "bitset"),
        ("bitsets", lambda a: a[:-1], "bitset"),
        ("values", lambda a: a[:-1], "leaves disagree"),
        ("values", lambda a: a[:, :1].copy(), "outputs disagree"),
        ("values", lambda a: a * np.nan, "not finite"),
        ("threshold", lambda a: a.astype(object), "wrong type"),
        ("threshold", lambda a: a + np.inf, "a leaf has a split"),
        ("left", lambda a: np.where(a == 0, 9, a), "a leaf has a split"),
        ("cover", lambda a: a * np.nan, "cover is out of range"),
        ("gain", lambda a: a + 1e308, "cover is out of range"),
        ("scale", lambda a: a * 0, "scale is not above zero"),
        ("curves", lambda a: a.repeat(2, axis=1), "longer than its rounds"),
        ("header.json", lambda h: h | {"checkpoint": np.nan}, "the number NaN"),
        ("header.json", lambda h: h | {"aggregation": "mean"}, "unknown to this release"),
        ("header.json", lambda h: h | {"resolved": {"interaction_constraints": 1}}, "constraints"),
        ("header.json", lambda h: h | {"best_iteration": 3}, "best round"),
        ("header.json", lambda h: h | {"estimator": "os.system"}, "unknown to this release"),
        (
            "header.json",
            lambda h: h | {"parameters": h["parameters"] | {"checkpoint": "x"}},
            "checkpoint",
        ),
    ],
)
def test_an_unsound_model_is_refused(model, path, member, change, cause):
    rewrite(model, path, member, change)
    for load in (hr.load, hr.Model.load):
        with pytest.raises(ModelFileError, match=cause):
            load(path)


def test_a_file_from_before_a_parameter_existed_gets_its_default(model, path):
    def without_step(header):
        del header["parameters"]["max_delta_step"], header["aggregation"]
        return header

    rewrite(model, path, "header.json", without_step)
    assert model_bytes(hr.load(path)) == model_bytes(model)
    assert hr.Model.load(path).parameters == model.model_.parameters


@pytest.mark.parametrize("name", ESTIMATOR_KINDS)
def test_a_model_knows_the_defaults_of_its_estimator(name):
    wanted = {key: repr(value) for key, value in getattr(hr, name)().get_params().items()}
    assert {key: repr(value) for key, value in Recipe.default(name).parameters.items()} == wanted
    assert ESTIMATOR_KINDS[name].defaults.keys() == wanted.keys() - NOT_STORED


def test_members_past_the_sizes_of_a_plain_zip_are_saved_and_read_in_pieces(model, path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 600)
        patch.setattr("hedgerow._model.file._PIECE_BYTES", 7)
        model.save(path)
        loaded = hr.load(path)
    assert path.read_bytes() != model_bytes(loaded) == model_bytes(model)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_model_goes_through_a_pipe(model, path):
    os.mkfifo(path)
    with ThreadPoolExecutor(1) as thread:
        loaded = thread.submit(hr.load, path)
        model.save(path)
        assert model_bytes(loaded.result()) == model_bytes(model)
        content = thread.submit(path.read_bytes)
        model.save(path)
        assert content.result() == model_bytes(model)


def test_a_failed_save_leaves_the_old_file_whole(model, path, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    path.write_bytes(b"the old model")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert path.read_bytes() == b"the old model"
    assert list(path.parent.iterdir()) == [path]


def test_saving_names_a_missing_folder_and_follows_a_link(model, path):
    with pytest.raises(FileNotFoundError, match=r"absent/model\.hrw"):
        model.save(path.parent / "absent" / "model.hrw")
    link = path.with_name("latest.hrw")
    link.symlink_to(path)
    model.save(link)
    assert link.is_symlink()
    assert path.read_bytes() == model_bytes(model)
