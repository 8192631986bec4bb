"""The external programs that the lab uses, and their versions."""

import os
import re
import shutil
import subprocess

from bytelab.install import lab

PURPOSES = {
    "pv": "the rows that write into pv",
    "hyperfine": "timing whole programs",
    "sysbench": "the memory reference row",
    "perf": "profiles and counters",
    "inferno-flamegraph": "flamegraphs",
}


def tool_version(name: str) -> str | None:
    """None if the tool is missing or does not run."""
    path = shutil.which(name, path=lab.tool_path())
    if not path:
        return None
    if (said := _answer(path, "--version")) is None:
        return None if _answer(path, "--help") is None else "unknown"
    match = re.search(r"\d+\.\d+[\w.]*", said)
    return match[0] if match else "unknown"


def _answer(path: str, option: str) -> str | None:
    """None if it fails, as Ubuntu's perf does under a kernel whose own tools are missing."""
    try:
        done = subprocess.run(
            [path, option],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=os.environ | {"LC_ALL": "C"},
            timeout=10,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if done.returncode else done.stdout + done.stderr
