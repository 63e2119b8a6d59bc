"""The Adult census data, from the folder that HEDGEROW_DATA names."""

from pathlib import Path

import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq


def test_adult_as_csv_reaches_86_percent(run, real_data):
    adult = pq.read_table(real_data / "adult.parquet")
    training, test = adult.slice(0, 32_561), adult.slice(32_561)
    pyarrow.csv.write_csv(training, "train.csv")
    pyarrow.csv.write_csv(test.drop_columns("income"), "test.csv")
    run("train train.csv --target income -o m.hrw --backend cpu")
    run("predict m.hrw test.csv -o out.csv --backend cpu")
    predicted = pyarrow.csv.read_csv("out.csv")["income"]
    assert pc.mean(pc.equal(predicted, test["income"])).as_py() >= 0.86


def test_the_original_adult_file_gives_the_tidy_tables_model(run, real_data):
    excerpt = real_data / "adult_excerpt.csv"
    adult = pq.read_table(real_data / "adult.parquet")
    pq.write_table(adult.slice(0, len(excerpt.read_text().strip().splitlines())), "tidy.parquet")
    train = "train --target income --set n_estimators=2"
    assert "--names" in run(f"{train} -o raw.hrw", excerpt, status=1).stderr
    run(f"{train} -o raw.hrw --missing ? --names {','.join(adult.column_names)}", excerpt)
    run(f"{train} -o tidy.hrw tidy.parquet")
    assert Path("raw.hrw").read_bytes() == Path("tidy.hrw").read_bytes()
