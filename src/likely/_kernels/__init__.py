"""Compiled loops on plain arrays. They check no index: their callers do."""
