"""`--prove`: measures the command with and without a change that stands for a fix."""

import contextlib
import os
import shlex
import statistics
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path

from bytelab.driver import start_run
from bytelab.execute.workspace import Workspace, open_workspace
from bytelab.experiments.expand import Definition
from bytelab.explain.findings import Change, Finding, Proof
from bytelab.explain.machine import Machine
from bytelab.explain.proving.effect import LIBRARY, Effect, effect_on, sight
from bytelab.explain.proving.outputs import Outputs, digest
from bytelab.install import lab
from bytelab.plan import build_plan
from bytelab.privacy import redact
from bytelab.run import sampling
from bytelab_analysis.model import Cell, Experiment
from bytelab_analysis.summary import Summary, compare
from bytelab_analysis.wording.ratios import spell_ratio

_EXPERIMENT = "measure"
_BUDGET_S = 15.0  # for each change; a clear gain is settled long before
_LEAST_TIMEOUT_S = 10.0
_TIMEOUT_FACTOR = 5  # of the traced run; buffering can make two programs wait for each other
# Of a finding's calls, the most that may be left for a gain to be the change's doing, and for the
# lack of one to speak against the fix.
_LEFT_TO_CONFIRM, _LEFT_TO_REFUTE = 0.8, 0.5
_MOST_QUOTED = 300
_UNREPEATABLE = {
    "stdin": "its input cannot be read again; put its source inside the command, or redirect it "
    "from a file",
    "inherited": "it uses a descriptor that it inherited, which cannot be given to it again; open "
    "that inside the command",
    "outlived": "it leaves a process running, and so would each further run",
}
_LAST_RUN_FAILED = (
    "the command failed in its last, unchanged run. The files that it was seen to write have been "
    "put back, but check any others"
)


@dataclass(frozen=True)
class Traced:
    """The run that has already been made."""

    command: Sequence[str]
    status: int | None
    wall_ns: int
    met: Set[str]
    files_written: Set[str]
    machine: Machine

    @property
    def timeout_s(self) -> float:
        return _LEAST_TIMEOUT_S + _TIMEOUT_FACTOR * self.wall_ns / 1e9


@dataclass(frozen=True)
class _Attempt:
    """What came of one change."""

    proof: Proof
    effects: Mapping[str, Effect] = field(default_factory=dict)  # by program, if it came to that

    def proof_for(self, program: str) -> Proof:
        most = _LEFT_TO_CONFIRM if self.proof.outcome == "confirmed" else _LEFT_TO_REFUTE
        if (effect := self.effects.get(program)) and effect.left > most:
            return Proof("not tried", effect.why_left, self.proof.change)
        return self.proof


def with_proofs(
    findings: list[Finding], by_kind: Mapping[str, Change | str], traced: Traced
) -> list[Finding]:
    """Findings of one kind share a measurement, if the change is seen to reach their programs.

    `by_kind` has each kind's change, or the reason why it has none.
    """
    attempts: dict[str, _Attempt] = {}
    changes: dict[str, Change] = {}
    for kind, change in by_kind.items():
        if isinstance(change, str):
            attempts[kind] = _not_tried(change)
        elif reason := _why_not_repeatable(traced):
            attempts[kind] = _not_tried(reason)
        else:
            changes[kind] = change
    if changes:
        attempts |= _try_all(changes, findings, traced)
    return [replace(each, proof=attempts[each.kind].proof_for(each.program)) for each in findings]


def _not_tried(reason: str) -> _Attempt:
    return _Attempt(Proof("not tried", reason))


def _why_not_repeatable(traced: Traced) -> str:
    if traced.status != 0:
        return "the command did not finish well"
    return next((reason for what, reason in _UNREPEATABLE.items() if what in traced.met), "")


def _try_all(
    changes: Mapping[str, Change], findings: list[Finding], traced: Traced
) -> dict[str, _Attempt]:
    attempts = {}
    with open_workspace() as store:
        try:
            outputs = Outputs(traced.files_written, store.path)
        except OSError as error:
            reason = f"the files that it wrote could not be copied for safety: {error.strerror}"
            return dict.fromkeys(changes, _not_tried(reason))
        for kind, change in changes.items():
            print(f"Running the command again, with and without {change.title}...", file=sys.stderr)
            of_kind = [finding for finding in findings if finding.kind == kind]
            # Leaving the workspace ends the changed runs' processes, before files are mended.
            with _leaving_unchanged(outputs, traced), open_workspace() as space:
                made = _try(change, of_kind, traced, outputs, space)
            attempts[kind] = replace(made, proof=replace(made.proof, change=change.title))
    return attempts


@contextlib.contextmanager
def _leaving_unchanged(outputs: Outputs, traced: Traced) -> Iterator[None]:
    """However the block ends, the command's files are then those of an unchanged run.

    The trace does not see every file, so a last, unchanged run writes the others again.
    """
    try:
        try:
            yield
        except Exception:
            _run_unchanged(outputs, traced)
            raise
        _run_unchanged(outputs, traced)
    except KeyboardInterrupt:  # of the block, or of the last run itself
        print("Running the command once more, unchanged, to mend its files...", file=sys.stderr)
        _run_unchanged(outputs, traced)
        raise


def _run_unchanged(outputs: Outputs, traced: Traced) -> None:
    outputs.restore()  # a lock file that a failed run left would fail the next one too
    try:
        with open_workspace() as space:
            if not _succeeds(_script(space.path / "last", traced.command, {}), traced, space):
                print(f"warning: {_LAST_RUN_FAILED}", file=sys.stderr)
    finally:
        outputs.restore()


def _try(
    change: Change, findings: list[Finding], traced: Traced, outputs: Outputs, space: Workspace
) -> _Attempt:
    """Both sides load the library, so that neither pays for it alone."""
    user = lab.user_environment()
    common = {"PATH": user.get("PATH", os.defpath)}
    if change.preloaded:
        library = space.path / LIBRARY  # LD_PRELOAD cannot hold a space or a colon
        library.symlink_to(lab.provide(LIBRARY) / LIBRARY)
        common["LD_PRELOAD"] = f"{library} {user.get('LD_PRELOAD', '')}".strip()
    without = _script(space.path / "without", traced.command, common)
    changed = _script(space.path / "with", traced.command, common | change.env)

    def digests(script: list[str]) -> list[str] | None:
        """Runs the script, and digests its stdout and its files. Returns None if it failed."""
        if not _succeeds(script, traced, space):
            return None
        return [digest(space.path / "stdout"), *outputs.digests()]

    if (before := digests(without)) is None:
        return _not_tried(_why_failed_again(change, traced, outputs, space))
    if (after := digests(changed)) is None:
        return _Attempt(Proof("did not help", "with the change, the command failed or did not end"))
    if after != before and digests(without) != before:
        return _not_tried("the output differs from run to run, so it cannot be checked")

    kind = findings[0].kind
    was, now = (sight(kind, each, traced.machine, traced.timeout_s) for each in (without, changed))
    if not (was and now):
        return _not_tried("the command failed when it was traced again, to see the change's effect")
    effects = {f.program: effect_on(f.program, was, now, change.preloaded) for f in findings}
    if after != before:
        return _Attempt(Proof("did not help", "the change altered the command's output"), effects)
    reached = [f for f in findings if effects[f.program].left <= _LEFT_TO_CONFIRM]
    if not reached:
        return _Attempt(Proof("not tried", ""), effects)
    hoped_ns = max(f.estimated_loss_ns or 0 for f in reached)
    return _Attempt(_measure(without, changed, hoped_ns, traced, space.path / "run"), effects)


def _why_failed_again(change: Change, traced: Traced, outputs: Outputs, space: Workspace) -> str:
    """The command is not to blame if it only fails with the lab's library."""
    said = (space.path / "stderr").read_text(errors="replace").strip().rpartition("\n")[2]
    outputs.restore()
    plain = _script(space.path / "plain", traced.command, {})
    if not (change.preloaded and _succeeds(plain, traced, space)):
        return "the command failed when it was run again"
    reason = "the library that makes the change cannot be preloaded into this command"
    return f"{reason}: {redact(said)[:_MOST_QUOTED]}" if said else reason


def _script(path: Path, command: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """A script keeps the user's words from the planner, which would fill in its tokens."""
    lines = [f"export {name}={shlex.quote(value)}" for name, value in env.items()]
    stdin = os.path.realpath("/proc/self/fd/0")
    redirection = f" < {shlex.quote(stdin)}" if os.path.isfile(stdin) else ""
    path.write_bytes(os.fsencode("\n".join([*lines, f"exec {shlex.join(command)}{redirection}\n"])))
    return ["/bin/sh", str(path)]


def _succeeds(script: list[str], traced: Traced, space: Workspace) -> bool:
    env = lab.user_environment()
    with (
        (space.path / "stdout").open("wb") as file,
        (space.path / "stderr").open("wb") as errors,
        space.popen(script, env, stdout=file, stderr=errors) as child,
    ):
        try:
            return child.wait(traced.timeout_s) == 0
        except subprocess.TimeoutExpired:
            return False


def _measure(
    without: list[str], changed: list[str], hoped_ns: int, traced: Traced, path: Path
) -> Proof:
    cells = [
        Cell(
            _EXPERIMENT,
            name,
            {"name": name},
            [script],
            timer="wall",
            cwd=os.getcwd(),
            placement="free",
            timeout_s=traced.timeout_s,
        )
        for name, script in (("without", without), ("with", changed))
    ]
    experiment = Experiment(name=_EXPERIMENT, family=_EXPERIMENT, title="A fix", metric="time")
    plan = build_plan([Definition(experiment, [(c, "default") for c in cells])], 1, controls=False)
    plan.kind = "measure"
    sampling.set_rule(plan, default_budget=_BUDGET_S)
    summary = Summary(start_run(plan, path))
    [before], [after] = (summary.select(_EXPERIMENT, cell.params) for cell in cells)
    comparison = compare(after, before)
    if not comparison or before.status != "ok" or after.status != "ok":
        return Proof("inconclusive", "a run failed: " + "; ".join(before.reasons + after.reasons))
    if comparison.doubts:
        return Proof("inconclusive", comparison.note)
    ratio = comparison.ratio
    before_ns = statistics.median(sample.ns for sample in before.ok)
    gain_ns = round(before_ns * (1 - 1 / ratio.median))
    detail = f"{spell_ratio(ratio)} the speed, with the same output"
    proof = Proof("inconclusive", detail, "", gain_ns, ratio.median, ratio.low, ratio.high)
    if comparison.verdict == "faster":
        return replace(proof, outcome="confirmed")
    # Noise may hide a small gain, and still rule out one of the size that was estimated.
    most_ns = before_ns * (1 - 1 / ratio.high) if ratio.high else before_ns
    ruled_out = ratio.high and gain_ns < hoped_ns / 10 and most_ns < hoped_ns / 2
    if comparison.verdict != "inconclusive" or ruled_out:
        return replace(proof, outcome="did not help")
    return proof
