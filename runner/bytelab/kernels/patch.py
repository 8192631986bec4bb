"""Finds the functions that differ between two kernels, from their compiled code."""

import gzip
import zlib

from bytelab.kernels.catalogue import Kernel
from bytelab.kernels.code.changes import Change, changed_functions
from bytelab.kernels.code.program import Program
from bytelab.symbols.binutils import BinutilsError

__all__ = ["Change", "find_patch"]


def find_patch(base: Kernel, head: Kernel) -> dict[str, Change] | None:
    """The changed functions, by their names in /proc/kallsyms.

    Returns None if they cannot be known, or if more than the source sets the kernels apart.
    """
    if base.variant.name != head.variant.name:
        return None
    if base.folder == head.folder:
        return {}
    try:
        if base.wanted.read_bytes() != head.wanted.read_bytes() or base.compiler != head.compiler:
            return None
        programs = (Program(gzip.decompress(kernel.code.read_bytes())) for kernel in (base, head))
        return changed_functions(*programs)
    except (OSError, EOFError, ValueError, zlib.error, BinutilsError):
        return None
