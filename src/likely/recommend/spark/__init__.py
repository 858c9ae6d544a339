"""The recommender on Spark frames."""
