"""What makes a replay's counts identical to the original's, and whether they were."""

import shutil
from collections import Counter
from pathlib import Path

from bytelab.bundles.kernels.recorded import FOLDER
from bytelab.bundles.parts import Packing
from bytelab.targets.counted.roots import kept_piece, read_roots
from bytelab_analysis.files.digests import file_sha256
from bytelab_analysis.files.text import printable
from bytelab_analysis.model import Sample
from bytelab_analysis.rundir import Run

_CELLS_SHOWN = 5
_CIRCUMSTANCES = {"image_sha256": "the image", "qemu": "QEMU", "memory_mib": "the MiB of memory"}

_Cell = tuple[str, str, str, bool]  # a target, an experiment, a name, and whether it is a control


def pack_roots(run: Run, earlier: Path | None) -> Packing:
    roots = read_roots(run.path).values()
    found = {
        piece: _whole(piece, earlier and earlier / _name(piece)) or _whole(piece, kept_piece(piece))
        for piece in {piece for root in roots for piece in root.pieces}
    }
    complete = [root.pieces for root in roots if root.pieces and all(map(found.get, root.pieces))]
    reasons = {root.private for root in roots if root.private}
    if not all(found.values()):
        reasons.add("they were no longer in the cache")
    if run.plan.counted and not roots:
        reasons.add("the run is older than the lab's record of them")
    wanted = sorted({piece for pieces in complete for piece in pieces})
    return Packing(
        {_name(piece): path for piece in wanted if (path := found[piece])},
        ["the counted guests' files, without which counts may differ a little"] if wanted else [],
        [printable(f"Files of counted guests are left out, as {why}.") for why in sorted(reasons)],
    )


def carried_roots(run: Run, bundle: Path | None, to: Path | None = None) -> dict[str, list[Path]]:
    """The pieces of each guest's root that the bundle has in full, copied under `to` if given."""
    roots = read_roots(run.path)
    found: dict[str, Path] = {}
    for piece in {piece for root in roots.values() for piece in root.pieces}:
        if path := _whole(piece, bundle and bundle / _name(piece)):
            found[piece] = to / _name(piece) if to else path
            if to:
                found[piece].parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, found[piece])
    return {
        key: [found[piece] for piece in root.pieces]
        for key, root in roots.items()
        if root.pieces and found.keys() >= set(root.pieces)
    }


def counts_identical(old: Run, new: Run) -> str:
    """The sentence for a replay of counts. It is empty for any other."""
    if not (old.plan.counted and new.plan.counted):
        return ""
    before, after = _counts(old), _counts(new)
    if not before:
        return "The original counted nothing, so there are no counts to compare."
    gaps = {cell: _gap(counts, after.get(cell, {})) for cell, counts in before.items()}
    differing = sorted((cell for cell in gaps if gaps[cell][0]), key=lambda cell: -gaps[cell][0])
    if not differing:
        total = sum(map(len, before.values()))
        return f"The counts are identical: all {total:,} samples, to the instruction."
    shown = [f"{_label(*cell)} {gaps[cell][1]}" for cell in differing]
    more = [f"and {len(shown) - _CELLS_SHOWN} more"] if shown[_CELLS_SHOWN:] else []
    causes = "; ".join(_what_differed(old, new)) or "nothing that the lab records"
    return printable(
        f"The counts are not identical in {len(differing)} of {len(gaps)} cells: "
        f"{'; '.join(shown[:_CELLS_SHOWN] + more)}. What differed: {causes}."
    )


def _label(target: str, experiment: str, name: str, is_control: bool) -> str:
    return f"{experiment}/{name}{' (control)' if is_control else ''} on {target}"


def _name(piece: str) -> str:
    return f"{FOLDER}/guest-files-{piece[:16]}.cpio"


def _whole(piece: str, path: Path | None) -> Path | None:
    return path if path and path.is_file() and file_sha256(path) == piece else None


def _counts(run: Run) -> dict[_Cell, dict[tuple[int, int], Sample]]:
    """Each cell's samples, by their round and their place in it."""
    cells: dict[_Cell, dict[tuple[int, int], Sample]] = {}
    places: Counter[str] = Counter()
    for sample in run.samples:
        places[sample.trial] += 1
        if sample.status == "ok":
            cell = sample.target, sample.experiment, sample.cell, sample.control
            cells.setdefault(cell, {})[sample.round, places[sample.trial]] = sample
    return cells


def _gap(
    before: dict[tuple[int, int], Sample], after: dict[tuple[int, int], Sample]
) -> tuple[float, str]:
    """The largest relative difference in one cell, with its words. It is 0 if there is none.

    The kernel's instructions speak for the cell if they differ, since a small count moves easily.
    """
    if not before.keys() <= after.keys():
        return float("inf"), "was not counted again"
    gaps = [(False, 0.0, "")]
    for place, sample in before.items():
        old, new = (s.metrics | {"bytes": s.bytes, "ops": s.ops} for s in (sample, after[place]))
        for name in old.keys() & new.keys():
            if old[name] != new[name]:
                share = abs(new[name] - old[name]) / max(abs(old[name]), 1)
                figures = f"{name.replace('_', ' ')} {old[name]:,} and then {new[name]:,}"
                words = f"by up to {100 * share:.2g}% ({figures})"
                gaps.append((name == "kernel_instructions", share, words))
    return max(gaps)[1:]


def _what_differed(old: Run, new: Run) -> list[str]:
    causes = []
    theirs, ours = (run.manifest.get("targets", {}) for run in (old, new))
    for target in sorted(theirs.keys() & ours.keys()):
        for key, what in _CIRCUMSTANCES.items():
            was, now = (str(side[target].get(key))[:16] for side in (theirs, ours))
            whose = f" of {target}" if key == "image_sha256" else ""
            if was != now:
                causes.append(f"{what}{whose} ({was} and then {now})")
        if theirs[target].get("kernel") != ours[target].get("kernel"):
            causes.append(f"the release, configuration or command line of {target}")
    before, after = read_roots(old.path), read_roots(new.path)
    if not before or any(root.private for root in before.values()):
        causes.append("perhaps the workloads or the lab in the guests, which were not kept")
    elif any(after.get(key) != root for key, root in before.items()):
        programs = [run.manifest.get("programs", {}) for run in (old, new)]
        other = sorted(name for name, sha in programs[0].items() if programs[1].get(name) != sha)
        among = f", among them {', '.join(other[:_CELLS_SHOWN])}" if other else ""
        causes.append(
            f"the guests' files (the workloads, the lab, its Python or their paths{among}), "
            "which a bundle made with --files has"
        )
    return list(dict.fromkeys(causes))
