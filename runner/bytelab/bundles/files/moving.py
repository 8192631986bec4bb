"""Points the paths in a command or a script at the folder that holds a bundle's files."""

import os
import re
from collections.abc import Iterable

from bytelab.bundles.files.subject import with_folders
from bytelab.bundles.files.supply import SHARED
from bytelab.execute.footprints.inventory import is_machines

HOME = "/home/sender"  # stands for the sender's home folder, under the root
_START = re.compile(
    r"(?:(?<![\w./~*?})\]-])|(?<=\B-[A-Za-z])|(?<=file://))/(?!/)|@\{(?:real)?home\}"
)
_STEP_END = re.compile(r"""[/\s'"`:;,|&<>()]|\Z""")
_PLAIN_PATH = re.compile(r"""[^\s'"`:;,|&<>()]*""")
_LONGEST = 1000
_DEEPEST_HOME = 8


class Mover:
    """`placed` has the paths that are under `root`, and `staying` folders that remain in use."""

    def __init__(self, root: str, placed: Iterable[str], staying: Iterable[str]) -> None:
        self._root, self._placed = root, set(placed)
        self._known = with_folders(self._placed)
        self._staying = set(staying) - self._known
        self._senders_home = ""

    def place(self, path: str) -> str:
        return self._root + (HOME + path[1:] if path.startswith("~") else path.rstrip("/"))

    def holds(self, path: str) -> bool:
        return path in self._known

    def learn_home(self, script: str) -> None:
        """A run does not say where the home folder was, but a script may spell it out."""
        for start in _START.finditer(script):
            line = script[start.start() : start.start() + _LONGEST].partition("\n")[0]
            paths = [line[: end.start()] for end in _STEP_END.finditer(line)]
            for home in paths[1 : _DEEPEST_HOME + 1]:
                known = [
                    p for p in paths if f"~{p.removeprefix(home)}" in self._known and p != home
                ]
                if not known or known[-1] in self._known or is_machines(home) or " " in home:
                    continue
                is_likely = re.search("/home|^/root$|^/[uU]sers/", home)
                if is_likely or known[-1].count("/") > home.count("/") + 1:
                    self._senders_home = self._senders_home or home

    def text(self, text: str) -> str:
        """The root needs no quotes, and is only put before a path, so a shell's quoting holds."""
        pieces, done = [], 0
        for start in _START.finditer(text):
            at, home = start.start(), self._senders_home
            if at < done:
                continue
            if start[0] != "/":
                end, top = start.end(), "~"
            elif home and text.startswith(home, at) and _STEP_END.match(text, at + len(home)):
                end, top = at + len(home), "~"
            else:
                end, top = at, ""
            whole = top + _plain_path(text, end)
            if self._moves(top + text[end : end + _LONGEST], whole):
                pieces += [text[done:at], self.place(top)]
                done = end
            elif is_machines(whole) and (real := os.path.realpath(whole)) in self._placed:
                pieces += [text[done:at], self.place(real)]  # as /bin is /usr/bin
                done = at + len(whole)
        return "".join([*pieces, text[done:]])

    def _moves(self, rest: str, whole: str) -> bool:
        """The longest known path that `rest` begins with decides, since one may hold spaces."""
        starts = (rest[: end.start()] for end in _STEP_END.finditer(rest))
        known = [path for path in starts if path in self._known or path in self._staying]
        if not known or (longest := known[-1]) in self._staying:
            return False
        if longest in self._placed and not SHARED.fullmatch(longest):
            return not is_machines(whole) or is_machines(longest)
        if is_machines(whole):
            return whole.rstrip("/") == longest and bool(re.match("/usr/(share|src|incl)", whole))
        return not SHARED.fullmatch(longest) or (longest == whole and whole in self._placed)


def _plain_path(text: str, at: int) -> str:
    match = _PLAIN_PATH.match(text, at, at + _LONGEST)
    return match[0] if match else ""
