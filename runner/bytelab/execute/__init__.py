"""Runs trials, on the host or inside a guest. Standard library only."""
