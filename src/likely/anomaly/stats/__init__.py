"""Statistics that know nothing of tables: moments, quantiles, tails and metrics."""
