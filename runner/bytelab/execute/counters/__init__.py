"""Reads the CPU's counters of instructions and cycles for timed trials."""
