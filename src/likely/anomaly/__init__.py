"""Anomaly detection: learn p(x) from normal rows, and flag the unlikely ones."""
