"""What a cell means: a number, a time or a category."""
