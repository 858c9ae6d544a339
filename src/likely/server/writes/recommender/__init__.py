"""The writes of a recommender: events, changes of items, and erasures."""
