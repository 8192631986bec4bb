"""Gathers what a bundle holds. Only what is named here goes in."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from bytelab.bundles import layout
from bytelab.bundles.archive import write_archive
from bytelab.bundles.closure import export_closure
from bytelab.bundles.files.packing import TOO_MUCH, FilePacking
from bytelab.bundles.gates.replay import pack_gate
from bytelab.bundles.kernels.images import pack_kernels
from bytelab.bundles.origin import Origin, checkouts_near, patch_printer, untracked_files
from bytelab.bundles.parts import Packing
from bytelab.bundles.redacting import redact_patch, redact_run, withhold_digests
from bytelab.bundles.unpacking import Refused, Tally
from bytelab.execute.workspace import guarded_folder
from bytelab.privacy import redact
from bytelab.privacy.tokens import secret_labels
from bytelab_analysis.cliffs.model import CLIFFS
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.atomic import drafting
from bytelab_analysis.files.digests import file_sha256
from bytelab_analysis.files.text import printable
from bytelab_analysis.report import render_report
from bytelab_analysis.rundir import MANIFEST, PLAN, SAMPLES, Run, load_run, write_json
from bytelab_analysis.units import format_size
from bytelab_analysis.wording.words import listed

_RUN_ENTRIES = (
    MANIFEST,
    PLAN,
    SAMPLES,
    CLIFFS,
    "gate.json",
    "bisect.json",
    "causes.json",
    "kernels",
    "profiles",
)
# The lab's own, but not this run's evidence: the runs behind a verdict, and a replay's origin.
_NOT_SENT = ("report", "steps", "layouts", "counts", "original", "replay.json")
_NAMES_SHOWN = 8
_LACKING_SHOWN = 20


def write_bundle(
    run: Run,
    out: Path,
    closure: bool,
    earlier: Path | None = None,
    named: Path | None = None,
    files: bool = False,
) -> str:
    """Returns an account of what went in.

    `earlier` is the unpacked bundle that `run` is from, and `named` the path that the user gave.
    """
    if os.path.lexists(out):
        raise InputError(f"{out} exists already; choose another --out")
    origin = Origin.of(run.manifest)
    if closure and not origin.is_this_copy():
        raise InputError(
            f"--closure: {run.path} was not measured with these sources; bundle it from {origin}"
        )
    with drafting(out, out.parent, guarded_folder) as draft:
        folder = draft / layout.TOP
        name, own = Path(redact(out.name)), FilePacking(run, earlier, files)
        _add_run(run, folder, own.withheld)
        packing = own.packing(folder) + pack_kernels(run, folder, earlier, name)
        if run.plan.kind == "gate":
            packing += pack_gate(run, folder, earlier)
        for path, why in own.private.items() if files else ():
            print(printable(f"warning: left out, as {why}: {redact(path)}"), file=sys.stderr)
        gaps = _add_sources(origin, named or run.path, folder, earlier) + packing.gaps
        if files:
            _carry(packing, own, folder)
        elif packing.lacking:
            lacking = listed(packing.lacking, _LACKING_SHOWN)
            gaps.append(f"Made without --files, so a reviewer lacks: {lacking}.")
        gaps = [printable(redact(gap)) for gap in gaps]
        if run.partial:
            gaps.append("The run is partial.")
        _warn_of_variables(run)
        paths = export_closure(run.plan, folder / layout.CLOSURE) if closure else []
        patch = patch_printer(name) if (folder / layout.PATCH).exists() else None
        command = origin.replay_command(name, patch)
        index = layout.Index(layout.FORMAT, origin.revision, origin.dirty, command, gaps, paths)
        write_json(folder / layout.INDEX, index)
        account = _account(origin, index, folder, name, packing.readme)
        (folder / layout.README).write_text(account, encoding="utf-8")
        write_archive(folder, draft / "archive", out)
        (draft / "archive").rename(out)
    return account


def copy_run(run: Run, folder: Path) -> list[str]:
    """Copies what the analysis reads. Returns the names of the other files."""
    left_out = []
    for path in sorted(run.path.rglob("*")):
        name = path.relative_to(run.path)
        if name.parts[0] in _NOT_SENT or (path.is_dir() and not path.is_symlink()):
            continue
        hidden = any(part.startswith(".") for part in name.parts)
        if name.parts[0] not in _RUN_ENTRIES or hidden or path.is_symlink() or not path.is_file():
            left_out.append(str(name))
            continue
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / name)
    return left_out


def _carry(packing: Packing, own: FilePacking, folder: Path) -> None:
    """Lists the large files with their sizes, holds them to the limits, and copies them in."""
    rows = [(path, *chosen) for path, chosen in own.chosen.items()]
    theirs = {name for _, name, _ in rows}
    rows += [(name, name, file) for name, file in packing.carried.items() if name not in theirs]
    sizes = {shown: file.stat().st_size for shown, _, file in rows}
    lines = [
        f"{format_size(size):>12}  {printable(redact(shown))}" for shown, size in sizes.items()
    ]
    total = f"{len(rows):,} files, {format_size(sum(sizes.values()))} in all"
    print(f"--files adds {total}:" if rows else "--files finds nothing to add.", *lines, sep="\n")
    print(flush=True)
    try:
        tally = Tally()
        for shown, name, _ in rows:
            tally.admit(name, sizes[shown])
    except Refused as refusal:
        raise InputError(
            f"--files: replay would refuse a bundle that {refusal}; {TOO_MUCH}"
        ) from None
    for name, file in packing.carried.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / name)
        if name in theirs and file_sha256(folder / name) != Path(name).name:
            raise InputError(f"{file} changed while it was being bundled")


def _add_run(run: Run, folder: Path, withheld: set[str]) -> None:
    _warn("left out, as no part of a run", copy_run(run, folder / layout.RUN))
    redact_run(folder / layout.RUN)
    withhold_digests(folder / layout.RUN, withheld)
    render_report([load_run(folder / layout.RUN)], folder / layout.REPORT)


def _add_sources(origin: Origin, run: Path, folder: Path, earlier: Path | None) -> list[str]:
    """Returns what could not be had."""
    gaps = []
    checkouts = checkouts_near(run)
    measured = origin.measured_tree(checkouts) if origin.dirty else None
    lock, patch = origin.lock(checkouts), None if origin.dirty else b""
    if measured:
        patch = origin.patch(measured)
    if earlier:
        lock, patch = _read(earlier / layout.LOCK) or lock, _read(earlier / layout.PATCH) or patch
    sent = patch and redact_patch(patch, (measured and origin.patch(measured, "--text")) or b"")
    if sent != patch:
        fate = "which is replaced in the patch" if sent else "so the patch is left out"
        gaps.append(f"The uncommitted changes held a secret or the home path, {fate}.")
        _warn(f"your uncommitted changes hold a secret or your home path, {fate}", [layout.PATCH])
    for name, content in ((layout.LOCK, lock), (layout.PATCH, sent)):
        if content:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content)
    if not origin.revision:
        gaps.append("The run does not say which revision measured it.")
    if lock is None:
        gaps.append("The run's flake.lock was not at hand.")
    if patch is None:
        gaps.append("The uncommitted changes that were measured were no longer at hand.")
        if not checkouts:
            _warn("for the patch, bundle it inside the clone that measured", [str(run)])
    elif measured and (untracked := untracked_files(measured)):
        gaps.append(f"Files that git did not track are left out: {len(untracked)}.")
        _warn("untracked, so left out; `git add -N` any that the run needs", untracked)
    return gaps


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _warn_of_variables(run: Run) -> None:
    given = [pair for cell in run.plan.cells if cell.is_users for pair in cell.env.items()]
    given += [pair for each in run.plan.environments if each.source for pair in each.env.items()]
    variables = {name for name, value in given if not secret_labels(value)}
    _warn("the plan holds the values that your experiments give to", sorted(variables))


def _warn(what: str, names: list[str]) -> None:
    if names:
        more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        shown = printable(", ".join(names[:_NAMES_SHOWN]))
        print(f"warning: {what}: {shown}{more}", file=sys.stderr)


def _account(origin: Origin, index: layout.Index, folder: Path, name: Path, more: list[str]) -> str:
    contents = {
        layout.RUN: "the machine's description, the plan with every command, and the samples",
        f"{layout.RUN}/gate.json": "the gate's outcome",
        f"{layout.RUN}/bisect.json": "the bisection's steps and outcome",
        f"{layout.RUN}/causes.json": "the likely causes of its differences",
        f"{layout.RUN}/kernels": "the kernels' configs, recipes and diffs",
        f"{layout.RUN}/profiles": "stacks and counters",
        layout.REPORT: "the report: open index.html",
        layout.LOCK: "the pinned nixpkgs",
        layout.PATCH: "every uncommitted change to a tracked file",
        layout.FILES: "the programs, libraries and inputs, each named by its SHA-256",
        layout.KERNELS: "the kernel images",
        layout.CLOSURE: "a Nix binary cache of the lab and all that it needs",
    }
    lines = [f"{layout.README_START} {origin}.", ""]
    lines += [
        f"  {entry:26}{what}" for entry, what in contents.items() if (folder / entry).exists()
    ]
    lines += [f"  {layout.CHECKSUMS:26}for `sha256sum --check`", ""]
    lines += [*index.gaps, ""] if index.gaps else []
    lines += [*more, ""] if more else []
    lines += ["To reproduce it, in a clone of the lab:", f"  {index.reproduce}"]
    if index.closure:
        bundle, cache = shlex.quote(str(name)), f"file://$PWD/{layout.TOP}/{layout.CLOSURE}"
        lines += [
            "With no network, if you trust the sender with your account:",
            f'  tar -xzf {bundle} && nix copy --all --no-check-sigs --from "{cache}"'
            f" && {index.closure[0]}/bin/bytelab replay {bundle}",
        ]
    return "\n".join(lines) + "\n"
