"""Writes blocks to a terminal or a log. A log is never wrapped, so that grep finds its lines."""

import textwrap
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable

from bytelab_analysis.document.blocks import Block, Command, Entry, Items, Section, Table, Text
from bytelab_analysis.document.shortening import Room
from bytelab_analysis.files.text import printable
from bytelab_analysis.wording.words import and_more

_WIDEST_PROSE = 100
_MOST_REMARKS = 8  # under one table
_LEAST_FOR_NAMES = 16  # columns that a table's names keep, however wide its figures are


def write_blocks(blocks: Iterable[Block], out: Console) -> None:
    """A blank line sets each section and table apart from what stands before it."""
    for place, block in enumerate(Room().fit(blocks)):
        if place and isinstance(block, Section | Table):
            out.line()
        match block:
            case Section():
                if block.title:
                    _say(block.title, out)
                write_blocks(block.blocks, out)
            case Text():
                _say(block.text, out)
            case Items():
                for text in block.texts:
                    _say(text, out, hanging=len(text) - len(text.lstrip(" ")) + 2)
            case Command():
                for line in block.text.split("\n"):
                    print(f"  {printable(line)}", file=out.file)
            case Table(prose=True):
                _write_prose(block, out)
            case Table():
                _write_figures(block, out)


def write_table(
    headers: Sequence[str], rows: Iterable[Sequence[str]], numeric: Container[int], out: Console
) -> None:
    """`numeric` lists the columns that are set flush right and never wrapped."""
    columns = enumerate(zip(headers, *rows, strict=True))
    _draw([_padded(texts, True) if n in numeric else texts for n, texts in columns], numeric, out)


def _draw(columns: Sequence[Sequence[str]], rigid: Container[int], out: Console) -> None:
    """Each column begins with its header. Those that are not `rigid` wrap to fit the screen."""
    table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    headers, *rows = zip(*columns, strict=True)
    for index, header in enumerate(headers):
        table.add_column(printable(header), no_wrap=index in rigid, overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    with out.capture() as capture:
        out.print(table)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()), file=out.file)


def _say(text: str, out: Console, label: str = "", hanging: int = 0) -> None:
    """A wrapped text's later lines are indented by `hanging`, or as far as its `label` reaches."""
    line = printable(label + text)
    if out.is_terminal:
        line = textwrap.fill(
            line,
            min(out.width, _WIDEST_PROSE),
            subsequent_indent=" " * (hanging or len(label)),
            break_long_words=False,
            break_on_hyphens=False,
        )
    print(line, file=out.file)


def _name(entry: Entry) -> str:
    return f"{entry.text} ({entry.detail})" if entry.detail else entry.text


def _write_prose(table: Table, out: Console) -> None:
    """Entries of several parts do not fit side by side, so their rows become short paragraphs."""
    plain = [[entry.text for entry in row] for row in table.rows if not isinstance(row, str)]
    if table.rows == [[*map(Entry, texts)] for texts in plain]:
        write_table(table.headers, plain, (), out)
        return
    width = max(map(len, table.headers[1:]), default=0)
    for row in table.rows:
        if isinstance(row, str):
            _say(f"{row}:", out)
            continue
        _say("; ".join(filter(None, [_name(row[0]), row[0].remark])), out)
        for header, entry in zip(table.headers[1:], row[1:], strict=True):
            phrase = ", ".join(filter(None, [entry.lead, entry.tag, entry.text, entry.detail]))
            for label, text in ((header, phrase), ("", entry.remark)):
                if text:
                    _say(text, out, f"  {label:{width}}  ")


def _write_figures(table: Table, out: Console) -> None:
    """A table that is too wide is written in parts, each of which repeats the rows' names."""
    rows = [[Entry(row)] if isinstance(row, str) else row for row in table.rows]
    indent = "  " if any(isinstance(row, str) for row in table.rows) else ""
    names = [indent + _name(row[0]) if row[1:] else row[0].text for row in rows]
    entries = [
        (header, [row[index] if row[1:] else Entry() for row in rows])
        for index, header in enumerate(table.headers)
        if index
    ]
    columns = [_aligned(header, own) for header, own in entries]
    room = out.width - min(max(map(cell_len, [table.headers[0], *names])), _LEAST_FOR_NAMES)
    if table.terse and [*_parts(columns, room)][1:]:
        columns = [_aligned(h, [replace(e, detail="") for e in own]) for h, own in entries]
    for place, part in enumerate(_parts(columns, room)):
        if place:
            out.line()
        _draw([[table.headers[0], *names], *part], range(1, len(table.headers)), out)
    _write_remarks(table.headers, [row for row in rows if row[1:]], out)


def _aligned(header: str, entries: Sequence[Entry]) -> list[str]:
    """A column's header and lines, with its figures, intervals and verdicts each in line."""
    fields = [
        _padded([entry.lead for entry in entries], flush_right=True),
        _padded([entry.text for entry in entries], flush_right=True),
        _padded([entry.detail and f"({entry.detail})" for entry in entries]),
        _padded([entry.tag for entry in entries]),
    ]
    lines = [" ".join(filter(None, parts)) for parts in zip(*fields, strict=True)]
    return _padded([header, *lines], flush_right=not any(e.detail or e.tag for e in entries))


def _padded(texts: Sequence[str], flush_right: bool = False) -> list[str]:
    width = max(map(cell_len, texts))
    gaps = (" " * (width - cell_len(text)) for text in texts)
    return [g + t if flush_right else t + g for g, t in zip(gaps, texts, strict=True)]


def _parts(columns: Sequence[list[str]], room: int) -> Iterator[list[list[str]]]:
    part: list[list[str]] = []
    for column in columns:
        if part and sum(cell_len(each[0]) + 2 for each in [*part, column]) > room:
            yield part
            part = []
        part.append(column)
    yield part


def _write_remarks(headers: Sequence[str], rows: Sequence[Sequence[Entry]], out: Console) -> None:
    """Each remark takes one line, however many rows have it."""
    judged = [n for n in range(len(headers)) if any(row[n].tag for row in rows)]
    named: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        for header, entry in zip(headers, row, strict=True):
            if entry.remark:
                named[f"{header}: {entry.remark}" if judged[1:] else entry.remark] += [row[0].text]
    lines = [f"{and_more(names)}: {remark}" for remark, names in named.items()]
    write_blocks(Room(items=_MOST_REMARKS).fit([Items(lines)]), out)
