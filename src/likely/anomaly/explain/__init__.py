"""From scores to words: the columns at fault, their reasons, and the summary."""
