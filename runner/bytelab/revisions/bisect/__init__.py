"""Finds the commit that caused a slowdown. Git chooses each commit, and a run judges it."""
