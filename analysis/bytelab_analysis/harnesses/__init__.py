"""Parses what other benchmark harnesses print. Standard library only: the executor uses it."""
