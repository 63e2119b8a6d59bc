"""The memory limit is the least along the path of the process's control group."""

import math

import pytest

from hedgerow import _memory

V1, V2 = "memory.limit_in_bytes", "memory.max"
NONE_IN_V1 = 2**63 - 4096


@pytest.mark.parametrize(
    ("groups", "files", "wanted"),
    [
        ("0::/slurm/job/step", {f"slurm/job/{V2}": 5, f"slurm/job/step/{V2}": "max"}, 5),
        ("0::/a/b:c", {V2: 9, f"a/{V2}": 8, f"a/b:c/{V2}": 7, f"other/{V2}": 1}, 7),
        (
            "5:cpu:/other\n4:blkio,memory:/job/step\n0::/",
            {f"memory/job/{V1}": 6, f"memory/job/step/{V1}": NONE_IN_V1, f"memory/other/{V1}": 1},
            6,
        ),
        ("4:memory:/docker/unseen", {f"memory/{V1}": 4}, 4),
        (None, {V2: 3}, 3),
        ("0::/a", {f"a/{V2}": "max"}, math.inf),
    ],
)
def test_the_least_limit_along_the_path_holds(groups, files, wanted, tmp_path):
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in files.items()}
    for name, content in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert _memory.cgroup_limit(tmp_path) == wanted


def test_the_limit_bounds_the_machine_s_memory(monkeypatch):
    monkeypatch.setattr(_memory, "cgroup_limit", lambda root: 1000)
    assert _memory.machine_memory.__wrapped__() == 1000
