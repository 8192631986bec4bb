"""Traces a command, and sets what it does against what was measured on this machine."""
