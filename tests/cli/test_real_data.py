"""The commands on real files: the Palmer penguins, and the Adult census data of HEDGEROW_DATA."""

from pathlib import Path

import pandas as pd
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from sklearn.model_selection import train_test_split

from real_tables import data_folder, penguins_file


def test_penguins_as_csv_reach_95_percent(run, write):
    header, *rows = penguins_file().read_text().splitlines(keepends=True)
    for name, part in zip(("train", "test"), train_test_split(rows, random_state=0), strict=True):
        write(header + "".join(part), f"{name}.csv")
    run("train train.csv --target species -o m.hrw --backend cpu")
    run("predict m.hrw test.csv -o out.csv --backend cpu")
    assert (pd.read_csv("out.csv").species == pd.read_csv("test.csv").species).mean() >= 0.95


def test_the_original_penguin_file_gives_the_tidy_tables_model(run):
    """It has quoted commas, dates, free text, and `NA` among numbers, categories and labels."""
    raw = penguins_file("penguins-raw.csv")
    pd.read_csv(raw, parse_dates=["Date Egg"]).to_parquet("tidy.parquet")
    train = "train --target Sex --set n_estimators=5"
    assert "--missing NA" in run(f"{train} -o raw.hrw", raw, status=1).stderr
    run(f"{train} -o raw.hrw --missing NA", raw)
    run(f"{train} -o tidy.hrw tidy.parquet")
    assert Path("raw.hrw").read_bytes() == Path("tidy.hrw").read_bytes()


def test_adult_as_csv_reaches_86_percent(run):
    adult = pq.read_table(data_folder() / "adult.parquet")
    training, test = adult.slice(0, 32_561), adult.slice(32_561)
    pyarrow.csv.write_csv(training, "train.csv")
    pyarrow.csv.write_csv(test.drop_columns("income"), "test.csv")
    run("train train.csv --target income -o m.hrw --backend cpu")
    run("predict m.hrw test.csv -o out.csv --backend cpu")
    predicted = pyarrow.csv.read_csv("out.csv")["income"]
    assert pc.mean(pc.equal(predicted, test["income"])).as_py() >= 0.86


def test_the_original_adult_file_gives_the_tidy_tables_model(run):
    excerpt = data_folder() / "adult_excerpt.csv"
    adult = pq.read_table(data_folder() / "adult.parquet")
    pq.write_table(adult.slice(0, len(excerpt.read_text().strip().splitlines())), "tidy.parquet")
    train = "train --target income --set n_estimators=2"
    assert "--names" in run(f"{train} -o raw.hrw", excerpt, status=1).stderr
    run(f"{train} -o raw.hrw --missing ? --names {','.join(adult.column_names)}", excerpt)
    run(f"{train} -o tidy.hrw tidy.parquet")
    assert Path("raw.hrw").read_bytes() == Path("tidy.hrw").read_bytes()
