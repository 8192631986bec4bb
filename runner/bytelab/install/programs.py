"""Which programs the Makefile can build, and which of them a command line names."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

_DECLARATION = re.compile(r"\$\(call (\w+)-(?:program|library),([\w-]+),([\w.-]+)[,)]")
_BARE_WORD = re.compile(r"(?<![\w./-])[\w.-]+(?![\w./-])")  # a path is never looked up on PATH


@dataclass(frozen=True)
class Recipe:
    kind: str  # "c", "rust", "python" or "tool"
    family: str
    name: str

    @property
    def files(self) -> list[str]:
        """What it needs in the folder of programs. The manifest quotes a family's flags."""
        files = [self.name]
        if self.kind == "python":
            files += ["workload.py", "workload_pipes.py"]
        if self.kind != "tool" and self.family != "full":
            files.append(f"{self.family}.flags")
        return files


@functools.cache
def recipes(source: Path) -> dict[str, Recipe]:
    """Reads the programs off the build.mk files, as asking make takes a tenth of a second."""
    files = [*source.glob("workloads/*/build.mk"), *source.glob("tools/*/build.mk")]
    declared = (found for file in files for found in _DECLARATION.findall(file.read_text()))
    return {name: Recipe(kind, family, name) for kind, family, name in declared}


def named_in(texts: Iterable[str], source: Path) -> list[str]:
    words = {word for text in texts for word in _BARE_WORD.findall(text)}
    return sorted(words & recipes(source).keys())
