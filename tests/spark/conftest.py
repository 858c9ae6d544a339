import shutil
import socket

import polars as pl
import pytest

from likely.cli.demo_data import sample_tables

# These processes are short-lived, so compiling their code well costs more than it saves.
_SHORT_LIVED = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"


@pytest.fixture(scope="package")
def connect_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture(scope="package")
def spark(connect_port):
    """One cluster of two executor processes for all of these tests."""
    pytest.importorskip("pyspark")
    if not shutil.which("java"):
        pytest.skip("Spark needs Java 17 or later")
    from benchmarks.cluster import local_cluster

    settings = {
        "spark.driver.extraJavaOptions": _SHORT_LIVED,
        "spark.executor.extraJavaOptions": _SHORT_LIVED,
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(connect_port),
    }
    with local_cluster(settings) as session:
        yield session


@pytest.fixture
def connected(spark, connect_port, monkeypatch):
    """A client of the same cluster through Spark Connect, which has no SparkContext."""
    from pyspark.sql.connect.session import SparkSession

    monkeypatch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")
    session = SparkSession.builder.remote(f"sc://127.0.0.1:{connect_port}").create()
    yield session
    session.stop()


@pytest.fixture(scope="package")
def on_spark(spark, tmp_path_factory):
    """A Polars frame as a Spark one, read from a Parquet file for each partition."""
    spark.conf.set("spark.sql.files.openCostInBytes", 2**30)

    def convert(frame, partitions=2, session=spark):
        folder = tmp_path_factory.mktemp("frame")
        size = -(-frame.height // partitions)
        for number in range(partitions):
            frame.slice(number * size, size).write_parquet(folder / f"{number}.parquet")
        return session.read.parquet(str(folder))

    return convert


@pytest.fixture(scope="session")
def brought():
    return lambda frame: pl.DataFrame(frame.toArrow())


@pytest.fixture(scope="session")
def demo():
    return {name.removesuffix(".csv"): frame for name, frame in sample_tables().items()}
