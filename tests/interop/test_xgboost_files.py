"""Importing XGBoost's files, whole and damaged, where XGBoost is not installed.

Each file in `xgboost_files` was saved by the release in its name, and `expected.json` has what that
release predicted.
"""

import copy
import json
import random
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import is_classifier

import hedgerow as hr
from hedgerow.interfaces import ModelFileError, ParameterError
from support import check_damaged_imports, model_bytes

FILES = Path(__file__).parent / "xgboost_files"
EXPECTED = json.loads((FILES / "expected.json").read_bytes())
NAMED = "3.4.1-named-categories"

pytestmark = pytest.mark.filterwarnings("ignore:This XGBoost release saved no gains")

SETTINGS, BOOSTER = "learner.learner_model_param", "learner.gradient_booster.model"
TREE = f"{BOOSTER}.trees.0"


def document(name):
    return json.loads((FILES / f"{name}.json").read_bytes())


def changed(original, keys, value):
    """A copy with one value replaced, or deleted if the new one is `...`."""
    result = copy.deepcopy(original)
    parent = reduce(getitem, keys[:-1], result)
    if value is ...:
        del parent[keys[-1]]
    else:
        parent[keys[-1]] = value
    return result


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "model.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return hr.from_xgboost(path)

    return read


@pytest.mark.parametrize("name", EXPECTED)
def test_each_release_is_read(name):
    model, expected = hr.from_xgboost(FILES / f"{name}.json"), EXPECTED[name]["predictions"]
    rows = EXPECTED[name]["rows"]
    found = model.predict_proba(rows) if is_classifier(model) else model.predict(rows)
    np.testing.assert_allclose(found[:, 1] if "binary" in name else found, expected, rtol=1e-6)
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_vector_leaves_without_statistics_get_a_warning_and_no_shap_values():
    with pytest.warns(UserWarning, match="no gains or covers"):
        model = hr.from_xgboost(FILES / "2.1.4-vectors.json")
    with pytest.raises(ModelFileError, match="SHAP values need"):
        hr.shap_values(model, np.zeros((1, model.n_features_in_)))


def test_ubjson_gives_the_same_model():
    text, binary = (hr.from_xgboost(FILES / f"{NAMED}.{suffix}") for suffix in ("json", "ubj"))
    assert model_bytes(text) == model_bytes(binary)


def test_the_labels_of_an_old_classifier_come_back(read):
    note = json.dumps({"classes_": ["high", "low", "mid"]})
    original, rows = document("1.5.2-parallel"), EXPECTED["1.5.2-parallel"]["rows"]
    named = read(changed(original, ["learner", "attributes", "scikit_learn"], note))
    assert (named.predict(rows) == named.classes_[read(original).predict(rows)]).all()
    assert named.classes_.tolist() == ["high", "low", "mid"]


def test_only_a_path_is_taken():
    with pytest.raises(ParameterError, match="path of a file from save_model, not a dict"):
        hr.from_xgboost(document(NAMED))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b" \n", "empty"),
        (b"binf\x00\x00\x00?", "old binary format"),
        (b"PK\x03\x04", "hedgerow.load"),
        (b"\x1f\x8b\x08", "gzip"),
        (b"{}", "no 'learner'"),
        (b'{"learner": ', "truncated"),
        (b'{"\xff": 1}', "damaged"),
        (b'{"a":' + b"[" * 100_000, "nested too deeply"),
        (b"{i\x01a" + b"[" * 100_000, "nested too deeply"),
        (b"{i\x01a[$d#L\x7f\xff\xff\xff\xff\xff\xff\xff", "ends inside"),
        (b"{i\x01a[$Z#L\x7f\xff\xff\xff\xff\xff\xff\xff", "type 'Z' is unknown"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_file_is_named(read, content, cause):
    with pytest.raises(ModelFileError, match=rf"model\.json .*{cause}"):
        read(content)


@pytest.mark.parametrize(
    ("name", "path", "value", "cause"),
    [
        (NAMED, "version.0", 4, "format of XGBoost 4"),
        (NAMED, "learner.objective.name", "my:loss", "objective 'my:loss'"),
        (NAMED, "learner.gradient_booster.name", "gblinear", "booster 'gblinear'"),
        (NAMED, "learner.feature_names.0", "c", "feature_names has a name twice"),
        (NAMED, "learner.feature_types", ["c"], "feature_types has 1 entries for 3"),
        (NAMED, "learner.feature_types.0", "c", "numeric split on the categorical feature 0"),
        (NAMED, "learner.attributes.best_iteration", "2", "best round"),
        (NAMED, f"{SETTINGS}.num_feature", "2000000000", "over the limit"),
        (NAMED, f"{SETTINGS}.num_feature", "-1", "num_feature is '-1', not a count"),
        (NAMED, f"{SETTINGS}.num_target", "2000000000", "leaves of 2 values"),
        (NAMED, f"{SETTINGS}.num_class", "2", "num_class is 2 for reg:squarederror"),
        (NAMED, f"{SETTINGS}.base_score", "[1,2,3]", "3 numbers for 2 outputs"),
        (NAMED, f"{SETTINGS}.base_score", "nan", "base_score is 'nan'"),
        (NAMED, f"{BOOSTER}.trees.1", ..., "num_trees is 2, and there are 1"),
        (NAMED, f"{BOOSTER}.tree_info.1", 1, "tree_info does not share"),
        (NAMED, f"{BOOSTER}.cats.enc.1.offsets.1", 99, "offsets do not divide"),
        (NAMED, f"{BOOSTER}.cats.enc.1.offsets.2", 2, "not UTF-8"),
        (NAMED, f"{BOOSTER}.cats.enc.2.values.1", 0, "category twice"),
        (NAMED, f"{TREE}.id", 1, "order of their ids"),
        (NAMED, f"{TREE}.left_children", ..., r"trees\[0\] has no 'left_children'"),
        (NAMED, f"{TREE}.left_children.1", 0, "cycle"),
        (NAMED, f"{TREE}.left_children.1", 99, "child 99, which does not exist"),
        (NAMED, f"{TREE}.left_children.1", 1.5, "left_children is not a list of whole numbers"),
        (NAMED, f"{TREE}.right_children.6", 4, "lacks the values of a leaf"),
        (NAMED, f"{TREE}.split_indices.0", 3, "feature 3, and num_feature is 3"),
        (NAMED, f"{TREE}.split_indices.0", -1, "feature that does not exist"),
        (NAMED, f"{TREE}.split_indices.0", 2**70, "too large"),
        (NAMED, f"{TREE}.split_type.0", 2, "split_type"),
        (NAMED, f"{TREE}.default_left.0", ..., "default_left has 6 entries where 7"),
        (NAMED, f"{TREE}.categories.0", 7, "code 7"),
        (NAMED, f"{TREE}.categories.0", -1, "negative code"),
        (NAMED, f"{TREE}.categories_sizes.0", 99, "categories_sizes"),
        (NAMED, f"{TREE}.categories_nodes.0", 6, "lacks a categorical split"),
        (NAMED, f"{TREE}.leaf_weights.0", 1e39, "leaf that is not finite"),
        (NAMED, f"{TREE}.sum_hessian.0", np.nan, "sum_hessian"),
        (NAMED, f"{TREE}.tree_param.num_nodes", "2000000000", "where 2,000,000,000"),
        ("1.7.6-codes", f"{TREE}.categories.0", 2**31, "1,000,000 categories"),
        ("1.7.6-dart", "learner.gradient_booster.weight_drop", [], "weight_drop has 0 entries"),
        ("1.7.6-dart", f"{SETTINGS}.base_score", "0", "base_score is not above 0"),
        ("3.1.1-binary", f"{SETTINGS}.base_score", "2", "not a probability"),
        ("3.1.1-binary", f"{TREE}.split_conditions.0", np.nan, "threshold that is not a number"),
        ("3.1.1-binary", f"{TREE}.left_children.0", -1, "one child"),
        (
            "2.1.4-quantiles",
            "learner.objective.quantile_loss_param.quantile_alpha",
            "[.1,2]",
            "quantile_alpha",
        ),
        (
            "2.1.4-quantiles",
            "learner.objective.quantile_loss_param.quantile_alpha",
            "[.1,.2,.3]",
            "3 quantiles",
        ),
    ],
)
def test_a_fault_is_named(read, name, path, value, cause):
    keys = [int(key) if key.isdecimal() else key for key in path.split(".")]
    with pytest.raises(ModelFileError, match=cause) as raised:
        read(changed(document(name), keys, value))
    assert "newer Hedgerow" not in str(raised.value)


def every_path(value, keys=()):
    members = value.items() if isinstance(value, dict) else enumerate(value)
    for key, member in members:
        yield *keys, key
        if isinstance(member, dict | list):
            yield from every_path(member, (*keys, key))


def damaged_files(count):
    odd = [..., None, True, 0, 1, 2, -1, 5, 2**31, 2**63, 10**400, 0.5, 1e39, -1e39, np.nan, [], {}]
    odd += [
        [0],
        [[]],
        ["a"],
        "",
        "0",
        "1",
        "3",
        "-1",
        "c",
        "[]",
        "[0.5,2]",
        "1e99",
        "9" * 10,
        "\ud800",
    ]
    odd += ["dart", "multi:softprob", "binary:logistic", "reg:quantileerror", "reg:tweedie"]
    draw = random.Random(0)
    originals = [(whole, list(every_path(whole))) for whole in map(document, EXPECTED)]
    binary = (FILES / f"{NAMED}.ubj").read_bytes()
    for _ in range(count):
        whole, paths = draw.choice(originals)
        # Most paths are to an entry of a tree's list, which would leave the settings untried.
        keys = draw.choice(paths)
        yield changed(whole, keys[: draw.randint(1, 12)], draw.choice(odd))
        yield changed(whole, draw.choice([p for p in paths if len(p) < 5]), draw.choice(odd))
        at = draw.randrange(len(binary))
        yield (
            binary[:at]
            + draw.randbytes(draw.randint(0, 1))
            + binary[at + draw.choice((1, 1, 9999)) :]
        )


def test_any_damage_gives_a_sound_model_or_a_named_error(read, tmp_path):
    check_damaged_imports(read, damaged_files(250), tmp_path)
