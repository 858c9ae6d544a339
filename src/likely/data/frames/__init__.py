"""Frames, arrays and records, in and out."""
