"""The same table, however its file was saved."""

import bz2
import gzip
import io
import lzma
import re
import zipfile

import pyarrow as pa
import pytest

from hedgerow.interfaces import DataError

HEADER = "city,area,rooms,y\n"
ROWS = "Oslo,51.5,2,no\nKöln,70,3,yes\nNew York,33.25,1,no\nOslo,120,5,yes\nKöln,64,2,no\n"
CLEAN = HEADER + ROWS
FEATURES = {
    "city": ["Oslo", "Köln", "New York", "Oslo", "Köln"],
    "area": [51.5, 70, 33.25, 120, 64],
    "rooms": [2, 3, 1, 5, 2],
}


def assert_clean(data):
    assert data.features.to_pydict() == FEATURES
    assert data.targets.to_pydict() == {"y": ["no", "yes", "no", "yes", "no"]}


def zipped(content, names=("data.csv",)):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name in names:
            archive.writestr(name, content)
    return file.getvalue()


SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "BOM": "\ufeff" + CLEAN,
    "spaces": CLEAN.replace(",", ", "),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "spaces and quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN).replace(",", ", "),
    "empty rows": "\n" + CLEAN.replace("yes\n", 'yes\n\n  \n,,,\n,\n"","","",""\n') + "\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + ROWS.replace("\n", ",\n"),
    "title": "Sales, 2024\n\n" + CLEAN,
    "padded title": "Sales,,,\n,,,\n" + CLEAN,
    "title that names the target": "y,,,\n" + CLEAN,
    "comments": "# Exported: today\n# By: me\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "row index": "," + HEADER + "".join(f"{i},{r}" for i, r in enumerate(ROWS.splitlines(True))),
    "separate accents": CLEAN.replace("ö", "o\N{COMBINING DIAERESIS}", 1),
}


@pytest.mark.parametrize("how", SAVED)
def test_untidy_files_give_the_clean_table(read, how):
    assert_clean(read(SAVED[how]))


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        ("gz", gzip.compress),
        ("GZ", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zst", lambda content: pa.compress(content, "zstd", asbytes=True)),
        ("zip", zipped),
    ],
)
def test_compressed_files(read, suffix, compress):
    packed = compress(CLEAN.encode())
    assert_clean(read(packed, f"data.csv.{suffix}"))
    with pytest.raises(DataError, match="cannot be read"):
        read(packed[:-30], f"data.csv.{suffix}")


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (CLEAN.encode("cp1252"), "--encoding cp1252", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "--encoding utf-16", {"encoding": "utf-16"}),
        (ROWS, "line 1 looks like data.*--names", {"names": ("city", "area", "rooms", "y")}),
        (CLEAN + "Total,338.75,13,\n", "totals.*--skip-footer 1", {"skip_footer": 1}),
        (CLEAN + "Summe,338.75,13,\n", "totals.*--skip-footer 1", {"skip_footer": 1}),
        (CLEAN + "\n(5 rows)\n\n", r"Line 8 has fewer.*\(5 rows\)", {"skip_footer": 1}),
        ("a,b,c,d\n" + CLEAN, "Line 2 looks like the header.*--skip 1", {"skip": 1}),
        (CLEAN.replace(",", ":"), "--separator", {"separator": ":"}),
        (
            "area,rooms,y\n" + ROWS,
            "3 fields, but the rows have 4",
            {"skip": 1, "names": ("city", "area", "rooms", "y")},
        ),
    ],
)
def test_the_option_in_the_message_gives_the_clean_table(read, content, message, options):
    with pytest.raises(DataError, match=message):
        read(content)
    assert_clean(read(content, **options))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "data.csv: The file is empty"),
        (HEADER, "no data rows"),
        (CLEAN + "Oslo,1,2,no,extra\n", "Line 7 has more than 4 fields"),
        (HEADER + "Oslo,1\n" + ROWS, "Line 2 has fewer than 4 fields: 'Oslo,1'"),
        (CLEAN + 'Oslo,1,2,"no\n' + ROWS, "Line 7 has a quote"),
        (CLEAN.replace("rooms", "area"), "Two columns are named 'area'"),
        (CLEAN + CLEAN, "Data row 6 repeats the header"),
    ],
)
def test_broken_files_lose_no_rows_silently(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_containers_that_are_not_one_table_are_named(read):
    with pytest.raises(DataError, match="holds 2 files"):
        read(zipped(CLEAN, ["a.csv", "b.csv"]), "data.zip")
    with pytest.raises(DataError, match="Save the sheet as CSV"):
        read(zipped(CLEAN), "data.xlsx")


def test_numbered_columns_imply_that_there_is_no_header(read):
    data = read(ROWS, target=("column4",))
    assert list(data.features.to_pydict().values()) == list(FEATURES.values())
    assert data.features.column_names == ["column1", "column2", "column3"]


def test_hashes_apostrophes_and_quoted_line_ends_are_text(read):
    data = read('name,y\n#1,0\n\'tis,1\ndogs\',0\n"a, ""b""\nc",1\n')
    assert data.features["name"].to_pylist() == ["#1", "'tis", "dogs'", 'a, "b"\nc']


def test_a_quote_far_down_the_file_still_quotes(read):
    data = read("name,y\n" + "a,0\n" * 30_000 + '"b,c",1\n')
    assert data.features["name"][-1].as_py() == "b,c"


@pytest.mark.parametrize("name", ["d*.csv", "d[1].csv", "it's (2)/é.CSV", "rooms=7/d.csv"])
def test_a_path_is_one_file(read, write, name):
    write(HEADER + "Rome,1,1,no\n", "d1.csv")
    assert_clean(read(CLEAN, name))


def test_column_names_are_only_text(read):
    data = read('"a""; --",b\'c,B\'C,<b>,y\n1,2,3,4,5\n')
    assert data.features.column_names == ['a"; --', "b'c", "B'C", "<b>"]


def test_names_are_found_in_another_case_and_suggested_when_misspelt(read):
    assert read(CLEAN, target=("AREA",)).targets.column_names == ["area"]
    with pytest.raises(DataError, match=r"no column 'roms'.*Did you mean 'rooms'"):
        read("Title\n" + CLEAN, target=("roms",))
    with pytest.raises(DataError, match="Did you mean 'price'"):
        read("2023,2024,price\n1,2,3\n", target=("prize",))


@pytest.mark.parametrize(
    ("content", "notes"),
    [
        (CLEAN + "\n\n", ""),
        (CLEAN + ",,,\n", "Skipped 1 empty row.\n"),
        ("Sales\n\n" + CLEAN, "Skipped 2 lines above the header.\n"),
    ],
)
def test_what_is_skipped_is_said(read, capsys, content, notes):
    read(content)
    assert capsys.readouterr().err == notes
