"""A Spark cluster of two executors on loopback, for the benchmark and the tests."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import psutil
from pyspark.sql import SparkSession

LOOPBACK = "127.0.0.1"


@cache
def has_java():
    """Return whether the Java that Spark would start is there, and of release 17 or later."""
    java = Path(home, "bin/java") if (home := os.environ.get("JAVA_HOME")) else "java"
    with suppress(OSError):
        printed = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
        return any(int(release) >= 17 for release in re.findall(r'version "(\d+)', printed))
    return False


@contextmanager
def local_cluster(settings=None):
    """Yield a session on ``local-cluster[2,1,1024]``, and end all its processes afterwards."""
    with TemporaryDirectory() as folder:
        variables = {
            "SPARK_LOCAL_IP": LOOPBACK,
            "SPARK_LOCAL_DIRS": folder,
            "SPARK_WORKER_DIR": folder,
            "PYSPARK_PYTHON": sys.executable,
        }
        options = {
            "spark.master": "local-cluster[2,1,1024]",
            "spark.driver.host": LOOPBACK,
            "spark.driver.bindAddress": LOOPBACK,
            "spark.connect.grpc.binding.address": LOOPBACK,
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "ERROR",
            "spark.sql.shuffle.partitions": "4",
            "spark.sql.warehouse.dir": f"{folder}/warehouse",
        }
        with mock.patch.dict(os.environ, variables):
            session = SparkSession.builder.config(map=options | (settings or {})).getOrCreate()
            gateway = session.sparkContext._gateway
            try:
                wait_for_executors(session)
                yield session
            finally:
                started = psutil.Process(gateway.proc.pid).children(recursive=True)
                session.stop()
                gateway.shutdown()
                gateway.proc.stdin.close()
                gateway.proc.wait()
                for process in started:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()


def wait_for_executors(session):
    """Return once two tasks can run at once."""
    while session.sparkContext._jsc.sc().getExecutorIds().size() < 2:
        time.sleep(0.1)


@contextmanager
def connect_client(settings=None):
    """Yield a Spark Connect session on such a cluster, whose driver is in another process."""
    with socket.create_server((LOOPBACK, 0)) as free:
        port = free.getsockname()[1]
    server = {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.port": str(port),
    }
    command = [sys.executable, __file__, json.dumps(server | (settings or {}))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert b"ready\n" in process.stdout
        with mock.patch.dict(os.environ, SPARK_REMOTE=f"sc://{LOOPBACK}:{port}"):
            session = SparkSession.builder.getOrCreate()
            yield session
            session.stop()


def processes(word):
    """Return those below this process that have the word in their command."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found += [process] * any(word in part for part in process.cmdline())
    return found


def python_workers():
    """Return the executors' Python workers, which are the children of their daemons."""
    return [
        own for own in processes("pyspark.daemon") if "pyspark.daemon" in own.parent().cmdline()
    ]


if __name__ == "__main__":
    with local_cluster(json.loads(sys.argv[1])):
        print("ready", flush=True)
        sys.stdin.read()
