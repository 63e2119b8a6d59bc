"""The type that a column of cells gets in training."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

import hedgerow as hr
from hedgerow.interfaces import DataError


@pytest.fixture
def column(read):
    def column(cells, separator=",", **keywords):
        rows = [f"x{separator}y", *(f'"{cell}"{separator}1' for cell in cells)]
        return read("\n".join(rows), **keywords).features["x"].to_pylist()

    return column


@pytest.mark.parametrize("marker", ["", "NA", "n/a", "?", "NaN", "NULL", "None", "#N/A"])
def test_markers_among_numbers_are_missing(column, marker):
    assert column(["1", marker, "2.5"]) == [1, None, 2.5]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1e3", "+2", ".5", "-inf"], [1000, 2, 0.5, -float("inf")]),
        (["\N{MINUS SIGN}4", "2"], [-4, 2]),
        (["1,234.5", "12"], [1234.5, 12]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["NA", "DE", "None"], ["NA", "DE", "None"]),
        (["01234", "A1234", "20100"], ["01234", "A1234", "20100"]),
        (["9th", "10th", "11th"], ["9th", "10th", "11th"]),
        (["1.2.10", "a", "b"], ["1.2.10", "a", "b"]),
        (["$1,788", "NA", "$2", "waived"], ["$1,788", None, "$2", "waived"]),
        (["$1", "$2-"], ["$1", "$2-"]),
        (["36 months", "60 months"], ["36 months", "60 months"]),
        (["1", "2", "(3)"], ["1", "2", "(3)"]),
        (["Oslo", "Oslo", "OSLO"], ["Oslo"] * 3),
    ],
)
def test_clear_columns(column, cells, expected):
    assert column(cells) == expected


def test_a_proven_decimal_comma_settles_the_points(column):
    assert column(["1.234", "1.234,5", "2\xa0000,25"], ";") == [1234, 1234.5, 2000.25]


@pytest.mark.parametrize(
    ("cells", "message", "options", "expected"),
    [
        (["1", "1,234", "2"], "'1,234' in data row 2.*--decimal", {"decimal": "."}, [1, 1234, 2]),
        (["1", "37,93", "2"], "'37,93'.*--decimal ,", {"decimal": ","}, [1, 37.93, 2]),
        (["1", "-", "2"], "'-'.*--missing -", {"missing": ("-",)}, [1, None, 2]),
        (["1", "many", "2"], "'many'.*--categorical x", {"categorical": ("x",)}, None),
        (["1", "2", "3 kg"], "'3 kg'.*without units", {"categorical": ("x",)}, None),
        (["007", "12"], "leading zero.*--numeric x", {"numeric": ("x",)}, [7, 12]),
        (["a", "A", "b", "B"], "--spellings keep", {"spellings": "keep"}, None),
        (["a", "A", "b", "B"], "--spellings merge", {"spellings": "merge"}, ["A", "A", "B", "B"]),
    ],
)
def test_doubtful_columns_name_the_option(column, cells, message, options, expected):
    with pytest.raises(DataError, match=f"Column 'x'.*{message}"):
        column(cells)
    assert column(cells, **options) == (expected or cells)


def test_a_point_before_three_digits_is_doubtful_between_semicolons(column):
    with pytest.raises(DataError, match="decimals or thousands"):
        column(["1.234", "12"], ";")
    assert column(["1.234", "12"], ";", decimal=",") == [1234, 12]
    assert column(["1.234", "12.5"], ";") == [1.234, 12.5]


def test_amounts_that_the_model_would_read_with_the_wrong_mark_are_refused(column):
    with pytest.raises(DataError, match=r"'€1\.788'.*decimals or thousands"):
        column(["€1.788", "€950"], decimal=",")
    assert column(["€1.788,50", "€950"], decimal=",") == ["€1.788,50", "€950"]


def test_a_target_of_amounts_is_not_taken_for_classes(read):
    with pytest.raises(DataError, match="'y' holds numbers"):
        read("x,y\n1,$5\n2,$7")


@pytest.mark.parametrize("layout", ["${:,.0f}", "{:.1f}%", "{:.0f} kg", "({:,.2f})", "{:.0f} €"])
def test_amounts_give_the_model_and_the_predictions_of_python(run, layout):
    amounts = np.random.default_rng(0).integers(5, 3000, 120)
    frame = pd.DataFrame(
        {"price": list(map(layout.format, amounts)), "y": amounts % 9 + amounts / 70}
    )
    frame.to_csv("data.csv", index=False)
    run("train data.csv --target y --output m.hrw --set n_estimators=3 --set effort=low")
    run("predict m.hrw data.csv --output p.csv")
    model = hr.BoostingRegressor(n_estimators=3, effort="low").fit(frame, "y")
    assert hr.load("m.hrw").derived_features_ == model.derived_features_ == ["number in price"]
    assert np.allclose(pd.read_csv("p.csv").y, model.predict(frame), rtol=1e-6)


def test_an_odd_cell_far_down_is_found(column):
    with pytest.raises(DataError, match="'oops' in data row 30,001"):
        column(["1"] * 30_000 + ["oops"])


def test_several_columns_faults_come_together(read):
    with pytest.raises(DataError, match=r"(?s)'a'.*'b'"):
        read("a,b,y\n1,1,0\n2,2,1\nx,x,0\n")


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-01 13:05"],
        ["2024-01-31T00:00:00", "2024-02-01T13:05:00.000"],
        ["2024/1/31", "2024/2/1 1:05 PM"],
        ["31/01/2024", "01/02/2024 13:05:00"],
        ["1/31/2024", "2/1/2024 1:05:00 PM"],
        ["31.01.2024", "1.2.2024 13:05"],
        ["31 Jan 2024", "1-FEB-24 13:05"],
        ["January 31, 2024", "Feb 1, 2024 13:05"],
    ],
)
def test_date_spellings(column, cells):
    expected = [datetime(2024, 1, 31), datetime(2024, 2, 1, 13, 5), None]
    assert column([*cells, "n/a"]) == expected


def test_offsets_give_moments_in_utc(column):
    cells = ["2024-02-01T13:05Z", "2024-02-01 15:05:00+02:00", "2024-02-01T08:05:00-0500"]
    assert column(cells) == [datetime(2024, 2, 1, 13, 5, tzinfo=UTC)] * 3


def test_doubtful_dates_need_an_order(column):
    cells = ["01/01/2024", "01/02/2024"]
    with pytest.raises(DataError, match=r"'01/02/2024' in data row 2.*dmy or --date-order mdy"):
        column(cells)
    assert column(cells, date_order="dmy")[1] == datetime(2024, 2, 1)
    assert column(cells, date_order="mdy")[1] == datetime(2024, 1, 2)
    assert column(["24/01/31"], date_order="ymd") == [datetime(2024, 1, 31)]


@pytest.mark.parametrize("odd", ["soon", "2024-02-30", "01/31/2024"])
def test_an_odd_date_is_named(column, odd):
    with pytest.raises(DataError, match=f"holds dates, but has '{odd}'"):
        column(["31/01/2024", "30/01/2024", odd])


def test_a_marker_does_not_become_a_class_unasked(read):
    content = "x,y\n1,EU\n2,NA\n3,AS\n"
    with pytest.raises(DataError, match=r"--missing NA.*--categorical y"):
        read(content)
    assert read(content, categorical=("y",)).targets["y"].to_pylist() == ["EU", "NA", "AS"]
    assert read(content, missing=("NA",)).features["x"].to_pylist() == [1, 3]


def test_dates_are_no_target(read):
    with pytest.raises(DataError, match="not numbers or classes"):
        read("x,y\n1,2024-01-31\n")
