"""One cluster serves all these tests. With ``HEDGEROW_SPARK=connect`` they go through Connect."""

import os
import signal
from importlib.util import find_spec

import pytest

collect_ignore_glob = [] if find_spec("hedgerow_spark") else ["test_*.py"]

# These tests' jobs are too short to repay the optimising compiler or a parallel collector.
QUICK_JAVA = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
SETTINGS = {
    "spark.driver.extraJavaOptions": QUICK_JAVA,
    "spark.executor.extraJavaOptions": QUICK_JAVA,
    "spark.sql.session.timeZone": "America/New_York",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "200",
    # The cluster would otherwise give up on an application whose executors are killed so often.
    "spark.deploy.maxExecutorRetries": "-1",
}


@pytest.fixture(scope="session")
def spark():
    from comm_spark.frames import local_spark

    if not local_spark.has_java():
        pytest.skip("Spark needs Java 17 or later, which is not installed")
    is_connect = os.environ.get("HEDGEROW_SPARK") == "connect"
    with (local_spark.connect_client if is_connect else local_spark.local_cluster)(SETTINGS) as own:
        # A shell starts background jobs with Ctrl-C ignored, and Python leaves it so.
        if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        yield own


@pytest.fixture(scope="session")
def frame(spark, tmp_path_factory):
    from comm_spark.frames import orders, stored

    return stored(spark, orders(900), tmp_path_factory.mktemp("orders"))
