"""Adds up one cell's part of a recording, and saves it stage by stage."""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from bytelab.execute.processes.launch import Launch
from bytelab.perf.hottest import hottest_instruction
from bytelab.perf.naming import Namer
from bytelab.perf.python_programs import PREFIX
from bytelab.perf.run import Observed
from bytelab.privacy import redactor
from bytelab_analysis.perf.folded import Folder
from bytelab_analysis.perf.layout import KERNEL_MARK, Origin, Recording, write_lines
from bytelab_analysis.perf.script import Frame, ScriptReader, StackSample


@dataclass
class _Tally:
    """A tally adds up the samples of one event in one stage."""

    stacks: Folder = field(default_factory=Folder)
    leaves: Counter[Frame] = field(default_factory=Counter)
    frames: set[Frame] = field(default_factory=set)
    samples: int = 0
    weight: int = 0

    def add(self, sample: StackSample) -> None:
        self.stacks.add(sample.folded(), sample.period)
        self.frames.update(sample.frames)
        self.samples += 1
        self.weight += sample.period
        if sample.frames:
            self.leaves[sample.frames[0]] += sample.period


@dataclass
class Part:
    """This is the part of a recording during which one cell ran."""

    launch: Launch
    began_ns: int  # on CLOCK_MONOTONIC, as perf's samples are
    runs: list[Observed]
    tallies: dict[int, dict[str, _Tally]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(_Tally))
    )
    lost: int = 0
    by_process: Counter[int] = field(default_factory=Counter)  # samples, as are the next two
    in_python: int = 0  # of processes that had a trampoline
    with_function: int = 0  # that name a Python function

    def add(self, stage: int, sample: StackSample) -> None:
        self.tallies[stage][sample.event].add(sample)
        self.by_process[sample.pid] += 1
        self.with_function += any(frame.name.startswith(PREFIX) for frame in sample.frames)

    @property
    def hides_python(self) -> bool:
        """Whether a fifth of its samples or more are a Python's, and name none of its functions."""
        return self.in_python - self.with_function >= max(self.by_process.total() / 5, 1)


def save_part(part: Part, stem: Path, namer: Namer, search_path: str | None) -> list[Recording]:
    """Without a `search_path` for objdump, the hottest instruction is left out."""
    recordings, redact = [], redactor()
    for stage, by_event in sorted(part.tallies.items()):
        # A hybrid CPU has an event for each kind of core, and their periods do not add up.
        event, tally = max(by_event.items(), key=lambda entry: entry[1].samples)
        path = stem.with_name(f"{stem.name}.{stage}.folded")
        write_lines(path, sorted(map(redact, tally.stacks.lines())))
        hottest = None
        if search_path is not None:
            hottest = hottest_instruction(tally.leaves, tally.weight, search_path)
        recordings.append(
            Recording(
                stage,
                part.launch.stages[stage].name,
                path.name,
                event,
                tally.samples,
                part.lost,
                timed_part_only=all(run.windows for run in part.runs),
                hottest=hottest,
                stages=len(part.launch.stages),
                origins=_origins(tally, namer),
            )
        )
    return recordings


def _origins(tally: _Tally, namer: Namer) -> dict[str, Origin]:
    """Where functions share a name, as overloads do, the most sampled one stands for them."""
    ranked = sorted(tally.frames, key=lambda frame: (tally.leaves[frame], frame.file, frame.symbol))
    frames = {frame.name: frame for frame in ranked if not frame.name.endswith(KERNEL_MARK)}
    origins, redact = {}, redactor()
    for name, frame in sorted(frames.items()):
        found = namer.origin(frame)
        origins[redact(name)] = Origin(redact(found.file), redact(found.symbol), found.language)
    return origins


def wanted_samples(
    reader: ScriptReader, samples: Iterator[StackSample], runs: list[Observed]
) -> Iterator[tuple[int, StackSample]]:
    """Yields each sample with its stage, leaving out those of the lab, the keeper and set-up."""
    stages = {stage.pid: n for run in runs for n, stage in enumerate(run.outcome.exits)}
    windowed = all(run.windows for run in runs)
    windows = sorted(window for run in runs for window in run.windows)
    for sample in samples:
        if windowed:
            at = bisect(windows, sample.time_ns, key=lambda window: window[0])
            if not at or sample.time_ns >= windows[at - 1][1]:
                continue
        elif sample.pid in stages and reader.execs.get(sample.pid, 0) < 1:
            continue
        pid, seen = sample.pid, set()
        while pid not in stages and pid in reader.parents and pid not in seen:
            seen.add(pid)
            pid = reader.parents[pid]
        if pid in stages:
            yield stages[pid], sample
