"""The commands from end to end, against the library."""

import csv
import io
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from sklearn.datasets import dump_svmlight_file

import hedgerow as hr

SMALL = "--set n_estimators=3 --set learning_rate=0.3 --set max_depth=2"
FEATURES = ["size", "city", "shop"]
TARGETS = ["price", "days", "sold", "new", "big", "grade"]


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    size = rng.uniform(1, 9, 80).round(2)
    city = rng.choice(["Oslo", "Rome", "Lima"], 80)
    table = pa.table(
        {
            "size": size,
            "city": city,
            "shop": rng.choice([10, 20, 30], 80),
            "price": size * -3 + (city == "Oslo"),
            "days": size.round(),
            "sold": np.where(size > 5, "=1+1", "no"),
            "new": (city == "Oslo").astype(int),
            "big": size > 3,
            "grade": (size // 3).astype(int),
        }
    )
    pyarrow.csv.write_csv(table, "data.csv")
    pq.write_table(table, "data.parquet")
    return table


@pytest.fixture
def train(run, table):
    def train(targets, more="", data="data.csv", status=0):
        roles = [f"--{'target' if name in targets else 'drop'} {name}" for name in TARGETS]
        return run(f"train {data} -o m.hrw {SMALL} {' '.join(roles)} {more}", status=status)

    return train


def load():
    return hr.load("m.hrw").set_params(backend="reference")


def columns(result):
    header, *rows = csv.reader(io.StringIO(result.stdout))
    return dict(zip(header, zip(*rows, strict=True), strict=True))


@pytest.mark.parametrize("data", ["data.csv", "data.parquet"])
def test_train_writes_the_librarys_model(train, table, data):
    train(["price", "days"], "--categorical shop", data)
    model = hr.BoostingRegressor(
        n_estimators=3,
        learning_rate=0.3,
        max_depth=2,
        categorical_features=["shop"],
        backend="reference",
    )
    model.fit(table.select(FEATURES), table.select(["price", "days"])).save("library.hrw")
    assert Path("m.hrw").read_bytes() == Path("library.hrw").read_bytes()


@pytest.mark.parametrize("target", ["new", "big", "sold"])
def test_csv_and_parquet_give_the_same_classifier(train, target):
    train([target])
    from_csv = Path("m.hrw").read_bytes()
    train([target], data="data.parquet")
    assert Path("m.hrw").read_bytes() == from_csv


def test_parquet_dictionaries_are_text(train, table, copy):
    train(["sold"], f"--valid {copy('data.csv')}")
    plain = Path("m.hrw").read_bytes()
    coded = {name: table[name].dictionary_encode() for name in ("city", "sold")}
    pq.write_table(pa.table(table.to_pydict() | coded), "coded.parquet")
    train(["sold"], f"--valid {copy('coded.parquet')}", "coded.parquet")
    assert Path("m.hrw").read_bytes() == plain


def test_an_untidy_file_gives_the_same_bytes(train, write):
    train(["sold"])
    clean = Path("m.hrw").read_bytes()
    untidy = (
        Path("data.csv").read_text().replace(",", "; ").replace(".", ",").replace("\n", "\r\n\n")
    )
    train(["sold"], data=write("\ufeffSales\n" + untidy, "untidy.txt"))
    assert Path("m.hrw").read_bytes() == clean


@pytest.mark.parametrize(
    ("targets", "more", "task", "said"),
    [
        (["price"], "", "regression", "Task: regression"),
        (["price", "new"], "", "regression", "Task: regression"),
        (["grade"], "", "regression", "pass --task classification"),
        (["grade"], "--task classification", "multiclass", ""),
        (["grade"], "--categorical grade", "multiclass", "Task: classification"),
        (["grade"], "--set objective=multi:softprob", "multiclass", ""),
        (["sold"], "", "binary", "Task: classification"),
        (["big"], "", "binary", "Task: classification"),
        (["new"], "", "binary", "Task: classification"),
        (["new"], "--task regression", "regression", ""),
        (["new", "big"], "", "multilabel", "Task: multi-label"),
    ],
)
def test_the_task(train, targets, more, task, said):
    assert said in train(targets, more).stderr
    assert load()._fitted.targets.task == task


def test_predict_gives_a_column_per_target(train, run, table):
    train(["price", "days"])
    printed = columns(run("predict m.hrw data.csv"))
    assert list(printed) == ["price", "days"]
    expected = load().predict(table)
    np.testing.assert_array_equal(np.array(list(printed.values()), expected.dtype).T, expected)
    run("predict m.hrw data.parquet -o out.parquet")
    np.testing.assert_array_equal(pq.read_table("out.parquet")["days"], expected[:, 1])


@pytest.mark.parametrize(
    ("targets", "labels", "chances"),
    [
        (["sold"], {"'=1+1", "no"}, ["sold_=1+1", "sold_no"]),
        (["big"], {"true", "false"}, ["big_false", "big_true"]),
        (["new"], {"0", "1"}, ["new_0", "new_1"]),
        (["new", "big"], {"0", "1"}, ["new", "big"]),
    ],
)
def test_classes_and_probabilities(train, run, table, targets, labels, chances):
    train(targets)
    assert set(columns(run("predict m.hrw data.csv"))[targets[0]]) == labels
    printed = columns(run("predict m.hrw data.csv --proba"))
    assert list(printed) == chances
    np.testing.assert_allclose(
        np.array(list(printed.values()), float).T, load().predict_proba(table), rtol=1e-6
    )


def test_no_rows_give_a_header(train, run, write):
    train(["sold"])
    assert run("predict m.hrw", write("size,city,shop\n", "none.csv")).stdout == "sold\n"


def test_evaluate_and_valid_print_the_librarys_metrics(train, run, table):
    trained = train(["price"], "--valid data.parquet --set early_stopping_rounds=2")
    assert trained.stdout == run("evaluate m.hrw data.csv").stdout
    expected = load().evaluate(table, table["price"], table["days"], ["mae", "rmse"])
    printed = run("evaluate m.hrw data.csv --metric mae --metric rmse --weight days").stdout
    found = {name: float(value) for name, value in map(str.split, printed.splitlines())}
    assert found == pytest.approx(expected, rel=1e-5)


def test_weights_reach_the_fit(run, table):
    pq.write_table(table.select(["size", "days", "price"]), "few.parquet")
    run(f"train few.parquet --target price --weight days -o m.hrw {SMALL}")
    model = hr.BoostingRegressor(
        n_estimators=3, learning_rate=0.3, max_depth=2, backend="reference"
    )
    model.fit(table.select(["size"]), table["price"], table["days"])
    np.testing.assert_array_equal(load().predict(table), model.predict(table))


@pytest.mark.parametrize("zero_based", [True, False])
def test_libsvm(run, zero_based):
    X = np.random.default_rng(0).integers(0, 3, (60, 4)).astype(float)
    y = np.where(X[:, 1] > 0, 1, -1)
    dump_svmlight_file(X, y, "train.txt", zero_based=zero_based)
    dump_svmlight_file(X * [0, 1, 1, 0], y, "test.txt", zero_based=zero_based)
    # Without index 0, the test file could as well count from 1.
    agree = "--shift-index 0" * zero_based
    run(f"train train.txt --valid test.txt -o m.hrw {SMALL} {agree}")
    assert list(map(int, columns(run(f"predict m.hrw test.txt {agree}"))["label"])) == y.tolist()
    assert run(f"evaluate m.hrw test.txt --metric error {agree}").stdout == "error\t0\n"


@pytest.mark.parametrize("header", ["", "a,b\n", "0,1\n"])
def test_a_model_of_arrays_takes_columns_by_position(run, write, header):
    X = np.arange(40.0).reshape(20, 2)
    model = hr.BoostingRegressor(n_estimators=2, backend="reference").fit(X, X[:, 0])
    model.save("m.hrw")
    printed = columns(run("predict m.hrw", write(header + "2,3\n38,39\n")))
    np.testing.assert_allclose(np.array(printed["prediction"], float), model.predict(X[[1, -1]]))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train data.csv -o x", "as in --target grade"),
        ("train data.csv --target prize -o x", "Did you mean 'price'"),
        ("train data.csv --target price --drop price -o x", "--target and --drop both"),
        ("train data.csv --target price --target sold -o x", "'sold' holds text"),
        ("train data.csv --target sold --task regression -o x", "'sold' holds numbers"),
        ("train data.csv --target price --set max_dept=2 -o x", "Did you mean 'max_depth'"),
        ("train data.csv --target price --set learning_rate=-1 -o x", "learning_rate"),
        ("train data.csv --target price --backend nope -o x", "No backend named 'nope'"),
        ("train data.csv --target nope -o absent/x", "cannot be written"),
        ("train data.csv --target price -o ./data.csv", "would overwrite"),
        ("train data.csv --target price --valid data.parquet -o data.parquet", "would overwrite"),
        ("predict m.hrw data.csv -o m.hrw", "would overwrite"),
        ("predict m.hrw data.csv -o link", "would overwrite"),
        ("predict m.hrw data.csv -o x.csv.gz", "not compressed"),
        ("predict m.hrw data.csv --proba", "needs a classifier"),
        ("predict data.csv m.hrw", "data.csv"),
        ("predict m.hrw data.csv --format parquet", "cannot be read"),
        ("evaluate m.hrw data.csv --metric rmsee", "'rmse'"),
    ],
)
def test_bad_input_gives_a_message_and_changes_no_file(train, run, line, message):
    train(["price"])
    os.symlink("data.csv", "link")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in run(line, status=1).stderr.partition("Error: ")[2]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_early_stopping_without_a_validation_file_holds_rows_out(train):
    train(["price"], "--set early_stopping_rounds=2")
    assert list(load().evals_result_) == ["validation_0"]


def test_plugins(run):
    assert run("plugins").stdout == f"{hr.plugins()}\n"


def test_each_quantile_of_each_target_gets_a_column(train, run, table):
    train(["price", "days"], "--set objective=reg:quantileerror --set quantile_alpha=[0.1,0.9]")
    written, expected = columns(run("predict m.hrw data.csv")), load().predict(table)
    assert list(written) == ["price_q0.1", "price_q0.9", "days_q0.1", "days_q0.9"]
    assert np.array_equal(np.array(written["days_q0.1"], float), expected[:, 1, 0])


@pytest.mark.parametrize("target", ["price", "sold"])
def test_a_forest_is_trained_evaluated_and_predicted(run, table, target):
    drops = " ".join(f"--drop {name}" for name in TARGETS if name != target)
    settings = "--set n_estimators=3 --set max_features=2 --set oob_score=true"
    trained = run(
        f"train data.csv -o m.hrw --model forest --target {target} --valid data.parquet "
        f"{drops} {settings}"
    )
    kind = hr.ForestRegressor if target == "price" else hr.ForestClassifier
    X, y = table.select(FEATURES), table.select([target])
    model = kind(n_estimators=3, max_features=2, oob_score=True, backend="reference").fit(X, y)
    assert "Trained 3 trees" in trained.stderr
    assert f"out-of-bag score is {model.oob_score_:.6g}" in trained.stderr
    metrics = "".join(f"{name}\t{value:.6g}\n" for name, value in model.evaluate(X, y).items())
    assert trained.stdout == run("evaluate m.hrw data.csv").stdout == metrics
    run("predict m.hrw data.csv -o out.parquet")
    assert pq.read_table("out.parquet")[target].to_pylist() == model.predict(X).ravel().tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model forest --set learning_rate=0.1", "'learning_rate' is for --model boosting"),
        ("--set bootstrap=false", "'bootstrap' is for --model forest"),
        ("--model forest --set class_weight=balanced", "does not apply to regression"),
        ("--model forest --set gather_trees=false", "a model file holds every tree"),
        ("--data-split broadcast", "is for forests"),
    ],
)
def test_what_is_for_another_model_is_named(run, table, options, message):
    assert message in run(f"train data.csv -o m.hrw --target price {options}", status=1).stderr
