"""The ways of timing a pipeline: by its own records or scores, from outside, or through a tool."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from bytelab.execute.processes.failures import NoResult
from bytelab.execute.processes.launch import Launch, Outcome
from bytelab.execute.timing.records import Record, measurements
from bytelab.execute.timing.scores import printed_scores, score_records
from bytelab_analysis.harnesses.hyperfine import parse_hyperfine
from bytelab_analysis.model import OPERATIONS_DONE, Cell, Scoring, Timer

_HYPERFINE_RUNS = 2


@dataclass(frozen=True)
class Timing:
    """What a timer needs to know besides the pipeline."""

    bytes: int  # that one run is meant to move, or 0
    scratch: Path
    score: Scoring | None = None


@dataclass(frozen=True)
class Adapter:
    adjust: Callable[[Launch, Timing], Launch]
    read: Callable[[Outcome, Timing], list[Record]]
    tool: str = ""  # a program that it adds to the command


def _with_last_argv(launch: Launch, argv: list[str]) -> Launch:
    return replace(launch, stages=[*launch.stages[:-1], replace(launch.stages[-1], argv=argv)])


def _in_c_locale(launch: Launch) -> Launch:
    return replace(launch, env=launch.env | {"LC_ALL": "C"})


def _adjust_hyperfine(launch: Launch, timing: Timing) -> Launch:
    options = ["--shell=none", "--style=none", "--warmup=1", f"--runs={_HYPERFINE_RUNS}"]
    export = timing.scratch / "hyperfine.json"
    export.unlink(missing_ok=True)
    command = shlex.join(launch.stages[-1].argv)
    return _with_last_argv(launch, ["hyperfine", *options, f"--export-json={export}", command])


def _read_hyperfine(outcome: Outcome, timing: Timing) -> list[Record]:
    try:
        [result] = parse_hyperfine((timing.scratch / "hyperfine.json").read_text(errors="replace"))
    except (OSError, ValueError) as error:
        raise NoResult("failed", f"hyperfine's export is unreadable: {error}") from None
    runs = len(result.runs)
    return [Record(bytes=timing.bytes * runs, ns=sum(run.ns for run in result.runs), ops=runs)]


def _adjust_pv(launch: Launch, timing: Timing) -> Launch:
    stage = launch.stages[-1]
    pv, options = stage.argv[: stage.lead + 1], stage.argv[stage.lead + 1 :]
    counting = ["--numeric", "--bytes", "--force", "--interval=600"]
    limit = ["--stop-at-size", f"--size={timing.bytes}"]
    return _in_c_locale(_with_last_argv(launch, [*pv, *counting, *limit, *options]))


def _read_pv(outcome: Outcome, timing: Timing) -> list[Record]:
    """pv vouches for the bytes. The time is the pipeline's, the producer's start-up included."""
    pv = outcome.exits[-1]
    counts = re.findall(rb"^\s*(\d+)\s*$", pv.stderr, re.MULTILINE)
    moved = int(counts[-1]) if counts else 0
    if moved < timing.bytes:
        raise NoResult("failed", f"pv's input ended after {moved:,} of {timing.bytes:,} bytes")
    return [Record(bytes=moved, ns=pv.ended_ns)]


def _read_sysbench(outcome: Outcome, timing: Timing) -> list[Record]:
    """Its memory test is no sweep and no score here, so that it compares with cells that copy."""
    for memory in printed_scores(outcome, Scoring("sysbench")).get("memory", []):
        if memory.bytes and not memory.problem:
            return [Record(bytes=memory.bytes, ns=round(memory.bytes / memory.value * 1e9))]
    raise NoResult("failed", "sysbench printed no transfer rate")


def _read_score(outcome: Outcome, timing: Timing) -> list[Record]:
    assert timing.score
    return score_records(outcome, timing.score)


def _read_scored_process(outcome: Outcome, timing: Timing) -> list[Record]:
    """perf sees a whole process, so it gets that one's time, and its operations if it says them."""
    first, *others = _read_score(outcome, timing)
    done = 0 if others else int(first.facts.get(OPERATIONS_DONE, 0))
    return [Record(ns=outcome.wall_ns, ops=done)]


ADAPTERS: dict[Timer, Adapter] = {
    "self": Adapter(
        lambda launch, _: replace(launch, reports=True),
        lambda outcome, _: measurements(outcome),
    ),
    "wall": Adapter(
        lambda launch, _: launch,
        lambda outcome, timing: [Record(bytes=timing.bytes, ns=outcome.wall_ns)],
    ),
    "hyperfine": Adapter(_adjust_hyperfine, _read_hyperfine, tool="hyperfine"),
    "pv": Adapter(_adjust_pv, _read_pv),
    "sysbench": Adapter(
        lambda launch, _: replace(_in_c_locale(launch), capture_stdout=True), _read_sysbench
    ),
    "score": Adapter(
        lambda launch, _: replace(launch, capture_stdout=True, drain_stdout=False), _read_score
    ),
}


def untimed_adapter(cell: Cell) -> Adapter:
    """Returns the adapter for an untimed run. hyperfine is left out, so only its command runs."""
    if cell.score:
        return replace(ADAPTERS["score"], read=_read_scored_process)
    return ADAPTERS["wall" if cell.timer == "hyperfine" else cell.timer]
