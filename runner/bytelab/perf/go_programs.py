"""Has `go test` and `go run` keep their programs, which perf reads only once they have ended."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from bytelab.execute.processes.launch import Launch


def keeping_go_programs(launch: Launch, folder: Path) -> Launch:
    """Any command may start `go`, and no other program reads these variables."""
    flags = launch.env.get("GOFLAGS") or _saved_flags(launch.env)
    kept = {"GOFLAGS": f"{flags} -work".strip(), "GOTMPDIR": str(folder)}
    return replace(launch, env=launch.env | kept)


def _saved_flags(env: Mapping[str, str]) -> str:
    """Returns the flags of `go env -w GOFLAGS=...`, which the variable would hide."""
    config = env.get("XDG_CONFIG_HOME") or os.path.join(env.get("HOME", ""), ".config")
    path = Path(env.get("GOENV") or os.path.join(config, "go", "env"))
    with contextlib.suppress(OSError):
        for line in path.read_text(errors="replace").splitlines():
            if line.startswith("GOFLAGS="):
                return line.removeprefix("GOFLAGS=")
    return ""
