"""Puts values into a shell script as data.

A value that holds anything which a shell could read as syntax is assigned to a variable before the
script, and the script names the variable. The shell never parses what a variable expands to, so
following the script's quotes only decides how the name is quoted.
"""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

HOLE = "\0"  # where a value goes; no script can hold this character

_HEREDOC = r"""(?<!<)<<(?!<)(?P<tabs>-?)[ \t]*(?P<end>(?:'[^']*'|"[^"]*"|\\.|[^\s;|&<>()'"\0])+)"""
_EXPANSIONS = r"\0|\\[^\0]|\$\(\(|\$\(|`"
_CODE = (
    rf"""{_EXPANSIONS}|{_HEREDOC}|\$'|['"\n]|\(\(?|\)|(?<![^\s;|&(])#[^\n]*"""
    r"|(?<![^\s;|&(])(?:case(?=\s+\S+\s+in\s)|esac\b)"
)
# For each construct that can be open, the marks that open or close something inside it.
_MARKS = {
    kind: re.compile(pattern, re.DOTALL)
    for kind, pattern in {
        "(": _CODE,
        "`": _CODE,
        "case": _CODE,
        "'": r"\0|'",
        "$'": r"\0|\\[^\0]|'",
        '"': rf'{_EXPANSIONS}|"',
        "<<": _EXPANSIONS,
        "((": rf"{_EXPANSIONS}|[()]",
    }.items()
}
_CLOSERS = {"(": ")", "`": "`", "case": "esac", "'": "'", "$'": "'", '"': '"', "((": ")"}
_QUOTING = {"'": "'\"{}\"'", "$'": "'\"{}\"$'", '"': "{}", "<<": "{}"}


@dataclass(frozen=True)
class Place:
    kind: str  # a key of _MARKS, "#" in a comment, or "verbatim" in a quoted here-document
    end: str = ""  # of that here-document
    strips_tabs: bool = False


@dataclass
class Script:
    """Fills one script. `scratch` is the text that stands for the scratch folder in a value."""

    scratch: str
    _assignments: list[str] = field(default_factory=list)

    def fill(self, script: str, values: list[tuple[str, bool]]) -> str:
        """Fills each HOLE with a value, which comes with whether it is a list of words."""
        first, *rest = script.split(HOLE)
        filled = first
        for (value, is_list), place, after in zip(values, _places(script), rest, strict=True):
            # Next to these, even a plain word would become part of a name or of a redirection.
            joins = bool(re.search(r"(\$\w*|\\)\Z", filled) or re.match("[<>]", after))
            filled += self._insert(value, is_list, place, joins) + after
        return "".join(self._assignments) + filled

    def _insert(self, value: str, is_list: bool, place: Place, joins: bool) -> str:
        if place.kind == "#":
            return ""
        if place.kind == "verbatim":
            lines = value.split("\n")
            if place.end in lines or (place.strips_tabs and re.search(r"(?m)^\t", value)):
                raise ValueError(
                    f"{value!r} cannot stand in this here-document; unquote its marker"
                )
            return value
        plain = re.sub(r"\0\{(ms|bytes|seed)\}", "0", value)
        if place.kind == "((":
            if not re.fullmatch(r"[\w\s.+*/%<>&|^~#-]*", plain):
                raise ValueError(f"{value!r} stands in shell arithmetic, and is not a number")
            return value
        if re.fullmatch(r"[\w./:+%-]+", plain) and not joins:
            return value
        name = f"bytelab_{len(self._assignments) + 1}"
        if is_list and place.kind not in _QUOTING:
            words = " ".join(map(self._quote, shlex.split(value)))
            self._assignments.append(f"{name}=({words}); ")
            return f'"${{{name}[@]}}"'
        self._assignments.append(f"{name}={self._quote(value)}; ")
        return _QUOTING.get(place.kind, '"{}"').format(f"${{{name}}}")

    def _quote(self, value: str) -> str:
        quoted = "'" + value.replace("'", "'\\''") + "'"
        return quoted.replace(self.scratch, "'\"$BYTELAB_SCRATCH\"'")


def _places(text: str, outermost: str = "(") -> Iterator[Place]:
    """Yields the construct in which each HOLE stands."""
    stack, heredocs, at = [outermost], [], 0
    while match := _MARKS[stack[-1]].search(text, at):
        mark, at, inside = match[0], match.end(), stack[-1]
        if mark == HOLE:
            yield Place(inside)
        elif mark.startswith("#"):
            yield from [Place("#")] * mark.count(HOLE)
        elif mark.startswith("<<"):
            heredocs.append(match)
        elif mark == "\n":
            for opening in heredocs:
                end, tabs = "".join(shlex.split(opening["end"])), bool(opening["tabs"])
                indent = "\t*" if tabs else ""
                closing = re.compile(rf"(?m)^{indent}{re.escape(end)}$|\Z").search(text, at)
                assert closing
                body, at = text[at : closing.start()], closing.end()
                if end == opening["end"]:
                    yield from _places(body, "<<")
                else:
                    yield from [Place("verbatim", end, tabs)] * body.count(HOLE)
            heredocs = []
        elif mark == _CLOSERS.get(inside):
            del stack[max(len(stack) - 1, 1) :]
        elif mark in ("((", "$(("):
            stack += ["((", "(("]
        elif mark in ("(", "$("):
            stack.append("((" if (inside, mark) == ("((", "(") else "(")
        elif mark in _MARKS:
            stack.append(mark)
