"""A document as Markdown that can be pasted anywhere: its text and tables, but no pictures."""

import re
from collections.abc import Container, Iterable, Iterator
from html import escape

from bytelab_analysis.document.blocks import (
    Block,
    Command,
    Document,
    Entry,
    Fold,
    Headline,
    Headlines,
    Items,
    Links,
    Section,
    Table,
    Text,
)
from bytelab_analysis.wording.words import counted, legal, prefixed

COMMENT_LIMIT = 65_536  # characters in a comment on GitHub
_SYNTAX = re.compile(r"[\\`*\[\]<>|&#~$]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|:(?=//)")
# GitHub links mentions and references in the rendered text, where backslashes are gone, so a
# space without width goes at each of these places. It leaves code alone.
_REFERENCE = re.compile(
    r"(?<=@)(?<![A-Za-z0-9]@)(?=[A-Za-z0-9])|(?<=#)(?=\d)|(?<=[Gg][Hh]-)(?=\d)|(?<=www)(?=\.)"
)
_NO_WIDTH = "&ZeroWidthSpace;"
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")


def markdown(document: Document) -> str:
    """Writes a document. Folded tables are left out, minor ones first, until it fits a comment."""
    whole = _written(document, set())
    if len(whole) <= COMMENT_LIMIT:
        return whole
    folds = [fold for fold in _closed_folds(document.sections) if any(_blocks(fold.blocks, 2, ()))]
    saved = {id(f): len("\n\n".join(_blocks([f], 2, ()))) - len(_absence(f)) for f in folds}
    excess = len(whole) + len(_apology(len(folds))) + 2 - COMMENT_LIMIT
    omitted = set()
    for fold in sorted(folds, key=lambda fold: (not fold.minor, -saved[id(fold)])):
        omitted.add(id(fold))
        excess -= saved[id(fold)]
        if excess <= 0:
            return _written(document, omitted)
    return whole


def markdown_fragment(title: str, blocks: Iterable[Block]) -> str:
    """Writes blocks that will stand inside somebody else's page, such as a comment."""
    return "\n\n".join([f"### {plain(title)}", *_blocks(blocks, 4, ())]) + "\n"


def _closed_folds(blocks: Iterable[Block]) -> Iterator[Fold]:
    for block in blocks:
        if isinstance(block, Fold) and not block.open:
            yield block
        elif isinstance(block, Fold | Section):
            yield from _closed_folds(block.blocks)


def _absence(fold: Fold) -> str:
    return f"{_anchor(fold)}*Left out: {plain(fold.summary)}.*"


def _apology(count: int) -> str:
    return (
        f"To fit a GitHub comment, this leaves out {counted(count, 'folded table')}, "
        "each marked where it would be. The report's index.html has everything."
    )


def _written(document: Document, omitted: set[int]) -> str:
    parts = [f"# {plain(document.title)}", *map(plain, document.subtitles)]
    parts += [f"> **{plain(notice)}**" for notice in document.notices]
    parts += [_apology(len(omitted))] if omitted else []
    return "\n\n".join([*parts, *_blocks(document.sections, 2, omitted)]) + "\n"


def _one_line(text: str) -> str:
    return legal(" ".join(text.split()))


def plain(text: str) -> str:
    return _REFERENCE.sub(_NO_WIDTH, _escaped(text))


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{legal(text)}\n{fence}"


def _escaped(text: str) -> str:
    return _LIST_NUMBER.sub(r"\1\\\2", _SYNTAX.sub(r"\\\g<0>", _one_line(text)))


def _blocks(blocks: Iterable[Block], level: int, omitted: Container[int]) -> Iterator[str]:
    for block in blocks:
        match block:
            case Section():
                if inside := list(_blocks(block.blocks, level + 1, omitted)):
                    title = f"{block.title} ({block.label})" if block.label else block.title
                    yield f"{'#' * level} {_anchor(block)}{plain(title)}"
                    yield from inside
            case Text():
                words = [plain(block.text), *_links(block.links)]
                yield ("> " if block.tone == "warning" else "") + " ".join(words)
            case Items():
                yield "\n".join(f"- {plain(text)}" for text in block.texts)
            case Command():
                yield fenced(block.text)
            case Headlines():
                yield "\n".join(map(_headline, block.items))
            case Fold() if id(block) in omitted:
                yield _absence(block)
            case Fold():
                if inside := list(_blocks(block.blocks, level, omitted)):
                    label = _REFERENCE.sub(_NO_WIDTH, escape(_one_line(block.summary)))
                    summary = f"<summary>{_anchor(block)}{label}</summary>"
                    folded = [f"<details>{summary}", *inside, "</details>"]
                    yield from [f"**{plain(block.summary)}**", *inside] if block.open else folded
            case Table():
                yield "\n".join(_table(block))


def _anchor(block: Fold | Section) -> str:
    return f'<a id="{block.anchor}"></a>' if block.anchor else ""


def _links(links: Links) -> list[str]:
    return [f"[{plain(words)}](#{anchor})" for words, anchor in links]


def _headline(item: Headline) -> str:
    interval = f" ({plain(item.interval)})" if item.interval else ""
    text = prefixed(item.topic, f"{item.sentence} {item.advice}")
    return f"- **{plain(item.figure)}**{interval}. {plain(text)}"


def _table(table: Table) -> Iterator[str]:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    others = len(table.headers) - 1
    yield line(map(plain, table.headers))
    yield line(["---", *["---" if table.prose else "---:"] * others])
    for row in table.rows:
        yield line(
            [f"**{plain(row)}**", *[""] * others] if isinstance(row, str) else map(_entry, row)
        )


def _entry(entry: Entry) -> str:
    text = f"<code>{_escaped(entry.text)}</code>" if entry.code else plain(entry.text)
    parts = [plain(entry.lead), entry.tag and f"**{plain(entry.tag)}**", text]
    parts += [f"({plain(entry.detail)})"] if entry.detail else []
    parts += [entry.remark and f"*{plain(entry.remark)}*", *_links(entry.links)]
    return " ".join(filter(None, parts))
