"""Turns other tools' files into a run directory (docs/import.md)."""

from bytelab_analysis.importing.assemble import import_files

__all__ = ["import_files"]
