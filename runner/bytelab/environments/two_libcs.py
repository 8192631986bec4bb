"""Under Nix on another distribution, a library may suit only Nix's programs or only the host's."""

import re
from collections.abc import Sequence

from bytelab.environments import versions
from bytelab.execute.keeper import keeper_path
from bytelab.privacy import redact
from bytelab.symbols.interpreters import interpreter

_COMPLAINT = re.compile(r"version `\S+' not found|\S+ => not found|\S+: cannot open shared object")


def unloadable(preload: Sequence[str]) -> dict[str, str]:
    """Asks both loaders. One that cannot load the libraries gets a clause about its programs."""
    programs = {"Nix's": str(keeper_path()), "the host's": "/bin/sh"}
    loaders = {whose: "".join(interpreter(program)) for whose, program in programs.items()}
    if len(set(loaders.values()) - {""}) < len(programs):
        return {}
    found = {}
    for whose, loader in loaders.items():
        said = versions.said(loader, "--list", programs[whose], LD_PRELOAD=":".join(preload))
        if complaint := _COMPLAINT.search(said):
            found[loader] = redact(
                f"runs on {whose} libc, where the environment's library does not load "
                f"({complaint[0]}); keep Nix's programs and the host's in separate runs, each "
                "with a library that was built for them"
            )
    return found
