"""Stands in for the linker, so that a project's own build links its code at other addresses.

The compiler drivers find the stand-in through COMPILER_PATH, and Go through -toolexec. It runs as a
program of its own, and takes its order from a file beside it.

Layouts are numbered, and any `STRATA` in a row put each function at each 16-byte offset in a
64-byte line. That offset is most of a layout's luck, so such a set is balanced, and not left to
chance. Go's linker takes no padding: it shuffles the functions, and for every other layout it also
starts each of them on a line.
"""

import hashlib
import json
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from pathlib import Path

STRATA = 4
_SETS = 4
_MOST_LINKING_S = 30  # for one program, after which no further set is begun
_LINE = 64
# gcc prefers real-ld to whatever -fuse-ld names. clang looks for the others.
_LINKERS = ("real-ld", "ld", "ld.bfd", "ld.gold", "ld.lld", "ld.mold")
_GO = "go-tool"
_CODE_SECTIONS = (".text", ".text.hot", ".text.startup", ".text.unlikely")

Rearrange = Callable[[int], list[str]]  # gives the linker's command for a layout


@dataclass
class Order:
    """What the stand-in does besides linking as usual. By default, nothing."""

    wanted: list[str] = field(default_factory=list)  # code digests or names: keep their layouts
    layout: int | None = None  # link everything in this layout


class StandIn:
    """The folder with the stand-in's programs, its order, and the layouts that it has kept."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.evidence = folder / "linked"  # exists once it has linked in an ordered layout

    def install(self) -> None:
        (self.folder / "bin").mkdir(parents=True)
        start = f"import sys; sys.path[:] = {sys.path!r}; from {__name__} import main; main()"
        python = shlex.join([sys.executable, "-I", "-c", start, str(self.folder)])
        for name in (*_LINKERS, _GO):
            others = 'case $1 in */link) ;; *) exec "$@" ;; esac\n' if name == _GO else ""
            script = self.folder / "bin" / name
            script.write_bytes(os.fsencode(f'#!/bin/sh\n{others}exec {python} {name} "$@"\n'))
            script.chmod(0o755)
        self.give(Order())

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """Returns the variables that lead a build in `env` to the stand-in."""
        programs = self.folder / "bin"
        found = {"COMPILER_PATH": ":".join(filter(None, [str(programs), env.get("COMPILER_PATH")]))}
        if go := shutil.which("go", path=env.get("PATH")):
            # The variable would hide the flags that `go env -w` has saved.
            asked = subprocess.run([go, "env", "GOFLAGS"], env=env, cwd="/", capture_output=True)
            flags = os.fsdecode(asked.stdout).strip()
            found["GOFLAGS"] = f"""{flags} '-toolexec="{programs / _GO}"'""".strip()
        return found

    def give(self, order: Order) -> None:
        (self.folder / "order.json").write_text(json.dumps(asdict(order)))

    def order(self) -> Order:
        return Order(**json.loads((self.folder / "order.json").read_text()))

    def layouts_of(self, code: str) -> list[Path]:
        """Lists, in order, the layouts that were kept of the program with this code digest."""
        return sorted((self.folder / "kept" / code).glob("[0-9][0-9]")) if code else []


def code_digest(path: str | Path) -> str:
    """Names a program by its machine code, which stripping and installing leave alone."""
    from bytelab.symbols.elf import Elf  # slow to import, and most links do not need it

    code = Elf(str(path)).section(".text")
    return hashlib.sha256(code).hexdigest() if code else ""


def main() -> None:
    folder, name, *words = sys.argv[1:]
    stand_in = StandIn(Path(folder))
    order = stand_in.order()
    if name == _GO:
        command, rearrange = words, _shuffled(words)
    else:
        command = [_real_linker(name, stand_in), *_expanded(words)]
        rearrange = _padded(command, stand_in.folder / "pads")
    if order.layout is None:
        if not (status := subprocess.call(command)):
            _keep_layouts(command, rearrange, order, stand_in)
    elif words[1:] == ["-V=full"]:  # Go reuses a program that the same version has linked
        print(subprocess.check_output(command, text=True).strip(), f"layout={order.layout}")
        status = 0
    else:
        stand_in.evidence.touch()
        status = subprocess.call(rearrange(order.layout))
    sys.exit(status)


def _keep_layouts(command: list[str], rearrange: Rearrange, order: Order, kept: StandIn) -> None:
    """Links a wanted program in each layout now, while its temporary objects still exist."""
    output = next((after for word, after in pairwise(command) if word == "-o"), "")
    code = code_digest(output) if order.wanted else ""
    if not code or not {code, os.path.basename(output)} & set(order.wanted):
        return
    folder = kept.folder / "kept" / code
    folder.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + _MOST_LINKING_S
    for layout in range(len(kept.layouts_of(code)), STRATA * _SETS):
        if layout % STRATA == 0 and layout and time.monotonic() > deadline:
            return
        words, variant = rearrange(layout), folder / f"{layout:02}"
        words[words.index("-o") + 1] = str(variant)
        if subprocess.run(words, capture_output=True).returncode:
            variant.unlink(missing_ok=True)
            return


def _real_linker(name: str, stand_in: StandIn) -> str:
    """Finds the linker that the compiler would have run."""
    if name == "real-ld":
        chosen = re.findall(r"'-fuse-ld=(\w+)'", os.environ.get("COLLECT_GCC_OPTIONS", ""))
        name = f"ld.{chosen[-1]}" if chosen else "ld"
    folders = f"{os.environ.get('COMPILER_PATH', '')}:{os.environ.get('PATH', '')}".split(":")
    others = [f for f in folders if f and Path(f) != stand_in.folder / "bin"]
    return shutil.which(name, path=":".join(others)) or sys.exit(f"{name} was not found")


def _expanded(words: list[str]) -> list[str]:
    """Replaces each response file with its words."""
    found: list[str] = []
    for word in words:
        is_list = word.startswith("@") and os.path.isfile(word[1:])
        found += shlex.split(os.fsdecode(Path(word[1:]).read_bytes())) if is_list else [word]
    return found


def _padded(command: list[str], pads: Path) -> Rearrange:
    """Starts every input at one offset in a line, and at a random distance from the one before."""

    def rearrange(layout: int) -> list[str]:
        rng, (number, stratum) = random.Random(layout), divmod(layout, STRATA)
        # Aligned code rounds the odd bytes up. Code built for size is unaligned, and needs them.
        offset = _LINE // STRATA * stratum + 1 + 4 * (number % 4)
        words = [command[0], _pad(offset + _LINE * rng.randrange(64), pads)]
        for before, word in pairwise(command):
            if word.endswith((".o", ".a", ".rlib")) and word[0] != "-" and before != "-o":
                words.append(_pad(offset + _LINE * rng.randrange(4), pads))
            words.append(word)
        return words

    return rearrange


def _pad(size: int, folder: Path) -> str:
    """Returns an object that fills `size` bytes from the start of a line, and survives GC."""
    path = folder / f"{size}.o"
    if not path.exists():
        fill = f'"axR",%progbits\n.balign {_LINE}\n.skip {size}\n'
        source = "".join(f".section {name},{fill}" for name in _CODE_SECTIONS)
        source += '.section .note.GNU-stack,"",%progbits\n'
        folder.mkdir(exist_ok=True)
        draft = folder / f"{os.getpid()}.new"
        subprocess.run(["as", "-o", draft], input=source, text=True, check=True)
        draft.rename(path)
    return str(path)


def _shuffled(command: list[str]) -> Rearrange:
    def rearrange(layout: int) -> list[str]:
        flags = [f"-randlayout={layout + 1}"]
        if layout % 2 == 0 and b"-funcalign" in _usage(command[0]):  # since Go 1.25
            flags.append(f"-funcalign={_LINE}")
        return [*command[:-1], *flags, command[-1]]  # the last word is the main package

    return rearrange


def _usage(linker: str) -> bytes:
    return subprocess.run([linker], capture_output=True).stderr
