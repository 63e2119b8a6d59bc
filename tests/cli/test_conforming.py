"""A second file is read with the columns and types of the first."""

from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cli.helpers import read_for, shape_of
from hedgerow.interfaces import DataError
from hedgerow.toolkit.data import as_table

TRAINING = "zip,shop,size,day,y\n01234,10,1.5,2024-01-31,no\nA1234,20,2,2024-02-01,yes\n"
# The model's codes for 01234 and 20, and the seconds up to 15 March 2024.
EXPECTED = [[0, 1, 3, datetime(2024, 3, 15, tzinfo=UTC).timestamp()]]


def encoded(path, shape, **options):
    return shape[0].encode(as_table(read_for(path, shape, **options).features)).tolist()


@pytest.fixture
def shape(read):
    return shape_of(read(TRAINING, categorical=("shop",)))


@pytest.fixture
def features(write, shape):
    def features(content, **options):
        path = write(content, "new.csv")
        return encoded(path, shape, **options)

    return features


@pytest.mark.parametrize(
    "content",
    [
        "zip,shop,size,day\n01234,20,3,2024-03-15\n",
        "DAY;Size;note;Shop;ZIP;y\n15.03.2024;3,0;1,234;20,0;01234;what\n",
        "zip,shop,size,day\n1234,20.0,3,3/15/2024\n",
    ],
)
def test_columns_are_found_by_name_and_take_the_training_types(features, content):
    assert features(content) == EXPECTED


def test_parquet_columns_are_conformed_too(shape, tmp_path):
    path = tmp_path / "new.parquet"
    pq.write_table(
        pa.table({"zip": [1234], "shop": [20], "size": ["3"], "day": ["2024-03-15"]}), path
    )
    assert encoded(path, shape) == EXPECTED


def test_new_categories_are_counted(features, capsys):
    read = features("zip,shop,size,day\nB9999,X,3,\na1234,10,3,\n")
    np.testing.assert_equal([row[:2] for row in read], [[np.nan, np.nan], [1, 0]])
    notes = capsys.readouterr().err
    assert "'zip': 1 of 2 values were not seen in training, such as 'B9999'" in notes
    assert "'shop': 1 of 2 values were not seen in training, such as 'X'" in notes


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("zip,shop,sise,day\n01234,20,3,\n", "no column 'size'.*Did you mean 'sise'"),
        ("zip,shop,size,day\n01234,20,big,\n", "'size' holds numbers, but has 'big'"),
        ("zip,shop,size,day\n01234,20,3,45366\n", "'day' holds dates, but has '45366'"),
        ("01234,20,3,2024-03-15\n", "--no-header"),
    ],
)
def test_misfits_are_named(features, content, message):
    with pytest.raises(DataError, match=f"new.csv: .*{message}"):
        features(content)


def test_without_a_header_only_the_exact_number_of_columns_is_matched(features):
    assert features("01234,20,3,2024-03-15\n", no_header=True) == EXPECTED
    with pytest.raises(DataError, match=r"4 features and the file 5 columns.*--names"):
        features("no,01234,20,3,2024-03-15\n", no_header=True)


@pytest.mark.parametrize("content", ["7,8\n", "no,7,8\n"])
def test_numbered_columns_match_with_or_without_the_target(read, write, content):
    shape = shape_of(read("no,1,2\nyes,3,4\n", target=("column1",)))
    found = read_for(
        write(content),
        shape,
    ).features
    assert found.to_pydict() == {"column2": [7], "column3": [8]}


def test_labels_take_the_spelling_of_the_classes(write, shape):
    path = write("zip,shop,size,day,sold\n01234,20,3,,YES\n01234,20,3,,\n01234,20,3,,no.\n")
    rows = read_for(path, shape, target=("sold",))
    assert rows.targets.to_pydict() == {"y": ["yes", "no"]}
    assert rows.features.num_rows == 2
