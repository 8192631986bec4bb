"""Reads an environment's tunables back from its libc."""

import contextlib
import re

from bytelab.environments import versions
from bytelab.environments.finding import Missing


def require_tunables(tunables: str, loader: str) -> None:
    """glibc ignores a name or a value that it does not know. Before 2.33 it cannot list them."""
    listing = tunables and versions.said(loader, "--list-tunables", GLIBC_TUNABLES=tunables)
    known = dict(re.findall(r"^(glibc\.\S+): ?(\S*)", listing, re.MULTILINE))
    given = dict(part.partition("=")[::2] for part in tunables.split(":") if part and known)
    for name, value in given.items():
        if name not in known:
            raise Missing(f"its libc has no tunable {name}; see `{loader} --list-tunables`")
        if _number(known[name]) not in (None, _number(value)):
            raise Missing(f"its libc ignores {name}={value}, and keeps {known[name]}")


def _number(text: str) -> int | None:
    with contextlib.suppress(ValueError):
        return int(text, 8 if re.fullmatch(r"0\d+", text) else 0)
    return None
