"""The blocks of plain text that content is made of. Each writer does its own escaping."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from bytelab_analysis.document.charts.model import Chart
from bytelab_analysis.model import digest

Links = Sequence[tuple[str, str]]  # text, and the anchor that it leads to


@dataclass(frozen=True)
class Entry:
    """One cell of a table."""

    text: str = ""
    detail: str = ""  # smaller, such as an interval
    tag: str = ""  # a verdict or a status
    share: float | None = None  # from 0 to 1, drawn as a small bar
    code: Literal["", "name", "command"] = ""  # a command can be copied
    links: Links = ()
    lead: str = ""  # a figure that stands over a ratio
    remark: str = ""  # what a reader would otherwise wonder at


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[Entry] | str]  # a string is a heading for the rows after it
    prose: bool = False  # sentences rather than figures: set flush left
    terse: bool = False  # a terminal drops its intervals sooner than split it


@dataclass(frozen=True)
class Text:
    text: str
    tone: str = ""  # "note" is quieter, and "warning" louder
    links: Links = ()


@dataclass(frozen=True)
class Items:
    texts: Sequence[str]


@dataclass(frozen=True)
class Command:
    text: str


@dataclass(frozen=True)
class Headline:
    figure: str
    sentence: str  # what was compared
    anchor: str
    topic: str = ""
    advice: str = ""  # what to do
    interval: str = ""  # of the figure


@dataclass(frozen=True)
class Headlines:
    items: Sequence[Headline]


@dataclass(frozen=True)
class Figure:
    name: str  # a slug
    chart: Chart

    @property
    def file(self) -> Path:
        return Path("charts", f"{self.name}.svg")


@dataclass(frozen=True)
class Flamegraph:
    title: str
    file: Path  # within the report
    height: int
    caption: str


@dataclass(frozen=True)
class Fold:
    summary: str
    blocks: Sequence["Block"]
    open: bool = False
    minor: bool = False  # among the first to go where there is no room
    anchor: str = ""


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    blocks: Sequence["Block"]
    label: str = ""  # the short name that commands use


Block = Table | Text | Items | Command | Headlines | Figure | Flamegraph | Fold | Section


@dataclass(frozen=True)
class Document:
    title: str
    subtitles: Sequence[str]
    notices: Sequence[str]
    sections: Sequence[Section]


def walk(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        yield block
        if isinstance(block, Fold | Section):
            yield from walk(block.blocks)


def slug(*parts: str) -> str:
    """A name that is safe for a file and for an anchor, and differs for different parts."""
    text = "--".join(parts)
    safe = re.sub(r"[^a-z0-9-]+", "-", text.lower())[:80].strip("-")
    return safe if safe == text else f"{safe or 'x'}-{digest(*parts)[:8]}"


def experiment_anchor(name: str) -> str:
    return f"experiment-{slug(name)}"


def profile_anchor(experiment: str, *cell: str) -> str:
    return f"profile-{slug(experiment, *cell)}"


def without_empty_columns(table: Table) -> Table:
    rows = [row for row in table.rows if not isinstance(row, str)]
    blank = Entry()
    used = [i for i in range(len(table.headers)) if any(row[i] != blank for row in rows)]
    return replace(
        table,
        headers=[table.headers[i] for i in used],
        rows=[row if isinstance(row, str) else [row[i] for i in used] for row in table.rows],
    )
