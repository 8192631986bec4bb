"""Cuts blocks down for a medium that has little room, and no links or pictures."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from bytelab_analysis.document.blocks import (
    Block,
    Command,
    Entry,
    Fold,
    Items,
    Section,
    Table,
    Text,
)

Row = Sequence[Entry] | str


@dataclass(frozen=True)
class Room:
    """How much a medium holds. None is no limit."""

    rows: int | None = None  # under each heading of a table
    items: int | None = None  # of a list
    characters: int | None = None  # of one text
    lines: int | None = None  # of a command

    def fit(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """An open fold becomes its content, and a closed one is left out."""
        for block in blocks:
            match block:
                case Section():
                    yield Section("", self._text(block.title), [*self.fit(block.blocks)])
                case Fold(open=True):
                    yield from self.fit(block.blocks)
                case Text() if block.text:
                    yield Text(self._text(block.text), block.tone)
                case Items() if block.texts:
                    yield Items([*self._items(block.texts)])
                case Command():
                    yield Command("\n".join(block.text.split("\n")[: self.lines]))
                case Table() if block.rows:
                    yield replace(block, rows=[*self._rows(block)])

    def _items(self, texts: Sequence[str]) -> Iterator[str]:
        shown = _kept(len(texts), self.items)
        yield from map(self._text, texts[:shown])
        if rest := len(texts) - shown:
            yield _more(rest)

    def _rows(self, table: Table) -> Iterator[Row]:
        for _, group in groupby(table.rows, lambda row: isinstance(row, str)):
            rows = list(group)
            shown = _kept(len(rows), self.rows)
            for row in rows[:shown]:
                yield row if isinstance(row, str) else [*map(self._entry, row)]
            if rest := len(rows) - shown:
                yield [Entry(_more(rest)), *[Entry()] * (len(table.headers) - 1)]

    def _entry(self, entry: Entry) -> Entry:
        return replace(
            entry, text=self._text(entry.text), remark=self._text(entry.remark), links=()
        )

    def _text(self, text: str) -> str:
        return text if text == text[: self.characters] else f"{text[: self.characters]}…"


def _kept(count: int, most: int | None) -> int:
    """The line that counts the rest takes one of the places."""
    return count if most is None or count <= most else most - 1


def _more(count: int) -> str:
    return f"and {count:,} more in the report"
