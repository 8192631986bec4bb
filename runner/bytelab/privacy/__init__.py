"""Keeps secrets and the names of people and machines out of run directories, which get shared.

Free text goes through `scrub`. What has to run again gets tokens instead: see `planning`.
Standard library only, as guests scrub too.
"""

import os
import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache

from bytelab.privacy.finder import Span, finder
from bytelab.privacy.home import HomeFinder
from bytelab.privacy.spellings import variable_of
from bytelab_analysis.model import Params

_IDENTIFYING_BOOT_OPTION = re.compile(
    r"(?i)^(?:root|resume|cryptdevice|ip|nfsroot|netroot|bootif|boot_image|initrd|(?:rd)?init|ds"
    r"|rd\..*|.*hostname|.*machine_id|.*serial)=|uuid|[0-9a-f]{8}-[0-9a-f]{4}-"
)


def scrub(text: str) -> str:
    """Free text, such as an error message, without secrets, home path, user name or host name.

    Scrub before cutting a text short or splitting it into lines: a few characters of a secret
    cannot be told from other text.
    """
    return text and scrubber()(text)


def scrub_table(table: Params, clean: Callable[[str], str] = scrub) -> Params:
    """Facts or parameters that a program reported, with each text passed through `clean`."""
    return {_key(k): clean(v) if isinstance(v, str) else v for k, v in table.items()}


def clean_json(value: object, clean: Callable[[str], str]) -> object:
    """Parsed JSON, with each key and each text passed through `clean`."""
    if isinstance(value, dict):
        return {clean_json(key, clean): clean_json(item, clean) for key, item in value.items()}
    if isinstance(value, list):
        return [clean_json(item, clean) for item in value]
    return clean(value) if isinstance(value, str) else value


def scrubber() -> Callable[[str], str]:
    """Returns `scrub` for the present environment, which is quicker over many texts."""
    without_secrets = redactor()

    def scrubbed(text: str) -> str:
        text = without_secrets(text)
        for name, mark in _names().items():
            text = re.sub(rf"\b{re.escape(name)}\b", mark, text)
        return text

    return scrubbed


def redact(text: str) -> str:
    """A name or a command line without secrets or the home path.

    It keeps user and host names, since there such a word is more often that of a program.
    """
    return redactor()(text)


def redactor() -> Callable[[str], str]:
    """Returns `redact` for the present environment, which is quicker over many texts."""
    secrets, home = finder(), HomeFinder()

    def redacted(text: str) -> str:
        text = _replaced(text, secrets.whole(text), _mark)
        text = _replaced(text, home.spans(text), lambda _: "~")
        return _replaced(text, secrets.pieces(text), lambda name: f"<from {name}>")

    return redacted


def hide_home(text: str, stand_in: str = "~") -> str:
    """Leaves secrets in; what is stored needs `redact` or `scrub`."""
    return _replaced(text, HomeFinder().spans(text), lambda _: stand_in)


def unmarked(text: str) -> str:
    """A scrubbed text with this user's and this host's names in place of their marks."""
    for name, mark in _names().items():
        text = text.replace(mark, name)
    return text


def scrub_command_line(line: str) -> str:
    """The kernel's options without those that identify a disk or a host, and without init's."""
    words = line.partition(" -- ")[0].split()
    return " ".join(scrub(word) for word in words if not _IDENTIFYING_BOOT_OPTION.search(word))


@lru_cache(maxsize=4096)
def _key(name: str) -> str:
    """Every sample of a sweep has the same few."""
    return redact(name)


def _mark(label: str) -> str:
    return f"<from {variable_of(label)}>" if ":" in label else f"${{{label}}}"


def _replaced(text: str, spans: Iterable[Span], stand_in: Callable[[str], str]) -> str:
    parts, done = [], 0
    for start, end, label in spans:
        parts += [text[done:start], stand_in(label)]
        done = end
    return "".join([*parts, text[done:]])


@cache
def _names() -> dict[str, str]:
    """Names that are too short or too common to tell from ordinary words are left alone."""
    host = os.uname().nodename
    names = {host: "<host>", host.partition(".")[0]: "<host>", os.environ.get("USER", ""): "<user>"}
    common = ("root", "user", "runner", "bytelab", "localhost")
    return {name: mark for name, mark in names.items() if len(name) > 3 and name not in common}
