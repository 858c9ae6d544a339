"""Least squares on sparse rows, and the best items by their factors."""
