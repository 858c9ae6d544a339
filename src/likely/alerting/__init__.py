"""From Prometheus to a page: where metrics come from, and where incidents go."""
