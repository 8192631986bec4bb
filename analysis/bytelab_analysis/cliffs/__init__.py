"""Finds the distances and sizes at which a copy collapses. Timings come through a callback."""
