"""Drive the kernel's own build system: configure, check the configuration, compile."""

import os
import signal
import subprocess
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from bytelab.kernels.kconfig import format_options, parse_options

IMAGE = "arch/x86/boot/bzImage"
_LOG_TAIL_LINES = 15
_TIED_TO_US = ("setpriv", "--pdeathsig", "TERM")
# The banner in /proc/version reaches the manifest, so it must not name the user or the host.
_BANNER = {
    "KBUILD_BUILD_USER": "bytelab",
    "KBUILD_BUILD_HOST": "bytelab",
    "KBUILD_BUILD_TIMESTAMP": "Thu Jan  1 00:00:00 UTC 1970",
    "KBUILD_BUILD_VERSION": "1",
}


class BuildError(ChildProcessError):
    """The kernel did not build, or not with the options that were asked for."""


def compile_kernel(
    tree: Path,
    objects: Path,
    options: Mapping[str, str],
    log: Path,
    vet: Callable[[Mapping[str, str]], None],
) -> None:
    """Leave `.config` and `IMAGE` in `objects`, and everything that make prints in `log`.

    `vet` gets the final options before anything is compiled: Kconfig drops an option whose
    dependencies are unmet, and still succeeds.
    """
    objects.mkdir(parents=True, exist_ok=True)
    wanted = objects / "wanted.config"
    wanted.write_text(format_options(options))
    _make(tree, objects, log, f"KCONFIG_ALLCONFIG={wanted}", "alldefconfig")
    vet(parse_options((objects / ".config").read_text()))
    _make(tree, objects, log, f"-j{len(os.sched_getaffinity(0))}", "bzImage")


def _make(tree: Path, objects: Path, log: Path, *arguments: str) -> None:
    # Variables such as KCFLAGS or MAKEFLAGS would change the kernel and not its cache key.
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name in ("PATH", "TMPDIR", "PKG_CONFIG_PATH") or name.startswith("NIX_")
    }
    with (
        log.open("ab") as output,
        subprocess.Popen(
            [*_TIED_TO_US, "make", "-C", tree, f"O={objects}", "ARCH=x86_64", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env={**inherited, **_BANNER, "LC_ALL": "C"},
            process_group=0,
        ) as make,
    ):
        try:
            make.wait()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(make.pid, signal.SIGTERM)
    if make.returncode != 0:
        tail = log.read_text(errors="replace").splitlines()[-_LOG_TAIL_LINES:]
        raise BuildError("\n".join([f"make {arguments[-1]} failed; {log} ends with:", *tail]))
