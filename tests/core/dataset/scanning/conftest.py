import numpy as np
import pytest

from support import mixed_table


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def frame():
    """Features, then the labels `y`, `z` and `grade`, then weights and ids."""
    X, Y = mixed_table(600)
    grades = np.array(["low", "mid", "high"])[np.digitize(Y[:, 0], [-1, 0.5])]
    return X.assign(y=Y[:, 0], z=Y[:, 1], grade=grades, w=np.arange(600) % 4, id=np.arange(600))


@pytest.fixture
def parts(frame, tmp_path):
    """A folder of the frame's rows, as Spark leaves one."""
    (folder := tmp_path / "parts").mkdir()
    for number, rows in enumerate((slice(250), slice(0), slice(250, 251), slice(251, None))):
        frame[rows].to_parquet(folder / f"part-{number}.parquet", row_group_size=100)
    (folder / "_SUCCESS").touch()
    (folder / ".part-0.parquet.crc").write_text("crc")
    return folder
