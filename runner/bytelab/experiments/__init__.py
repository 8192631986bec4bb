"""Experiment files: their schema, where they are found, and how they expand to cells."""
