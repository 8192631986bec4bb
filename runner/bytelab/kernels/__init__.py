"""Kernel variants: their definition, their builds, and whether a running kernel is one."""
