"""Follows each cell through many runs, and finds where it changed. The runs are the only store."""
