"""What only a real process shows."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/stdin")


def test_pipes_in_and_a_closed_pipe_out_without_data_frame_libraries(run, write):
    run("train --target y -o m.hrw --set n_estimators=1", write("x,c,y\n1,a,1.5\n2,b,2.5\n"))
    script = (
        "import runpy, sys\n"
        "class Absent:\n"
        "    def find_spec(name, *arguments):\n"
        "        if name in ('pandas', 'polars'): raise ModuleNotFoundError(name)\n"
        "sys.meta_path.insert(0, Absent)\n"
        "runpy.run_module('hedgerow', run_name='__main__')"
    )
    arguments = ["predict", "m.hrw", "/dev/stdin", "--backend", "reference"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script, *arguments], **pipes) as process:
        process.stdin.write(b"x,c\n" + b"1,a\n" * 100_000)
        process.stdin.close()
        first = process.stdout.readline()
        process.stdout.close()
        assert (first, process.stderr.read()) == (b"y\n", b"")
