"""From tables of events and attributes to numbered interactions."""
