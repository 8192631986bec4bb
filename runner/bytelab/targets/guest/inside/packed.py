"""Brings the agent's modules into a guest in one piece, behind the script on its first disk.

Over 9p each module takes nine requests, which would be most of a boot.
"""

import marshal
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType

SEPARATOR = b"\0"  # no script has one
_DISK = "/dev/vda"


class _Modules:
    def __init__(self, packed: bytes) -> None:
        self._modules: dict[str, tuple[str, list[str] | None, CodeType]] = marshal.loads(packed)

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        """A module keeps its place, so that it finds its files and its other submodules."""
        if name not in self._modules:
            return None
        path, folders, code = self._modules[name]
        spec = ModuleSpec(name, _Loader(name, path, code), origin=path)
        spec.submodule_search_locations, spec.has_location = folders, True
        return spec


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, code: CodeType) -> None:
        super().__init__(name, path)
        self._code = code

    def get_code(self, fullname: str) -> CodeType:
        return self._code


def write_imported() -> None:
    """Runs on the host, and writes every Python module of this process to stdout."""
    specs = (getattr(module, "__spec__", None) for module in list(sys.modules.values()))
    modules = {
        spec.name: (spec.origin, spec.submodule_search_locations, spec.loader.get_code(spec.name))
        for spec in specs
        if spec and isinstance(spec.loader, SourceFileLoader)
    }
    marshal.dump(modules, sys.stdout.buffer)


def main() -> None:
    with open(_DISK, "rb") as disk:
        sys.meta_path.insert(0, _Modules(disk.read().partition(SEPARATOR)[2]))
    from bytelab.targets.guest.inside import agent

    agent.main()
