"""A Spark cluster of two executor processes, on this machine's loopback interface."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pyspark
from pyspark.sql import SparkSession


@contextmanager
def local_cluster(more: dict[str, str] | None = None) -> Iterator[SparkSession]:
    """With Spark's default memory: 1 GB for the driver and for each executor."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # Executors leave their logs in Spark's home, so that is a temporary one.
        for folder in ("bin", "jars", "python"):
            Path(home, folder).symlink_to(Path(pyspark.__file__).parent / folder)
        environment = {
            "SPARK_HOME": home,
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
            "SPARK_SCALA_VERSION": "2.13",
            "PYSPARK_PYTHON": sys.executable,
        }
        settings = {
            "spark.master": "local-cluster[2,1,1024]",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.scheduler.minRegisteredResourcesRatio": "1",
            "spark.sql.session.timeZone": "UTC",
            "spark.sql.shuffle.partitions": "4",
            "spark.sql.warehouse.dir": home,
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "ERROR",
        }
        with (
            mock.patch.dict(os.environ, environment),
            SparkSession.builder.config(map=settings | (more or {})).getOrCreate() as session,
        ):
            yield session
