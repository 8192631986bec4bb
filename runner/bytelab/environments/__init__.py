"""Environments: from a name that a user types to the files that stand for it on this machine."""
