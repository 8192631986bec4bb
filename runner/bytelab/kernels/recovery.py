"""Keeps the objects of a build that did not finish, less any that may be half written.

make takes a file for up to date if it is newer than its sources, whatever is in it.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# How long before a build's last write a file may have been left incomplete, in seconds.
_AFTER_A_KILL = 2
_AFTER_A_POWER_CUT = 120  # Linux writes dirty pages back after about 30 s
# Kconfig renames these into place, and make would not miss them.
_FROM_KCONFIG = ("include/config/", "include/generated/autoconf.h", "include/generated/rustc_cfg")


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text()


@contextmanager
def recovering(work: Path) -> Iterator[None]:
    """Brackets a build in a folder `work/objects-*`, and first cleans up after the last one."""
    work.mkdir(parents=True, exist_ok=True)
    unfinished = work / "unfinished"
    if unfinished.exists():
        doubtful_s = _AFTER_A_KILL if unfinished.read_text() == boot_id() else _AFTER_A_POWER_CUT
        for objects in work.glob("objects-*"):
            _remove_doubtful(objects, unfinished.stat().st_mtime, doubtful_s)
    unfinished.write_text(boot_id())
    _flush(unfinished)
    _flush(work)
    started = unfinished.stat().st_mtime
    yield
    for objects in work.glob("objects-*"):
        written = _written_since(objects, started)
        for path in _latest(written, _AFTER_A_POWER_CUT):
            _flush(path)
    unfinished.unlink()


def _remove_doubtful(objects: Path, started: float, doubtful_s: float) -> None:
    written = _written_since(objects, started)
    doubtful = {*_latest(written, doubtful_s), *filter(_was_cut_short, written)}
    for path in doubtful:
        if not str(path.relative_to(objects)).startswith(_FROM_KCONFIG):
            _command_file(path).unlink(missing_ok=True)
            path.unlink(missing_ok=True)


def _was_cut_short(target: Path) -> bool:
    """Kbuild saves a target's command once it has succeeded, and then deletes the `.d` file."""
    command = _command_file(target)
    if not command.exists():
        return target.suffix == ".o" or not target.stat().st_size
    is_stale = command.stat().st_mtime_ns < target.stat().st_mtime_ns
    return is_stale or command.with_suffix(".d").exists()


def _command_file(target: Path) -> Path:
    return target.with_name(f".{target.name}.cmd")


def _written_since(objects: Path, started: float) -> dict[Path, float]:
    paths = (Path(folder, name) for folder, _, names in os.walk(objects) for name in names)
    times = {path: path.stat().st_mtime for path in paths if not path.is_symlink()}
    return {path: time for path, time in times.items() if time >= started}


def _latest(written: dict[Path, float], seconds: float) -> list[Path]:
    last = max(written.values(), default=0)
    return [path for path, time in written.items() if time > last - seconds]


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
