"""Builds C functions that replace the C library's."""

import subprocess


def preload_library(folder, source, *flags):
    """The value for LD_PRELOAD under which the functions in `source` are called."""
    library = folder / "preload.so"
    build = ["cc", "-shared", "-fPIC", *flags, "-o", library, "-xc", "-"]
    subprocess.run(build, input=source, text=True, check=True)
    return str(library)
