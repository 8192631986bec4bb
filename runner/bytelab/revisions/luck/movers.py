"""Names the function whose move cost the time, when layout is all that made a cell slower."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bytelab.install import lab
from bytelab.privacy import scrub
from bytelab.symbols.binutils import BinutilsError, run_binutil
from bytelab_analysis.causes import load_causes
from bytelab_analysis.files.text import printable
from bytelab_analysis.revisions.gate import CellOutcome
from bytelab_analysis.rundir import Run
from bytelab_analysis.summary import Summary
from bytelab_analysis.wording.words import counted, listed

_LINE = 64
_TREE = "<tree>/"
_FUNCTION = re.compile(r"^([0-9a-f]+) [0-9a-f]+ [tTwW] (.+)$", re.MULTILINE)
_RUST_HASH = re.compile(r"(::h|17h)[0-9a-f]{16}E?(\.llvm\.\d+)?$")

Addresses = dict[str, int]


def with_mover(cell: CellOutcome, run: Run, trees: Sequence[Path]) -> CellOutcome:
    """`run` compared the two builds as they are, and `trees` has the tree of each."""
    if cell.outcome != "layout":
        return cell
    return replace(cell, reason=printable(scrub(_what_moved(cell, run, trees))))


def _what_moved(cell: CellOutcome, run: Run, trees: Sequence[Path]) -> str:
    programs = [_programs(cell, run, *side) for side in zip(run.plan.targets, trees, strict=True)]
    causes = [c for c in load_causes(run) if (c.experiment, c.cell) == (cell.experiment, cell.cell)]
    losers = [f for cause in causes for f in cause.functions if f.after > f.before]
    before, after = (_addresses(paths, "--no-demangle") for paths in programs)
    for function in losers:
        name = _RUST_HASH.sub("", function.symbol or function.name)
        if name in before and name in after and before[name] != after[name]:
            return f"{function.name} moved{_within_line(before[name], after[name])}"
    if not before and (own := [f for f in losers if f.program != "kernel"]):
        return f"the time was lost in {own[0].name}"  # its program is gone, as after `go test`
    before, after = (_addresses(paths, "--demangle") for paths in programs)
    moved = [name for name in after if name in before and (after[name] - before[name]) % _LINE]
    if not moved:
        return ""
    names = listed(sorted(moved, key=after.__getitem__), 5)
    return f"{counted(len(moved), 'function')} moved within a cache line: {names}"


def _within_line(before: int, after: int) -> str:
    if (after - before) % _LINE == 0:
        return f" by {abs(after - before):,} bytes"
    return f" from byte {before % _LINE} of a cache line to byte {after % _LINE}"


def _programs(cell: CellOutcome, run: Run, target: str, tree: Path) -> list[Path]:
    results = Summary(run).select(cell.experiment, target=target)
    footprints = [r.footprint for r in results if r.name == cell.cell and r.footprint]
    used = [path for each in footprints for path in (*each.executed, *each.mapped)]
    return [tree / path.removeprefix(_TREE) for path in used if path.startswith(_TREE)]


def _addresses(programs: Sequence[Path], spelling: str) -> Addresses:
    found: Addresses = {}
    for program in dict.fromkeys(programs):
        with contextlib.suppress(BinutilsError):
            words = ["nm", "--defined-only", "--print-size", spelling, str(program)]
            for address, name in _FUNCTION.findall(run_binutil(words, lab.tool_path())):
                found[_RUST_HASH.sub("", name)] = int(address, 16)
    return found
