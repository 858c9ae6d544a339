"""Runs the estimators' functions on a Spark frame's partitions. Its modules import PySpark."""

import sys


def is_spark(source: object) -> bool:
    sql = sys.modules.get("pyspark.sql")
    return sql is not None and isinstance(source, sql.DataFrame)


def spark_is_running() -> bool:
    sql = sys.modules.get("pyspark.sql")
    return sql is not None and sql.SparkSession.getActiveSession() is not None
