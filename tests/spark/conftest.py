import shutil

import polars as pl
import pytest

from likely.cli.demo_data import sample_tables


@pytest.fixture(scope="package")
def spark():
    """One cluster of two executor processes for all of these tests."""
    pytest.importorskip("pyspark")
    if not shutil.which("java"):
        pytest.skip("Spark needs Java 17 or later")
    from benchmarks.cluster import local_cluster

    with local_cluster() as session:
        yield session


@pytest.fixture(scope="package")
def on_spark(spark, tmp_path_factory):
    """A Polars frame as a Spark one, read from a Parquet file for each partition."""
    spark.conf.set("spark.sql.files.openCostInBytes", 2**30)

    def convert(frame, partitions=2):
        folder = tmp_path_factory.mktemp("frame")
        size = -(-frame.height // partitions)
        for number in range(partitions):
            frame.slice(number * size, size).write_parquet(folder / f"{number}.parquet")
        return spark.read.parquet(str(folder))

    return convert


@pytest.fixture(scope="session")
def brought():
    return lambda frame: pl.DataFrame(frame.toArrow())


@pytest.fixture(scope="session")
def demo():
    return {name.removesuffix(".csv"): frame for name, frame in sample_tables().items()}
