import gzip

import numpy as np
import pytest
from scipy import sparse

from cli.helpers import read_for, shape_of
from hedgerow.interfaces import DataError

FROM_ZERO = "1 0:5 2:7\n0\n0 1:6\n"
FROM_ONE = "1 1:5 3:7\n0\n0 2:6\n"


@pytest.fixture
def conformed(read, write):
    def conformed(training, content, **options):
        shape = shape_of(read(training, "train.txt", target=()))
        data = read_for(write(content, "new.txt"), shape, **options)
        return data.features.toarray().tolist()

    return conformed


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (FROM_ZERO, "data.txt.train"),
        ("\ufeff# A comment\n\n" + FROM_ZERO.replace("\n", " \r\n"), "data"),
        (FROM_ZERO.replace(" ", "\t"), "data.txt"),
        (gzip.compress(FROM_ZERO.encode(), mtime=0), "data.svm.gz"),
    ],
)
def test_libsvm_is_recognised_and_stays_sparse(read, content, name):
    data = read(content, name, target=())
    assert sparse.issparse(data.features)
    assert data.features.toarray().tolist() == [[5, 0, 7], [0, 0, 0], [0, 6, 0]]
    assert data.targets.to_pydict() == {"label": [1, 0, 0]}


def test_a_table_of_times_is_not_libsvm(read):
    assert read("12:30,1\n13:45,0\n", target=("column2",)).features.shape == (2, 1)


def test_narrower_wider_and_unlabelled_files_keep_their_indices(conformed, capsys):
    with pytest.raises(DataError, match=r"no index 0.*--shift-index 0"):
        conformed(FROM_ZERO, "0 1:9\n")
    assert conformed(FROM_ZERO, "0 1:9\n", shift_index=0) == [[0, 9, 0]]
    assert conformed(FROM_ONE, "2:9 8:1\n") == [[0, 0, 9, 0]]
    assert "Ignored 1 value" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("training", "content", "shift", "first_row"),
    [(FROM_ZERO, FROM_ONE, -1, [5, 0, 7]), (FROM_ONE, FROM_ZERO, 1, [0, 5, 0, 7])],
)
def test_files_that_count_differently_need_a_shift(conformed, training, content, shift, first_row):
    with pytest.raises(DataError, match=f"--shift-index {shift}"):
        conformed(training, content)
    assert conformed(training, content, shift_index=shift)[0] == first_row


def test_lists_of_labels_become_columns_that_a_second_file_shares(read, write):
    data = read("1,4 0:1\n 1:1\n2 0:3\n", "train.svm", target=())
    assert data.targets.column_names == ["label1", "label2", "label4"]
    np.testing.assert_array_equal(data.targets.columns, [[1, 0, 0], [0, 0, 1], [1, 0, 0]])
    shape = shape_of(data)
    labels = read_for(write("4 0:1\n", "new.svm"), shape, target=()).targets
    assert labels.to_pydict() == {"label1": [0], "label2": [0], "label4": [1]}


@pytest.mark.parametrize(
    ("content", "target", "message"),
    [
        ("1 2:1 1:1 2:3\n", (), "no index twice"),
        ("1:0.5 1:1 2:3\n", (), "'1:0.5'.*label:weight"),
        ("1:2 3:1\n-1:2 1:1\n", (), "'-1:2'.*label:weight"),
        ("0:2 1:1\n1:2 3:1\n", (), "label:weight"),
        ("1 1:x\n", (), "not valid LIBSVM"),
        ("1 1:1\n2:1\n", (), "Row 2 needs exactly one label"),
        ("1.5,0.5 1:1\n", (), "several regression targets"),
        ("1:1 2:1\n", (), "no labels"),
        (FROM_ONE, ("y",), "Leave out --target"),
    ],
)
def test_faults_are_named(read, content, target, message):
    with pytest.raises(DataError, match=message):
        read(content, "data.svm", target=target)
