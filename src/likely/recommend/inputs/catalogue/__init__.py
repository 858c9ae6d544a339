"""Tables of what is known about each item or user, and their features."""
