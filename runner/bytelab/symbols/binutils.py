"""Runs objdump and the other programs of binutils.

The perf pass uses this module in guests, so it needs the standard library alone.
"""

import os
import re
import shutil
import subprocess
import tempfile

from bytelab_analysis.perf.tool import PLAIN_ENV

_TIMEOUT_S = 20
_INSTRUCTION = re.compile(r"^ *([0-9a-f]+):\t(.+)$", re.MULTILINE)


class BinutilsError(Exception):
    """A program of binutils is missing, or did not finish. The message is meant for the user."""


def run_binutil(
    words: list[str], search_path: str, stdin: str = "", timeout_s: float = _TIMEOUT_S
) -> str:
    """Returns what the program printed, whatever its exit status. Raises BinutilsError."""
    name, *arguments = words
    if not (program := shutil.which(name, path=search_path)):
        raise BinutilsError(f"{name} was not found; install binutils")
    try:
        return subprocess.run(
            [program, *arguments],
            input=stdin,
            capture_output=True,
            errors="replace",
            timeout=timeout_s,
            env=os.environ | PLAIN_ENV,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        raise BinutilsError(f"{name} did not finish") from None


def disassemble(
    options: list[str], search_path: str, timeout_s: float = _TIMEOUT_S
) -> list[tuple[int, str]]:
    """Returns the address and text of each instruction that objdump lists. Raises BinutilsError."""
    words = ["objdump", "--no-show-raw-insn", *options]
    lines = _INSTRUCTION.findall(run_binutil(words, search_path, timeout_s=timeout_s))
    return [(int(address, 16), " ".join(text.split())) for address, text in lines]


def disassemble_bytes(
    code: bytes, search_path: str, timeout_s: float = _TIMEOUT_S, machine: str = "i386:x86-64"
) -> list[tuple[int, str]]:
    """Returns the offset and text of each instruction in the code. Raises BinutilsError."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(code)
        file.flush()
        options = ["-D", "-z", "-b", "binary", "-m", machine, file.name]
        return disassemble(options, search_path, timeout_s)
