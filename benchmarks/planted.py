"""A scratch repository of a small C program, whose work a commit can raise by a known share."""

import subprocess
import sys
from pathlib import Path

STEPS = 10_000_000  # some 15 ms
OPTIONS = ("--build", "cc -O2 -o work work.c", "--only", "bench.toml")
_EXPERIMENT = '[[experiment]]\nname = "work"\ncommand = "./work"\n'
_SOURCE = """const char version[] = "{version:08}";
int main(void) {{
    unsigned long state = 1;
    for (long step = 0; step < {steps}; step++) {{
        state = state * 6364136223846793005ul + 1;
        state ^= state >> 29;
    }}
    return state == 0;
}}
"""


def git(folder: Path, *words: str) -> str:
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
    return subprocess.check_output(["git", "-C", folder, *identity, *words], text=True).strip()


def create(folder: Path) -> Path:
    folder.mkdir()
    git(folder, "init", "--quiet")
    (folder / "bench.toml").write_text(_EXPERIMENT)
    return folder


def commit(folder: Path, version: int, percent: float = 0, broken: bool = False) -> str:
    """Every version is a different program, so that each is built and loaded on its own."""
    source = _SOURCE.format(version=version, steps=round(STEPS * (1 + percent / 100)))
    (folder / "work.c").write_text(source + "#error broken\n" * broken)
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--no-gpg-sign", "--message", f"Version {version}")
    return git(folder, "rev-parse", "HEAD")


def bytelab(folder: Path, *words: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "bytelab", *words, *OPTIONS]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode not in (0, 1, 3) or not done.stdout:
        sys.exit(done.stderr)
    return done
