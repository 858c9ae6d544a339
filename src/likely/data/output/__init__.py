"""Results as files, and in a terminal."""
