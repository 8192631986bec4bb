"""Drive the kernel's own build system: configure, check the configuration, compile."""

import gzip
import os
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bytelab.kernels.build_log import first_error, progress
from bytelab.kernels.kconfig import format_options, parse_options

_IMAGE = "arch/x86/boot/bzImage"
_REDRAW_S = 0.5
_NOT_ABOUT_CODE = (".orc_unwind_ip", ".discard.*", "*_sites", "__patchable_function_entries")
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


@dataclass(frozen=True)
class Kbuild:
    tree: Path
    objects: Path
    log: Path  # gets everything that make prints
    lock: int  # a descriptor for make's jobs to inherit, so that no build starts beside stragglers

    def configure(self, options: Mapping[str, str]) -> dict[str, str]:
        """Returns the final options: Kconfig drops one whose dependencies are unmet, silently."""
        self.objects.mkdir(parents=True, exist_ok=True)
        wanted = self.objects / "wanted.config"
        wanted.write_text(format_options(options))
        self._make(f"KCONFIG_ALLCONFIG={wanted}", "alldefconfig")
        return parse_options((self.objects / ".config").read_text())

    def compile(self) -> dict[str, bytes]:
        """Returns the image and its configuration, by their names in the store."""
        self._make(f"-j{len(os.sched_getaffinity(0))}", "--output-sync=target", "bzImage")
        paths = {"bzImage": _IMAGE, "config": ".config"}
        return {name: (self.objects / path).read_bytes() for name, path in paths.items()}

    def code(self) -> bytes:
        """Returns vmlinux.o, gzipped. Unlike vmlinux, it still names what its code refers to."""
        stripped = self.objects / "stripped.o"
        needless = [f"--remove-relocations={name}" for name in _NOT_ABOUT_CODE]
        words = ["objcopy", "--strip-debug", *needless, f"{self.objects}/vmlinux.o", f"{stripped}"]
        try:
            objcopy = subprocess.run(words, capture_output=True, errors="replace")
            if objcopy.returncode:
                raise BuildError(f"cannot keep the kernel's code: {objcopy.stderr.strip()}")
            return gzip.compress(stripped.read_bytes(), compresslevel=1, mtime=0)
        finally:
            stripped.unlink(missing_ok=True)

    def _make(self, *arguments: str) -> None:
        # Variables such as KCFLAGS or MAKEFLAGS would change the kernel and not its cache key.
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name in ("PATH", "TMPDIR", "PKG_CONFIG_PATH") or name.startswith("NIX_")
        }
        where = ["-C", str(self.tree), f"O={self.objects}", "ARCH=x86_64"]
        with (
            self.log.open("ab") as output,
            progress(self.log) as show_progress,
            subprocess.Popen(
                [*_TIED_TO_US, "make", *where, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**inherited, **_BANNER, "LC_ALL": "C"},
                process_group=0,
                pass_fds=[self.lock],
            ) as make,
        ):
            try:
                while make.returncode is None:
                    show_progress()
                    with suppress(subprocess.TimeoutExpired):
                        make.wait(_REDRAW_S)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(make.pid, signal.SIGTERM)
        if make.returncode < 0:
            raise BuildError(f"make was killed by signal {-make.returncode}; build again to go on")
        if make.returncode:
            printed = self.log.read_text(errors="replace")
            as_the_users = printed.replace(f"{self.tree.resolve()}/", "")
            headline = f"make {arguments[-1]} failed; the whole log is {self.log}"
            raise BuildError("\n".join([headline, *first_error(as_the_users)]))


def compiler() -> str | None:
    """The compiler that a build would use now, as CONFIG_CC_VERSION_TEXT spells it."""
    with suppress(OSError, subprocess.CalledProcessError):
        env = {**os.environ, "LC_ALL": "C"}
        version = subprocess.check_output(["gcc", "--version"], env=env, errors="replace")
        return '"' + version.partition("\n")[0].replace("#", "") + '"'
    return None
