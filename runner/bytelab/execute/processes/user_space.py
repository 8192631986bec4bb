"""What an environment changes in a pipeline that is about to start."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field

from bytelab.symbols.interpreters import interpreter

_JOINED = ("LD_PRELOAD", "LD_LIBRARY_PATH", "GLIBC_TUNABLES")  # lists, to which both may add
_MAX_INTERPRETERS = 4  # as many scripts as Linux follows to a binary


@dataclass(frozen=True)
class UserSpace:
    """An environment as it stands on this machine, with every path found. The default is none."""

    name: str = ""
    missing: str = ""  # why it cannot be had here, in which case every cell is skipped
    variables: dict[str, str] = field(default_factory=dict)
    preload: list[str] = field(default_factory=list)
    loader: str = ""  # of another libc, whose libraries are beside it
    python: str = ""
    python_folder: str = ""  # where `python` and `python3` lead to it
    rebuilt: str = ""  # the folder of the C workloads that its compiler built
    unbuilt: dict[str, str] = field(default_factory=dict)  # why, by each workload that it did not

    @property
    def changes_something(self) -> bool:
        return bool(self.variables or self.preload or self.loader or self.python or self.rebuilt)

    def variables_for(
        self, inherited: Mapping[str, str], own: Mapping[str, str], workloads: str
    ) -> dict[str, str]:
        """Returns a cell's variables. Its `own` come last, since they may be what it measures."""
        env = {**inherited, **self.variables, **own}
        for name in self.variables.keys() & own.keys() & set(_JOINED):
            env[name] = _joined(self.variables[name], own[name])
        if self.preload:
            env["LD_PRELOAD"] = _joined(*self.preload, env.get("LD_PRELOAD", ""))
        folders = env["PATH"].split(os.pathsep)
        if self.rebuilt and workloads in folders:
            folders.insert(folders.index(workloads), self.rebuilt)
        if self.python_folder:
            folders.insert(0, self.python_folder)
        return env | {"PATH": os.pathsep.join(folders)}

    def overridden(self, own: Mapping[str, str]) -> list[str]:
        """The variables of the environment that a cell's own replace."""
        replaced = (name for name, value in self.variables.items() if own.get(name, value) != value)
        return [name for name in replaced if name not in _JOINED]

    def on_its_libc(self, argv: list[str], env: Mapping[str, str]) -> list[str]:
        """Starts a program through the other libc's loader, if it was linked for such a one."""
        if not self.loader:
            return argv
        binary = _through_interpreters(argv, env["PATH"])
        [own_loader] = interpreter(binary[0])[:1] or [""]
        if os.path.basename(own_loader) != os.path.basename(self.loader):
            return argv
        folders = [os.path.dirname(self.loader), env.get("LD_LIBRARY_PATH", "")]
        if self.loader.startswith("/nix/store/"):  # Nix's loader ignores the host's library cache
            folders.append(os.path.dirname(os.path.realpath(own_loader)))
        return [self.loader, "--library-path", _joined(*folders), *binary]


def _joined(*parts: str) -> str:
    return ":".join(filter(None, parts))


def _through_interpreters(argv: list[str], path: str) -> list[str]:
    """Does what the kernel and `env` would do with a script, since a loader takes only binaries."""
    for _ in range(_MAX_INTERPRETERS):
        words = interpreter(argv[0], scripts_only=True)
        if len(words) == 2 and os.path.basename(words[0]) == "env":
            words = [shutil.which(words[1], path=path) or ""]
        if not (words and words[0]):
            break
        argv = [words[0], *([" ".join(words[1:])] if words[1:] else []), *argv]
    return argv
