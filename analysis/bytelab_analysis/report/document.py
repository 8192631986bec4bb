"""A report as blocks of plain text. The HTML and the Markdown writer each do their own escaping."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bytelab_analysis.model import digest
from bytelab_analysis.report.charts.model import Chart


@dataclass(frozen=True)
class Entry:
    """One cell of a table."""

    text: str = ""
    detail: str = ""  # smaller, such as an interval
    tag: str = ""  # a verdict or a status
    share: float | None = None  # from 0 to 1, drawn as a small bar
    code: bool = False
    links: Sequence[tuple[str, str]] = ()  # text, and the anchor that it leads to


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[Entry] | str]  # a string is a heading for the rows after it
    prose: bool = False  # sentences rather than figures: set flush left, and stacked on a phone


@dataclass(frozen=True)
class Text:
    text: str
    tone: str = ""  # "note" is quieter, and "warning" louder


@dataclass(frozen=True)
class Command:
    text: str


@dataclass(frozen=True)
class Finding:
    figure: str
    sentence: str
    anchor: str
    topic: str = ""


@dataclass(frozen=True)
class Findings:
    items: Sequence[Finding]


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


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    blocks: Sequence["Block"]
    label: str = ""  # the short name that commands use


Block = Table | Text | Command | Findings | Figure | Flamegraph | Fold | Section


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
    """Safe as a file name and as an anchor, and different for different parts."""
    text = "--".join(parts)
    safe = re.sub(r"[^a-z0-9-]+", "-", text.lower())[:80].strip("-")
    return safe if safe == text else f"{safe or 'x'}-{digest(*parts)[:8]}"


def experiment_anchor(name: str) -> str:
    return f"experiment-{slug(name)}"


def without_empty_columns(table: Table) -> Table:
    rows = [row for row in table.rows if not isinstance(row, str)]
    blank = Entry()
    used = [i for i in range(len(table.headers)) if any(row[i] != blank for row in rows)]
    return Table(
        [table.headers[i] for i in used],
        [row if isinstance(row, str) else [row[i] for i in used] for row in table.rows],
        table.prose,
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(words: Sequence[str], most: int = 6) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    shown = [*words[: most - 1], f"{len(words) - most + 1:,} more"] if len(words) > most else words
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
