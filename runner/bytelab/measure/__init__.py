"""Compares command lines, by making an experiment of them."""
