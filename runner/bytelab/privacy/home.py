"""Finds the home folder's path in a text, by whichever links it leads there."""

import functools
import os
import re
from urllib.parse import quote

from bytelab.privacy.finder import Span

_ENDS = r"(?![\w-]|\.\w)"
# A home such as /root is also the end of other paths, so it counts only where a path can begin.
_BEGINS = re.compile(r"(?:^|[^\w./-]|://|(?<![\w/-])-\w+|\\[nt]|\.\.\.)\Z")
_REAL_HOME = "BYTELAB_REAL_HOME"  # for a guest that has the files, and not the links to them


def home() -> str:
    return os.path.expanduser("~").rstrip("/")


def real_home() -> str:
    return os.environ.get(_REAL_HOME) or _resolved(home())


def guest_variables() -> dict[str, str]:
    return {"HOME": home(), _REAL_HOME: real_home()}


class HomeFinder:
    def __init__(self) -> None:
        given, self._real = home(), real_home()
        paths = {self._real: "realhome", given: "home"} if given.startswith("/") else {}
        paths.pop("", None)
        encoded = {
            quote(os.fsencode(given), safe=safe): f"secret:HOME:{form}"
            for form, safe in (("url", ""), ("urlpath", "/"))
        }
        self._tokens = encoded | paths if paths else {}
        self._names = {os.path.basename(path) for path in paths}

    def spans(self, text: str) -> list[Span]:
        """In order, each labelled with the token that stands for it in a plan."""
        found = [
            Span(*match.span(), token)
            for path, token in self._tokens.items()
            if path in text
            for match in re.finditer(re.escape(path) + _ENDS, text)
            if path.count("/") != 1
            or _BEGINS.search(text, max(match.start() - 20, 0), match.start())
        ]
        found += [
            Span(*match.span(), "home")
            for name in self._names
            if f"/{name}" in text
            for match in re.finditer(rf"(?:/[\w.-]+){{1,12}}?/{re.escape(name)}{_ENDS}", text)
            if match[0] not in self._tokens and _resolved(match[0]) == self._real
        ]
        spans: list[Span] = []
        for span in sorted(found, key=lambda span: (span.start, -span.end)):
            if not spans or spans[-1].end <= span.start:
                spans.append(span)
        return spans


@functools.lru_cache(maxsize=1024)
def _resolved(path: str) -> str:
    return path and os.path.realpath(path).rstrip("/")
