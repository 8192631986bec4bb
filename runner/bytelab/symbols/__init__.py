"""Reads programs and libraries: their functions, source lines and instructions."""
