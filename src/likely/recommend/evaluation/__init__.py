"""Holding events out, and testing a model on them."""
