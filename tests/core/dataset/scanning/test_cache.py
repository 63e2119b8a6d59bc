"""A cache is reused while it is right, and rebuilt when it is not."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from core.dataset.scanning.helpers import FEATURES, fitted, scan
from hedgerow._dataset.scanning import cache, passes

#: Stops with its file half written, until it gets a line.
PAUSING = """
import hedgerow as hr
from hedgerow._dataset.array_file import ArrayFile

def seal(*arguments, seal=ArrayFile.seal):
    input("paused\\n")
    seal(*arguments)

ArrayFile.seal = seal
data = hr.Dataset.scan("parts", "y", drop=["z", "grade", "w", "id"], cache="bins")
hr.BoostingRegressor(n_estimators=3, max_depth=4).fit(data).save("other.hrw")
"""


@pytest.fixture
def builds(monkeypatch):
    """An item for each time that bins were made."""
    calls, encoded = [], passes.Passes.encoded
    monkeypatch.setattr(passes.Passes, "encoded", lambda *own: calls.append(1) or encoded(*own))
    return calls


def files():
    return sorted(Path("bins").iterdir())


def paused_process():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = subprocess.Popen([sys.executable, "-c", PAUSING], **pipes)
    assert process.stdout.readline() == "paused\n"
    return process


def test_a_second_run_reads_no_row(parts, monkeypatch):
    expected = fitted(scan(parts, cache="bins"))
    monkeypatch.setattr("hedgerow_io.reading.parquet._Part.tables", None)
    assert fitted(scan("parts", cache="bins")) == expected


def test_a_function_is_known_by_its_values(frame, builds):
    later = frame.assign(smooth=frame.smooth.where(frame.id != 599, 9.0))
    for rows, n_builds in ((frame, 1), (frame, 1), (later, 2), (frame.assign(y=frame.z), 3)):
        data = scan(lambda rows=rows: [rows[:100], rows[100:]], cache="bins")
        assert (fitted(data), len(builds)) == (fitted(rows[FEATURES], rows.y), n_builds)


@pytest.mark.parametrize("argument", ["qid", "groups", "categorical_features"])
def test_a_function_whose_long_ids_are_regrouped_is_another_source(frame, builds, argument):
    """As floats, all these ids are one number."""
    named = {argument: ["unit"] if argument == "categorical_features" else "unit"}
    for units, n_builds in ((frame.id // 10, 1), (frame.id // 10, 1), (frame.id % 60, 2)):
        scan([frame.assign(unit=2**60 + units)].copy, cache="bins", **named)
        assert len(builds) == n_builds


def test_a_stale_file_is_replaced(frame, parts, builds, monkeypatch):
    old = scan(parts, cache="bins")
    before, path = fitted(old), parts / "part-0.parquet"
    facts = path.stat()
    frame.loc[:249, "y"] = frame.y[:250].to_numpy()[::-1]
    frame[:250].to_parquet(path, row_group_size=100)
    os.utime(path, ns=(facts.st_atime_ns, facts.st_mtime_ns))
    assert fitted(scan(parts, cache="bins")) == fitted(frame[FEATURES], frame.y) != before
    (parts / "part-3.parquet").unlink()
    assert len(scan(parts, cache="bins")) == 251
    monkeypatch.setattr(cache, "version", lambda _: "later")
    scan(parts, cache="bins")
    assert (len(builds), len(files())) == (4, 1)
    assert fitted(old) == before


def test_other_settings_have_their_own_files(parts, builds):
    settings = [{}, {"max_bin": 9}, {"target": ["y"]}, {"categorical_features": ["steps"]}]
    for own in settings * 2:
        scan(parts, cache="bins", **own)
    assert len(builds) == len(files()) == 4


def test_a_damaged_file_is_rebuilt(parts, builds):
    expected = fitted(scan(parts, cache="bins"))
    (path,) = files()
    whole = path.read_bytes()
    damaged = [b"", whole[:5], whole[:-1], whole[:9000], whole + b"x", bytes(len(whole))]
    for at in (0, 9000, len(whole) - 40, len(whole) - 7, len(whole) - 1):
        damaged.append(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
    for count, content in enumerate(damaged, 2):
        path.write_bytes(content)
        assert fitted(scan(parts, cache="bins")) == expected
        assert (len(builds), files(), path.read_bytes()) == (count, [path], whole)


def test_what_a_killed_process_left_is_removed(parts):
    with paused_process() as process:
        process.send_signal(signal.SIGKILL)
    assert [path.suffix for path in files()] == [".draft"]
    assert fitted(scan(parts, cache="bins")) == fitted(scan(parts))
    assert [path.suffix for path in files()] == [".bins"]


def test_two_processes_share_a_folder(parts):
    with paused_process() as process:
        data = scan(parts, cache="bins")
        assert [path.suffix for path in files()] == [".draft", ".bins"]
        process.communicate("\n")
    assert Path("other.hrw").read_bytes() == fitted(data)
    assert [path.suffix for path in files()] == [".bins"]
