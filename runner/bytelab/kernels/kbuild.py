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
from bytelab.restrictions.cgroups import cpus_at_once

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
# Without a repository, the release has no "+" or commit in it.
_NEUTRAL = {"LC_ALL": "C", "TZ": "UTC", "GIT_DIR": os.devnull}
# Kconfig records the version of these tools if it finds them, and the image holds its
# configuration. So each is hidden, unless the option that needs it is set.
_OPTIONAL_TOOLS = {"RUSTC": "CONFIG_RUST", "PAHOLE": "CONFIG_DEBUG_INFO_BTF"}
_SHAPING_TOOLS = ("gcc", "as", "ld", "zstd")
# With these, two builds of one source differ.
_UNREPEATABLE = {
    "CONFIG_MODULE_SIG": "a new signing key",
    "CONFIG_RANDSTRUCT": "a random seed",
    "CONFIG_GCC_PLUGIN_LATENT_ENTROPY": "a random seed",
    "CONFIG_INITRAMFS_SOURCE": "files from outside its source",
    "CONFIG_EXTRA_FIRMWARE": "files from outside its source",
    "CONFIG_SYSTEM_TRUSTED_KEYS": "keys from outside its source",
}


class BuildError(ChildProcessError):
    """The kernel did not build, or not with the options that were asked for."""


@dataclass(frozen=True)
class Kbuild:
    tree: Path
    objects: Path
    log: Path  # gets everything that make prints
    lock: int  # a descriptor for make's jobs to inherit, so that no build starts beside stragglers
    options: Mapping[str, str]

    def configure(self) -> dict[str, str]:
        """Returns the final options: Kconfig drops one whose dependencies are unmet, silently."""
        self.objects.mkdir(parents=True, exist_ok=True)
        wanted = self.objects / "wanted.config"
        wanted.write_text(format_options(self.options))
        self._make(f"KCONFIG_ALLCONFIG={wanted}", "alldefconfig")
        return parse_options((self.objects / ".config").read_text())

    def compile(self) -> dict[str, bytes]:
        """Returns the image and its configuration, by their names in the store."""
        jobs = f"-j{cpus_at_once()}"
        self._make(jobs, "--output-sync=target", *self._without_paths(), "bzImage")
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

    def _without_paths(self) -> list[str]:
        """Debug information names the build's folders, and the image's build id covers it."""
        if parse_options((self.objects / ".config").read_text()).get("CONFIG_DEBUG_INFO") != "y":
            return []
        maps = " ".join(f"-fdebug-prefix-map={p.resolve()}=." for p in (self.tree, self.objects))
        return [f"KCFLAGS={maps}", f"KAFLAGS={maps}"]

    def _make(self, *arguments: str) -> None:
        # Variables such as KCFLAGS or MAKEFLAGS would change the kernel and not its cache key.
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name in ("PATH", "TMPDIR", "PKG_CONFIG_PATH") or name.startswith("NIX_")
        }
        where = ["-C", str(self.tree), f"O={self.objects}", "ARCH=x86_64"]
        hidden = [
            f"{t}=/nonexistent"
            for t, use in _OPTIONAL_TOOLS.items()
            if self.options.get(use) != "y"
        ]
        with (
            self.log.open("ab") as output,
            progress(self.log) as show_progress,
            subprocess.Popen(
                [*_TIED_TO_US, "make", *where, *hidden, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**inherited, **_BANNER, **_NEUTRAL},
                umask=0o022,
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
    version = _version("gcc")
    return '"' + version.replace("#", "") + '"' if version else None


def tools() -> dict[str, str]:
    """The version of each tool that shapes an image. It is empty for one that is missing."""
    return {tool: _version(tool) for tool in _SHAPING_TOOLS}


def why_unrepeatable(options: Mapping[str, str]) -> list[str]:
    return [
        f"{option} builds {what} into it"
        for option, what in _UNREPEATABLE.items()
        if options.get(option, "n") not in ("n", '""')
    ]


def _version(tool: str) -> str:
    with suppress(OSError, subprocess.CalledProcessError):
        env = {**os.environ, "LC_ALL": "C"}
        banner = subprocess.check_output([tool, "--version"], env=env, errors="replace")
        return banner.partition("\n")[0]
    return ""
