"""Runs perf so that its output depends on no locale, configuration or network."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

PLAIN_ENV = {"LC_ALL": "C", "PERF_CONFIG": os.devnull, "DEBUGINFOD_URLS": "", "PERF_PAGER": "cat"}
_CHATTER = re.compile(
    r"(Error:|Warning:|Events \w+|\[ perf record.*|Failure to open (any )?events? .*|)"
)


class PerfError(Exception):
    """perf refused or failed. The message is what it said."""


def complaint(stderr: bytes) -> str:
    """perf names the event, says what is wrong with it, and then advises at length."""
    text = stderr[:8192].decode(errors="replace")
    if error := re.search(r"^Error:", text, re.MULTILINE):  # warnings may come before it
        text = text[error.end() :]
    lines = [" ".join(line.split()) for line in text.splitlines() if line.strip()]
    causes = [line for line in lines if not _CHATTER.fullmatch(line)]
    line = causes[0] if causes else lines[-1] if lines else "no message"
    return "".join(filter(str.isprintable, line))[:200].rstrip(".")


def script_lines(perf: str, recording: Path, *options: str) -> Iterator[str]:
    """A perf.data file as text. Raises PerfError once the text has ended, if perf failed."""
    command = [perf, "script", f"--input={recording.absolute()}", "--force", "--no-inline"]
    with (
        tempfile.TemporaryFile() as stderr,
        subprocess.Popen(
            [*command, "--show-lost-events", *options],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            env=os.environ | PLAIN_ENV,
            encoding="utf-8",
            errors="replace",
        ) as process,
    ):
        assert process.stdout
        yield from process.stdout
        if process.wait():
            stderr.seek(0)
            raise PerfError(complaint(stderr.read(8192)))
