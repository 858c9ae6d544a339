"""The detector on Spark frames."""
