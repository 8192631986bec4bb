"""Writes blocks as plain text that survives a mailing list, a commit message and `git am`."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from bytelab_analysis.document.blocks import Block, Command, Entry, Items, Section, Table, Text
from bytelab_analysis.document.shell_lines import shell_lines
from bytelab_analysis.document.shortening import Room
from bytelab_analysis.files.text import printable

WIDTH = 72
_LEAST_FOR_NAMES = 20  # columns that a table's names keep, however wide its figures are
_LOOKALIKES = str.maketrans(
    {"\N{MICRO SIGN}": "u", "\N{MIDDLE DOT}": "-", "\N{EN DASH}": "-", "\N{EM DASH}": "-"}
    | {"\N{LEFT DOUBLE QUOTATION MARK}": '"', "\N{RIGHT DOUBLE QUOTATION MARK}": '"'}
    | {"\N{LEFT SINGLE QUOTATION MARK}": "'", "\N{RIGHT SINGLE QUOTATION MARK}": "'"}
)
# The start of a message, a patch, a signature, a quotation, a header, or a comment that git drops.
_MEANS_SOMETHING = re.compile(r"From\b|--|diff |Index: |[>#]|Subject:|Date:|\[PATCH", re.IGNORECASE)


def mail_text(blocks: Iterable[Block]) -> str:
    paragraphs = ("\n".join(_lines(block, "")) for block in Room().fit(blocks))
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _lines(block: Block, indent: str) -> Iterator[str]:
    match block:
        case Section() if block.blocks:
            yield from _wrapped(block.title, "", "")
            for each in block.blocks:
                yield from _lines(each, "  ")
        case Section():
            yield from _wrapped(block.title, "", "")
        case Text():
            yield from _wrapped(block.text, indent, indent)
        case Items():
            for text in block.texts:
                yield from _wrapped(text, indent, f"{indent}  ")
        case Command():
            yield from shell_lines(block.text, WIDTH)
        case Table():
            yield from _table(block)


def _ascii(text: str) -> str:
    """Accents are dropped, and a letter of another script is written as its escape."""
    letters = unicodedata.normalize("NFKD", printable(text).translate(_LOOKALIKES))
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return " ".join(plain.encode("ascii", "backslashreplace").decode().split())


def _wrapped(text: str, first: str, later: str) -> list[str]:
    lines = textwrap.wrap(
        _ascii(text), WIDTH, initial_indent=first, subsequent_indent=later, break_on_hyphens=False
    )
    if any(_MEANS_SOMETHING.match(line) for line in lines):
        return _wrapped(text, first or " ", later or " ")
    return [line.rstrip() for line in lines]


def _table(table: Table) -> Iterator[str]:
    """A grid. The first column is flush left, and a heading row has the whole width."""
    rows = [row if isinstance(row, str) else [*map(_entry, row)] for row in table.rows]
    headers = [*map(_ascii, table.headers)]
    indent = "  " if any(isinstance(row, str) for row in rows) else ""
    columns = zip(headers, *(row for row in rows if not isinstance(row, str)), strict=True)
    widths = [max(1, *map(len, column)) for column in columns]
    widths[0] = max([widths[0] + len(indent), *(len(r) for r in rows if isinstance(r, str))])
    while sum(widths) + 3 * len(widths) + 1 > WIDTH:
        widest = 0 if widths[0] > _LEAST_FOR_NAMES else widths.index(max(widths[1:]), 1)
        widths[widest] -= 1

    def rule(stroke: str) -> str:
        return f"+{'+'.join(stroke * (width + 2) for width in widths)}+"

    yield rule("-")
    yield from _row(headers, widths, "")
    yield rule("=")
    for place, row in enumerate(rows):
        if not isinstance(row, str):
            yield from _row(row, widths, indent)
            continue
        if place:
            yield rule("-")
        yield from _row([_ascii(row), *[""] * (len(widths) - 1)], widths, "")
    yield rule("-")


def _entry(entry: Entry) -> str:
    return _ascii(" ".join([entry.lead, entry.tag, entry.text, entry.detail]))


def _row(texts: Sequence[str], widths: Sequence[int], indent: str) -> Iterator[str]:
    figures = (textwrap.wrap(text, w) for text, w in zip(texts[1:], widths[1:], strict=True))
    for name, *others in zip_longest(_name(texts[0], widths[0], indent), *figures, fillvalue=""):
        padded = (text.rjust(width) for text, width in zip(others, widths[1:], strict=True))
        yield f"| {' | '.join([name.ljust(widths[0]), *padded])} |"


def _name(text: str, width: int, indent: str) -> list[str]:
    """A cell's name has commas and no spaces, so a line may also end after a comma."""
    wrapper = _AfterCommas(width, initial_indent=indent, subsequent_indent=f"{indent}  ")
    return wrapper.wrap(text)


class _AfterCommas(textwrap.TextWrapper):
    wordsep_re = re.compile(r"( +|[^ ,]*,)")
