"""Importing LightGBM's files, whole and damaged, where LightGBM is not installed.

Each file in `lightgbm_files` was saved by the release in its name, and `expected.json` has what
that release predicted. HEDGEROW_FUZZ multiplies the number of damaged files.
"""

import json
import os
import random
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.base import is_classifier

import hedgerow as hr
from hedgerow.interfaces import ModelFileError, ParameterError
from hedgerow_io.cli.commands import cli
from support import check_damaged_imports, model_bytes

FILES, XGBOOST_FILES = (Path(__file__).parent / f"{own}_files" for own in ("lightgbm", "xgboost"))
EXPECTED = json.loads((FILES / "expected.json").read_bytes())
TEXTS = {name: (FILES / f"{name}.txt").read_text() for name in EXPECTED}
FRAME, CODES = "4.7.0-frame", "2.3.1-codes"


def without_sizes(text):
    """So that an edit gets past the check of the trees' lengths."""
    return re.sub("tree_sizes=.*\n", "", text)


def edited(name, start, line):
    """The file with this in place of the first line that has that start."""
    text, count = re.subn(f"(?m)^{re.escape(start)}.*", line, without_sizes(TEXTS[name]), count=1)
    assert count
    return text


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "model.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return hr.from_lightgbm(path)

    return read


@pytest.mark.parametrize("name", EXPECTED)
def test_each_release_is_read(name):
    model, rows = hr.from_lightgbm(FILES / f"{name}.txt"), EXPECTED[name]["rows"]
    found = model.predict_proba(rows) if is_classifier(model) else model.predict(rows)
    found = found[:, 1] if "forest" in name else found
    np.testing.assert_allclose(found, EXPECTED[name]["predictions"], rtol=1e-7)
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_the_loss_keeps_its_setting():
    model = hr.from_lightgbm(FILES / f"{FRAME}.txt")
    assert (model.objective, model.tweedie_variance_power) == ("reg:tweedie", 1.2)


def test_the_command_line_finds_a_column_whose_name_had_a_space(tmp_path):
    hr.from_lightgbm(FILES / f"{FRAME}.txt").save(tmp_path / "model.hrw")
    pd.DataFrame(EXPECTED[FRAME]["rows"]).to_csv(tmp_path / "rows.csv", index=False)
    model, rows, output = (str(tmp_path / own) for own in ("model.hrw", "rows.csv", "out.csv"))
    assert CliRunner().invoke(cli, ["predict", model, rows, "--output", output]).exit_code == 0
    found = pd.read_csv(output).prediction
    np.testing.assert_allclose(found, EXPECTED[FRAME]["predictions"], rtol=1e-6)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\npandas", "\r\npandas").rstrip() + "\r\n",
        lambda text: "\N{BYTE ORDER MARK}" + text,
        lambda text: f"\n{text}\n\n",
        lambda text: re.sub("(?s)feature_importances:.*end of parameters", "", text),
        str.rstrip,
        without_sizes,
    ],
)
def test_an_editors_changes_give_the_same_model(read, saved):
    assert model_bytes(read(saved(TEXTS[CODES]))) == model_bytes(read(TEXTS[CODES]))


def test_a_file_from_another_language_needs_no_pandas_line(read):
    assert model_bytes(read(edited(CODES, "pandas_", ""))) == model_bytes(read(TEXTS[CODES]))


def test_every_truncation_is_refused(read):
    text = TEXTS[FRAME].rstrip()
    # Up to here the file is whole as LightGBM's command line writes it.
    whole = range(text.index("end of parameters") + 17, text.index("pandas_categorical") + 1)
    for size in {*range(0, len(text), 23), *range(len(text) - 130, len(text))}.difference(whole):
        with pytest.raises(ModelFileError):
            read(text[:size])


@pytest.mark.parametrize(
    ("name", "start", "line", "cause"),
    [
        (FRAME, "version", "version=v5", "format version 'v5'"),
        (FRAME, "objective", "objective=my_loss", "objective 'my_loss'"),
        (FRAME, "objective", "objective=poisson sqrt", "objective 'poisson sqrt'"),
        (FRAME, "objective", "objective=binary sigmoid:0", "sigmoid is '0'"),
        (FRAME, "objective", "objective=multiclass num_class:3", "1 outputs for the objective"),
        (FRAME, "[tweedie", "[tweedie_variance_power: 7]", "tweedie_variance_power"),
        (FRAME, "num_class", "num_class=2000000000", "not whole rounds"),
        (FRAME, "num_tree_per", "num_tree_per_iteration=0", "not whole rounds"),
        (FRAME, "max_feature_idx", "max_feature_idx=2000000000", "over the limit"),
        (FRAME, "max_feature_idx", "max_feature_idx=16000000", "feature_names has 4 entries"),
        (FRAME, "max_feature_idx", "max_feature_idx=-1", "is '-1', not a count"),
        (FRAME, "feature_names", "feature_names=a b a c", "has 'a' twice"),
        (FRAME, "feature_infos", "feature_infos=a b c d", "feature_infos has the entry 'a'"),
        (FRAME, "label_index", "tree_sizes=845 892", "lists 2 trees, and there are 3"),
        (FRAME, "label_index", "tree_sizes=845 891 893", "tree 1 does not have the length"),
        (FRAME, "label_index", "num_class=1", "a line twice"),
        (FRAME, "Tree=1", "Tree=2", "tree 1 has another number"),
        (FRAME, "is_linear", "is_linear=1", "linear_tree"),
        (FRAME, "num_leaves", "num_leaves=2000000000", "leaf_value of tree 0 has 7 entries"),
        (FRAME, "num_leaves", "num_leaves=99999999999", "num_leaves has an entry that is not"),
        (FRAME, "num_leaves", "num_leaves=0", "tree 0 has no leaves"),
        (FRAME, "leaf_value", "leaf_value=1 1 1 1 1 1 nan", "leaf that is out of range"),
        (FRAME, "leaf_value", "leaf_value=1 1 1 1 1 1 1,5", "leaf_value has an entry that is not"),
        (FRAME, "leaf_count", "leaf_count=1 1 1 1 1 1 -1", "leaf_count has an entry that is not"),
        (FRAME, "split_feature", "split_feature=1 0 2 2 2 4", "feature that does not exist"),
        (FRAME, "split_feature", "split_feature=1 0 2 2 2 -1", "feature that does not exist"),
        (FRAME, "threshold", "threshold=0 nan 1.5 1.5 1.5 1", "split with NaN"),
        (FRAME, "threshold", "threshold=9 1 1.5 1.5 1.5 1", "a set that is not its own"),
        (FRAME, "decision_type", "decision_type=1 8 2 2 2 12", "unknown split"),
        (FRAME, "left_child", "left_child=1 4 -3 5 -1 6", "child that does not exist"),
        (FRAME, "left_child", "left_child=1 4 -3 5 -1 -8", "child that does not exist"),
        (FRAME, "left_child", "left_child=1 4 -3 5 -1 0", "child before its parent"),
        (FRAME, "left_child", "left_child=1 4 -3 5 -1 -1", "several parents"),
        (FRAME, "left_child", "left_child=1 4 -3 4 -1 -2", "several parents"),
        (FRAME, "num_cat", "num_cat=2000000000", "wrong num_cat"),
        (FRAME, "cat_boundaries", "cat_boundaries=1 2", "do not rise from 0"),
        (FRAME, "cat_boundaries", "cat_boundaries=0 2000000000", "cat_threshold of tree 0 has 1"),
        (FRAME, "cat_threshold", "cat_threshold=1024", "does not fit its features"),
        (FRAME, "pandas_", "pandas_categorical:[1]", "not a list of lists"),
        (FRAME, "pandas_", 'pandas_categorical:[["a", "a"]]', "a category twice"),
        (FRAME, "pandas_", 'pandas_categorical:[["a", 1]]', "neither all text nor all numbers"),
        (FRAME, "pandas_", "pandas_categorical:[[], [], [], [], []]", "for 5 of 4 features"),
        (FRAME, "pandas_", "pandas_categorical:" + "[" * 100_000, "truncated or damaged"),
        (CODES, "decision_type", "decision_type=2 2 2 2 2 2", "wrong num_cat"),
        (CODES, "split_feature", "split_feature=1 1 1 1 1 1", "numeric split on the categorical"),
    ],
    ids=lambda value: value[:30],
)
def test_a_fault_is_named_before_it_takes_memory(read, name, start, line, cause):
    content = edited(name, start, line)
    read(TEXTS[name])  # So that no import counts.
    tracemalloc.start()
    try:
        with pytest.raises(ModelFileError, match=rf"model\.txt .*{re.escape(cause)}"):
            read(content)
        assert tracemalloc.get_traced_memory()[1] < 2**21
    finally:
        tracemalloc.stop()


def test_a_file_over_the_limit_is_not_read(tmp_path):
    (path := tmp_path / "model.txt").write_text(TEXTS[FRAME])
    os.truncate(path, 2**32 + 1)
    with pytest.raises(ModelFileError, match="over the limit of 4 GiB"):
        hr.from_lightgbm(path)


def test_each_reader_names_the_right_one_for_anothers_file(tmp_path):
    hr.from_lightgbm(FILES / f"{FRAME}.txt").save(tmp_path / "model.hrw")
    (tmp_path / "windows.txt").write_text(TEXTS[FRAME], "utf-8-sig", newline="\r\n")
    readers = {
        tmp_path / "model.hrw": "load",
        tmp_path / "windows.txt": "from_lightgbm",
        **dict.fromkeys(FILES.glob("*.txt"), "from_lightgbm"),
        **dict.fromkeys(XGBOOST_FILES.glob("[0-9]*"), "from_xgboost"),
    }
    for path, right in readers.items():
        for wrong in hr.load, hr.Model.load, hr.from_lightgbm, hr.from_xgboost:
            if wrong.__name__ != right:
                with pytest.raises(ModelFileError, match=rf"with hedgerow\.{right}"):
                    wrong(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\x80\x04\x95", "pickle"),
        (b'{"name": "tree", "version": "v4"}', "dump_model. Use save_model"),
        ("tree\n".encode("utf-16"), "UTF-16"),
        (b"a,b\n1,2\n", "does not start with the line 'tree'"),
    ],
)
def test_another_file_is_named(read, content, cause):
    with pytest.raises(ModelFileError, match=rf"model\.txt .*{cause}"):
        read(content)


def test_only_a_path_and_a_frame_are_taken():
    with pytest.raises(ParameterError, match="path of a file from save_model, not a model's text"):
        hr.from_lightgbm(TEXTS[FRAME])
    with pytest.raises(ParameterError, match="like takes a pandas frame, not a list"):
        hr.from_lightgbm(FILES / f"{FRAME}.txt", like=["town"])


def damaged_files(count):
    odd = ["", "0", "1", "2", "-1", "3", "-7", "31", "255", "4294967295", "2147483647", "0.5"]
    odd += ["1e999", "-inf", "nan", "1e38", "1e-320", "9" * 30, "none", "x", "é", "\r", "\0", "[]"]
    odd += ["null", "true", "NaN", '"a"', "sqrt", "custom", "binary", "multiclassova", "quantile"]
    draw = random.Random(0)
    # Most of the parameters are not read, and would leave the trees untried.
    texts = [re.sub(r"\n\[(?!categ|tweedie).*", "", without_sizes(own)) for own in TEXTS.values()]
    for _ in range(count):
        lines = draw.choice(texts).strip().split("\n")
        for _ in range(draw.choice((1, 1, 2))):
            at = draw.choice([draw.randrange(len(lines)), draw.randrange(-2, 30)])
            if draw.random() < 0.15:
                lines[at : at + 1] = draw.choices(lines, k=draw.randrange(3))
            else:
                words = re.split(r"([ =:,\[\]]+)", lines[at])
                words[draw.randrange(0, len(words), 2)] = draw.choice(odd)
                lines[at] = "".join(words)
        yield "\n".join(lines)


@pytest.mark.filterwarnings("ignore:X does not have valid")
def test_any_damage_gives_a_sound_model_or_a_named_error(read, tmp_path):
    count = 400 * int(os.environ.get("HEDGEROW_FUZZ", "1"))
    check_damaged_imports(read, damaged_files(count), tmp_path)
