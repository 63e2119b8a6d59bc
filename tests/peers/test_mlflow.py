"""The MLflow flavour, through MLflow's own store, `pyfunc` and server."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import time
import zipfile
from contextlib import closing, suppress

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import hedgerow as hr
from hedgerow.interfaces import ModelFileError, ParameterError
from support import model_bytes

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
mlflow = pytest.importorskip("mlflow", minversion="3")
scoring_server = pytest.importorskip("mlflow.pyfunc.scoring_server")

pytestmark = pytest.mark.filterwarnings("ignore:.*An input example was not provided")

RANDOM, ROWS = np.random.default_rng(0), 600
WORDS = ["card", "late", "thanks", "refund", "happy", "broken", "quick", "again", "call", "fee"]
X = pd.DataFrame(
    {
        "spend": np.where(RANDOM.random(ROWS) < 0.1, np.nan, RANDOM.normal(size=ROWS)),
        "visits": RANDOM.integers(0, 9, ROWS),
        "member": RANDOM.random(ROWS) < 0.5,
        "plan": pd.Categorical(RANDOM.choice(["gold", "basic", None], ROWS)),
        "opened": pd.Timestamp("2024-01-01") + pd.to_timedelta(RANDOM.integers(0, 900, ROWS), "D"),
        "paid": pd.to_datetime(RANDOM.integers(1.6e9, 1.7e9, ROWS), unit="s", utc=True),
        "note": [" ".join(RANDOM.choice(WORDS, 6)) for _ in range(ROWS)],
    }
)
y = (
    X.spend.fillna(1)
    + (X.plan == "gold")
    + 2 * (X.opened.dt.day_of_week > 4)
    + 2 * X.note.str.contains("late")
).to_numpy()
LABELS = np.where(y > 2, "left", "stayed")
QUICK = {"n_estimators": 10, "learning_rate": 0.3, "max_depth": 3}

RECORDS = [
    {
        "spend": 0.5,
        "visits": 3,
        "member": True,
        "plan": "gold",
        "opened": "2026-03-01T09:30:00",
        "paid": "2023-01-01T00:00:00+01:00",
        "note": "card was late",
    },
    dict.fromkeys(X) | {"opened": "2026-03-03", "plan": "unheard of"},
]


@pytest.fixture(scope="module")
def churn():
    model = hr.BoostingClassifier(**QUICK, early_stopping_rounds=5, text_features=["note"])
    model.fit(X, LABELS)
    assert {"opened", "note"} <= {name.split()[-1] for name in model.derived_features_}
    return model


@pytest.fixture
def store(tmp_path, monkeypatch):
    # The small MLflow package that the tests install has no database to keep its runs in.
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")


@pytest.fixture
def served(tmp_path):
    def served(model, **options):
        hr.mlflow.save_model(model, tmp_path / "saved", **options)
        return mlflow.pyfunc.load_model(str(tmp_path / "saved"))

    return served


def answer(served, body):
    schema = served.metadata.get_input_schema()
    reply = scoring_server.invocations(json.dumps(body), "application/json", served, schema)
    return json.loads(reply.response)["predictions"]


@pytest.mark.usefixtures("store")
def test_a_logged_model_has_its_parameters_and_scores_and_loads_again(churn):
    with mlflow.start_run():
        options = {"params": {"owner": "a"}, "metadata": {"b": 1}, "registered_model_name": "best"}
        info = hr.mlflow.log_model(churn, name="churn", input_example=X[:3], **options)
    logged, found = mlflow.get_logged_model(info.model_id), churn.validation_
    assert logged.params == {key: str(own) for key, own in churn.params_.items()} | {"owner": "a"}
    scores = {metric.key: metric.value for metric in logged.metrics}
    assert scores == {"validation_logloss": found["score"], "baseline_logloss": found["baseline"]}
    flavour = info.flavors["hedgerow"]
    assert (flavour["params"], flavour["validation"]) == (churn.params_, found)
    assert (info.signature.inputs.input_names(), info.metadata) == (list(X), {"b": 1})

    loaded = hr.mlflow.load_model("models:/best/1")
    assert type(loaded) is hr.BoostingClassifier
    assert model_bytes(loaded) == model_bytes(churn)


def test_extra_requirements_may_be_a_file(churn, tmp_path):
    (extra := tmp_path / "my extras.txt").write_text("polars\n")
    hr.mlflow.save_model(churn, tmp_path / "saved", extra_pip_requirements=str(extra))
    assert (tmp_path / "saved/requirements.txt").read_text().splitlines()[3:] == ["polars"]


def test_an_example_with_durations_and_intervals_predicts_as_its_frame(tmp_path):
    frame = pd.DataFrame({"wait": pd.to_timedelta(X.spend.round(1), "h"), "band": pd.cut(y, 4)})
    model = hr.BoostingRegressor(**QUICK).fit(frame, y)
    hr.mlflow.save_model(model, tmp_path / "saved", input_example=frame[:30])
    loaded = mlflow.pyfunc.load_model(tmp_path / "saved")
    assert np.array_equal(loaded.predict(loaded.input_example), model.predict(frame[:30]))


def test_the_folder_has_no_pickle_and_asks_no_index_for_hedgerow(churn, tmp_path):
    folder = tmp_path / "saved"
    hr.mlflow.save_model(churn.model_, folder, extra_pip_requirements=["polars"])
    assert (folder / "data/model.hrw").read_bytes() == model_bytes(churn)
    suffixes = {path.suffix for path in folder.rglob("*")}
    assert suffixes == {"", ".hrw", ".txt", ".whl", ".yaml"}
    _, *wheels, extra = (folder / "requirements.txt").read_text().splitlines()
    assert (len(wheels), extra) == (2, "polars")
    conda = (folder / "conda.yaml").read_text().splitlines()
    assert [line.split()[-1] for line in conda if "hedgerow" in line] == wheels

    # The wheels alone, with their entry points, must be enough to predict.
    for wheel in wheels:
        zipfile.ZipFile(folder / wheel).extractall(tmp_path / "site")
    script = (
        "import sys; sys.path += sys.argv[1:]; import hedgerow; "
        f"print(hedgerow.Model.load('saved/data/model.hrw').predict_proba({RECORDS}).tolist())"
    )
    for library in ("numpy", "numpy.libs", "narwhals", "pluggy"):
        installed = os.path.join(os.path.dirname(np.__path__[0]), library)
        (tmp_path / "site" / library).symlink_to(installed)
    printed = subprocess.check_output([sys.executable, "-IS", "-c", script, "site"], cwd=tmp_path)
    assert json.loads(printed) == churn.predict_proba(RECORDS).tolist()


def test_requirements_of_ones_own_replace_the_wheels(churn, tmp_path):
    hr.mlflow.save_model(churn, tmp_path / "saved", pip_requirements=["numpy"])
    assert "hedgerow" not in (tmp_path / "saved/requirements.txt").read_text()
    assert not (tmp_path / "saved/wheels").exists()


def test_pyfunc_takes_the_frame_of_training_and_each_form_of_json(churn, served):
    model, asking = served(churn), {"predict_method": "predict_proba"}
    assert np.array_equal(model.predict(X), churn.predict(X))
    assert np.array_equal(model.predict(X, params=asking), churn.predict_proba(X))
    expected = churn.predict_proba(RECORDS).tolist()
    split = {"columns": list(X), "data": [[record[name] for name in X] for record in RECORDS]}
    by_column = {name: [record[name] for record in RECORDS] for name in X}
    for body in (
        {"dataframe_records": RECORDS},
        {"dataframe_split": split},
        {"instances": RECORDS},
        {"inputs": RECORDS},
        {"inputs": by_column},
    ):
        assert answer(model, body | {"params": asking}) == expected
    for record, chances in zip(RECORDS, expected, strict=True):
        assert answer(model, {"dataframe_records": [record], "params": asking}) == [chances]


@pytest.mark.parametrize(
    ("change", "params", "cause"),
    [
        ({"opened": "March"}, {}, "'March' in column 'opened'.*ISO 8601"),
        ({"spend": "a lot"}, {}, "'a lot' in column 'spend'"),
        (
            {},
            {"predict_method": "save"},
            "one of 'predict', 'predict_proba', 'predict_margin', not",
        ),
    ],
)
def test_a_bad_request_is_told_its_fault(churn, served, change, params, cause):
    with pytest.raises(mlflow.MlflowException, match=cause) as caught:
        answer(served(churn), {"dataframe_records": [RECORDS[0] | change], "params": params})
    assert caught.value.get_http_status_code() == 400


NUMBERS = X[["spend", "visits"]].to_numpy()
KINDS = {
    "targets": (hr.BoostingRegressor(**QUICK), X, np.c_[y, -y], {}),
    "array": (hr.BoostingRegressor(**QUICK), NUMBERS, y, {}),
    "array with text": (hr.BoostingRegressor(**QUICK), X[["spend", "plan"]].to_numpy(), y, {}),
    "forest": (hr.ForestClassifier(n_estimators=3), X, np.digitize(y, [1, 2]), {}),
    "ranker": (
        hr.BoostingRanker(**QUICK, early_stopping_rounds=3, eval_metric="ndcg@5"),
        X,
        np.digitize(y, [1, 2]),
        {"qid": np.arange(ROWS) // 10},
    ),
    "survival": (hr.BoostingSurvival(**QUICK), X, hr.censored(np.exp(y), X.member), {}),
}


@pytest.mark.usefixtures("store")
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_model_is_served(kind):
    estimator, features, labels, arguments = KINDS[kind]
    model = clone(estimator).fit(features, labels, **arguments)
    method = "predict_time" if kind == "survival" else "predict"
    with mlflow.start_run():
        info = hr.mlflow.log_model(model, name="model", predict_method=method)
    expected = getattr(model, method)(features)
    assert np.array_equal(mlflow.pyfunc.load_model(info.model_uri).predict(features), expected)
    assert info.signature.outputs.inputs[0].shape == (-1, *expected.shape[1:])


@pytest.mark.parametrize("features", [X, pd.DataFrame(NUMBERS)], ids=["named", "numbered"])
def test_a_base_margin_is_one_more_column(features, served):
    exposure = np.log1p(X.visits.to_numpy())
    model = hr.BoostingRegressor(**QUICK, objective="count:poisson")
    model.fit(features, np.exp(y), base_margin=exposure)
    loaded, rows = served(model), features.rename(columns=str)
    expected = model.predict(features, base_margin=exposure)
    assert np.array_equal(loaded.predict(rows.assign(base_margin=exposure)), expected)
    with pytest.raises(mlflow.MlflowException, match=r"missing inputs \['base_margin'\]"):
        loaded.predict(rows)


def test_a_spread_is_asked_for_by_a_parameter(served):
    model = hr.BoostingRegressor(**QUICK, objective="reg:normal").fit(NUMBERS, y)
    both = served(model).predict(NUMBERS, params={"return_std": True})
    assert np.array_equal(both.T, model.predict(NUMBERS, return_std=True))


def test_a_signature_of_ones_own_keeps_the_parameters(served):
    frame = X[["spend", "visits"]]
    model = hr.BoostingClassifier(**QUICK).fit(frame, LABELS)
    strict = mlflow.models.infer_signature(frame.astype(float))
    loaded = served(model, signature=strict, predict_method="predict_proba")
    assert loaded.metadata.get_input_schema() == strict.inputs
    assert np.array_equal(loaded.predict(frame.astype(float)), model.predict_proba(frame))


def test_what_cannot_be_saved_or_loaded_is_named(churn, tmp_path):
    with pytest.raises(ParameterError, match="not 'predict_time'"):
        hr.mlflow.save_model(churn, tmp_path / "saved", predict_method="predict_time")
    with pytest.raises(ParameterError, match="Pipeline"):
        hr.mlflow.save_model(make_pipeline(churn), tmp_path / "saved")
    assert not (tmp_path / "saved").exists()
    mlflow.models.Model(flavors={"other": {}}).save(tmp_path / "MLmodel")
    with pytest.raises(ModelFileError, match="Its flavours are: other"):
        hr.mlflow.load_model(tmp_path)


@pytest.mark.usefixtures("store")
def test_mlflows_server_answers_a_record_with_a_date_and_a_text(churn, tmp_path):
    with mlflow.start_run():
        info = hr.mlflow.log_model(churn, name="churn")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def request(method, path, body=None):
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
            connection.request(method, path, json.dumps(body), {"Content-Type": "application/json"})
            reply = connection.getresponse()
            return reply.status, reply.read()

    command = [sys.executable, "-m", "mlflow", "models", "serve", "--model-uri", info.model_uri]
    command += ["--env-manager", "local", "--host", "127.0.0.1", "--port", str(port)]
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    server = subprocess.Popen(
        command, cwd=tmp_path, env=os.environ | {"PATH": path}, start_new_session=True
    )
    try:
        for _ in range(1500):
            with suppress(ConnectionError):
                if server.poll() is not None or request("GET", "/ping")[0] == 200:
                    break
            time.sleep(0.2)
        body = {"dataframe_records": RECORDS[:1], "params": {"predict_method": "predict_proba"}}
        status, reply = request("POST", "/invocations", body)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
    assert status == 200
    assert json.loads(reply)["predictions"] == churn.predict_proba(RECORDS[0]).tolist()
