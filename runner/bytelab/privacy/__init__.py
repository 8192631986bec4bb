"""Keeps the names of people and machines out of run directories, which get shared."""

import os
import re
from functools import cache

_IDENTIFYING_BOOT_OPTION = re.compile(
    r"(?i)^(?:root|resume|cryptdevice|ip|nfsroot|netroot|bootif|boot_image|initrd|(?:rd)?init|ds"
    r"|rd\..*|.*hostname|.*machine_id|.*serial)=|uuid|[0-9a-f]{8}-[0-9a-f]{4}-"
)


def hide_home(text: str, stand_in: str = "~") -> str:
    home = os.path.expanduser("~").rstrip("/")
    if not home or home not in text:
        return text
    return re.sub(rf"(?<![\w./-]){re.escape(home)}(?![\w.-])", stand_in, text)


@cache
def _names() -> dict[str, str]:
    """Names that are too short or too common to tell from ordinary words are left alone."""
    host = os.uname().nodename
    names = {host: "<host>", host.partition(".")[0]: "<host>", os.environ.get("USER", ""): "<user>"}
    common = ("root", "user", "runner", "bytelab", "localhost")
    return {name: mark for name, mark in names.items() if len(name) > 3 and name not in common}


def scrub(text: str) -> str:
    """Free text, such as an error message, without the home path, user name or host name."""
    text = hide_home(text)
    for name, mark in _names().items():
        text = re.sub(rf"\b{re.escape(name)}\b", mark, text)
    return text


def scrub_command_line(line: str) -> str:
    """The kernel's options without those that identify a disk or a host, and without init's."""
    words = line.partition(" -- ")[0].split()
    return " ".join(scrub(word) for word in words if not _IDENTIFYING_BOOT_OPTION.search(word))
