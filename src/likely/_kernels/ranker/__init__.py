"""The event log, the item-to-item tables, and the ranker's candidates and network."""
