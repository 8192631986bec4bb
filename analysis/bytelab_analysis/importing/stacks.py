"""Folds imported stacks, keeping the samples of different events apart."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from bytelab_analysis.perf.folded import Folder, clean_frame, parse_folded_line
from bytelab_analysis.perf.script import ScriptReader

MAX_EVENTS = 32


@dataclass
class Folded:
    """One folder serves every event, as the first frame, so that its limits hold for the file."""

    folder: Folder = field(default_factory=Folder)
    samples: dict[str, int | None] = field(default_factory=dict)  # by event
    lost: int | None = None
    ignored: int = 0
    scale: int = 1  # by which fractional weights were made whole

    def lines(self, event: str) -> Iterator[str]:
        prefix = f"{event};"
        return (line[len(prefix) :] for line in self.folder.lines() if line.startswith(prefix))


def fold_script(lines: Iterable[str], tells_of_losses: bool) -> Folded:
    """Raises ValueError. Text shows lost samples only if it was made with --show-lost-events."""
    reader, folder = ScriptReader(), Folder()
    samples: Counter[str] = Counter()
    for sample in reader.samples(lines):
        event = sample.event and clean_frame(sample.event[:100])
        folder.add([event, *sample.folded()], sample.period)
        samples[event] += 1
        if len(samples) > MAX_EVENTS:
            raise ValueError(f"it has more than the limit of {MAX_EVENTS} kinds of event")
    if not samples:
        raise ValueError("it holds no samples")
    lost = reader.lost if reader.lost or tells_of_losses else None
    return Folded(folder, dict(samples), lost, reader.ignored)


def fold_folded(lines: Iterable[str]) -> Folded:
    """Raises ValueError."""
    folder = Folder()
    for number, line in enumerate(lines, 1):
        try:
            if parsed := parse_folded_line(line):
                folder.add(["", *map(clean_frame, parsed[0])], parsed[1])
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
    if not any(folder.lines()):
        raise ValueError("no stack has a weight above 0")
    return Folded(folder, {"": None}, scale=folder.scale())
