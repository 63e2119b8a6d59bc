"""A model remembers the order of day and month in its training file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hedgerow as hr
from readers.helpers import SETTINGS, command
from support import model_bytes

DAYS = pd.date_range("2024-01-01", periods=360)
FRAME = pd.DataFrame({"sent": DAYS, "due": DAYS[::-1], "y": DAYS.month * 1.0})
#: Each of these dates is another with the day and the month swapped.
LATER = pd.DataFrame(
    {"sent": pd.to_datetime(["2024-02-11", "2024-12-01"]), "due": DAYS[[1, 33]], "y": [2, 12]}
)


def written(frame, path, sent="%d/%m/%Y", due="%m/%d/%Y"):
    spelled = frame.assign(sent=frame.sent.dt.strftime(sent), due=frame.due.dt.strftime(due))
    spelled.to_csv(path, index=False)
    return path


def test_later_dates_that_fit_both_orders_take_that_of_their_column(train, predict):
    train(written(FRAME, "data.csv"))
    wanted = hr.Model.load("m.hrw").predict(LATER).tolist()
    assert wanted[0] < wanted[1]
    assert predict(written(LATER, "later.csv"))["y"] == wanted


def test_a_file_that_shows_another_order_is_read_in_that(train, predict):
    train(written(FRAME, "data.csv"))
    wanted = hr.Model.load("m.hrw").predict(FRAME).tolist()
    assert predict(written(FRAME, "later.csv", sent="%m/%d/%Y"))["y"] == wanted


def test_held_out_files_and_cached_scans_have_the_order_too():
    written(FRAME, "data.csv"), written(LATER, "later.csv")
    flags = ["--target", "y", "--valid", "later.csv", "--set", "n_estimators=2", "-o", "m.hrw"]
    command("train", "data.csv", *flags)
    assert [own.date_order for own in hr.Model.load("m.hrw").schema.columns] == ["dmy", "mdy"]
    Path("cache").mkdir()
    first, second = (
        hr.BoostingRegressor(**SETTINGS).fit(hr.Dataset.scan("data.csv", "y", cache="cache"))
        for _ in range(2)
    )
    assert model_bytes(first) == model_bytes(second)
    (found,) = second.predict_batches("later.csv")
    assert np.array_equal(found["y"], second.predict(LATER))


def test_iso_dates_in_training_settle_no_later_doubt(train):
    model = train(written(FRAME, "data.csv", "%Y-%m-%d", "%Y-%m-%d"))
    with pytest.raises(hr.interfaces.DataError, match="more than one date"):
        list(model.predict_batches(written(LATER, "later.csv")))
