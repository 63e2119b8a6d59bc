import csv
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hedgerow_io.cli import outputs


def test_formulas_stay_text_and_numbers_stay_numbers():
    labels = ["=1+1", "@a", "-a", "+a", "-1", "-1+2", "a\rb", 'a,"b"']
    table = pa.table({"=y": labels, "z": pa.array([-0.1] * len(labels), pa.float32())})
    outputs.write_tables([table], Path("out.csv"))
    with open("out.csv", newline="") as file:
        written, numbers = zip(*csv.reader(file), strict=True)
    assert written == ("'=y", "'=1+1", "'@a", "'-a", "'+a", "-1", "'-1+2", "a\rb", 'a,"b"')
    assert set(numbers[1:]) == {"-0.1"}


def test_parquet_keeps_values_as_they_are():
    table = pa.table({"=y": ["=1+1"]})
    outputs.write_tables([table], Path("out.parquet"))
    assert pq.read_table("out.parquet") == table


def test_a_failed_write_leaves_the_old_file(write, monkeypatch):
    def fail(column):
        raise OSError("disk full")

    path = write("old", "out.csv")
    monkeypatch.setattr(outputs, "_cells", fail)
    with pytest.raises(OSError, match="disk full"):
        outputs.write_tables([pa.table({"y": [1]})], path)
    assert [file.read_text() for file in Path().iterdir()] == ["old"]
