"""What an environment changes in a pipeline that is about to start."""

import functools
import mmap
import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from bytelab.symbols.interpreters import interpreter

_JOINED = ("LD_PRELOAD", "LD_LIBRARY_PATH", "GLIBC_TUNABLES")  # lists, to which both may add


@dataclass(frozen=True)
class Loader:
    """A libc's dynamic loader, through which every program is started (tools/loader/loader.c)."""

    path: str
    libraries: str  # its --library-path
    ending: str  # it takes the place of the loaders whose paths end in this
    library: str  # the preload that does the same for the programs that those start
    is_other: bool  # if not, it is their own, and only there for both sides to start alike
    has_argv0: bool  # glibc 2.33 added --argv0, without which $ORIGIN is the folder of a link

    def variables(self) -> dict[str, str]:
        return {
            "BYTELAB_LOADER": self.path,
            "BYTELAB_LIBC": self.libraries,
            "BYTELAB_LOADER_FOR": self.ending,
            "BYTELAB_LOADER_ARGV0": "1" if self.has_argv0 else "",
        }

    def command(self, argv: list[str], env: Mapping[str, str]) -> list[str]:
        """A loader takes only binaries, so it gets a script's interpreter."""
        script = interpreter(argv[0], scripts_only=True)
        words = [*script[:1], *([" ".join(script[1:])] if script[1:] else []), *argv]
        if not "".join(interpreter(words[0])).endswith(self.ending):
            return argv
        _keep_mapped(self.path, self.libraries.partition(":")[0])
        folders = _joined(self.libraries, env.get("LD_LIBRARY_PATH", ""))
        if self.has_argv0:
            words[:1] = "--argv0", words[0], os.path.realpath(words[0])
        return [self.path, "--library-path", folders, *words]


@dataclass(frozen=True)
class UserSpace:
    """An environment as it stands on this machine, with every path found. The default is none."""

    name: str = ""
    missing: str = ""  # why it cannot be had here, in which case every cell is skipped
    variables: dict[str, str] = field(default_factory=dict)
    preload: list[str] = field(default_factory=list)
    loader: Loader | None = None
    python: str = ""
    python_folder: str = ""  # where `python` and `python3` lead to it
    rebuilt: str = ""  # the folder of the C workloads that its compiler built
    unbuilt: dict[str, str] = field(default_factory=dict)  # why, by each workload that it did not
    unloadable: dict[str, str] = field(default_factory=dict)  # why, by each loader that refuses it

    @property
    def changes_something(self) -> bool:
        return any((self.variables, self.preload, self.loader, self.python_folder, self.rebuilt))

    def variables_for(
        self, inherited: Mapping[str, str], own: Mapping[str, str], workloads: str
    ) -> dict[str, str]:
        """Returns a cell's variables. Its `own` come last, since they may be what it measures."""
        env = {**inherited, **self.variables, **own}
        for name in self.variables.keys() & own.keys() & set(_JOINED):
            env[name] = _joined(self.variables[name], own[name])
        if preload := [*self.preload, *([self.loader.library] if self.loader else [])]:
            env["LD_PRELOAD"] = _joined(*preload, env.get("LD_PRELOAD", ""))
        env |= self.loader.variables() if self.loader else {}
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


@functools.cache
def _keep_mapped(loader: str, folder: str) -> list[mmap.mmap]:
    """Mapping a page costs more if no other process has it mapped, as all have the system's libc.

    Without this, `true` runs 13% slower on a mere copy of that libc.
    """
    mappings = []
    for path in filter(os.path.isfile, (loader, f"{folder}/libc.so.6", f"{folder}/libm.so.6")):
        with open(path, "rb") as file:
            flags = mmap.MAP_SHARED | mmap.MAP_POPULATE
            mappings.append(mmap.mmap(file.fileno(), 0, flags, mmap.PROT_READ))
    return mappings


def _joined(*parts: str) -> str:
    return ":".join(filter(None, parts))
