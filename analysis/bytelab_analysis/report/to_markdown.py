"""A document as Markdown that can be pasted anywhere: its text and tables, but no pictures."""

import re
from collections.abc import Container, Iterable, Iterator
from html import escape

from bytelab_analysis.report.charts.model import legal
from bytelab_analysis.report.document import (
    Block,
    Command,
    Document,
    Entry,
    Finding,
    Findings,
    Fold,
    Section,
    Table,
    Text,
    counted,
    walk,
)

COMMENT_LIMIT = 65_536  # characters in a comment on GitHub
_SYNTAX = re.compile(r"[\\`*\[\]<>|&#~$]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|:(?=//)")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")


def markdown(document: Document) -> str:
    """Leaves out folded tables, minor and then long ones first, if that makes it fit a comment."""
    whole = _written(document, set())
    if len(whole) <= COMMENT_LIMIT:
        return whole
    folds = [
        block
        for block in walk(document.sections)
        if isinstance(block, Fold) and not block.open and _holds_only_tables(block)
    ]
    saved = {id(f): len("\n\n".join(_blocks([f], 2, ()))) - len(_absence(f)) for f in folds}
    excess = len(whole) + len(_apology(len(folds))) + 2 - COMMENT_LIMIT
    omitted = set()
    for fold in sorted(folds, key=lambda fold: (not fold.minor, -saved[id(fold)])):
        omitted.add(id(fold))
        excess -= saved[id(fold)]
        if excess <= 0:
            return _written(document, omitted)
    return whole


def _holds_only_tables(fold: Fold) -> bool:
    return {type(block) for block in fold.blocks} - {Text} == {Table}


def _absence(fold: Fold) -> str:
    return f"*Left out: {_plain(fold.summary)}.*"


def _apology(count: int) -> str:
    return (
        f"To fit a GitHub comment, this leaves out {counted(count, 'folded table')}, "
        "each marked where it would be. The report's index.html has everything."
    )


def _written(document: Document, omitted: set[int]) -> str:
    parts = [f"# {_plain(document.title)}", *map(_plain, document.subtitles)]
    parts += [f"> **{_plain(notice)}**" for notice in document.notices]
    parts += [_apology(len(omitted))] if omitted else []
    return "\n\n".join([*parts, *_blocks(document.sections, 2, omitted)]) + "\n"


def _one_line(text: str) -> str:
    return legal(" ".join(text.split()))


def _plain(text: str) -> str:
    return _LIST_NUMBER.sub(r"\1\\\2", _SYNTAX.sub(r"\\\g<0>", _one_line(text)))


def _blocks(blocks: Iterable[Block], level: int, omitted: Container[int]) -> Iterator[str]:
    for block in blocks:
        match block:
            case Section():
                if inside := list(_blocks(block.blocks, level + 1, omitted)):
                    title = f"{block.title} ({block.label})" if block.label else block.title
                    yield f'{"#" * level} <a id="{block.anchor}"></a>{_plain(title)}'
                    yield from inside
            case Text():
                yield ("> " if block.tone == "warning" else "") + _plain(block.text)
            case Command():
                fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block.text))])
                yield f"{fence}\n{legal(block.text)}\n{fence}"
            case Findings():
                yield "\n".join(map(_finding, block.items))
            case Fold() if id(block) in omitted:
                yield _absence(block)
            case Fold():
                if inside := list(_blocks(block.blocks, level, omitted)):
                    summary = f"<summary>{escape(_one_line(block.summary))}</summary>"
                    folded = [f"<details>{summary}", *inside, "</details>"]
                    yield from inside if block.open else folded
            case Table():
                yield "\n".join(_table(block))


def _finding(finding: Finding) -> str:
    topic = f" ({_plain(finding.topic)})" if finding.topic else ""
    return f"- **{_plain(finding.figure)}**{topic}: {_plain(finding.sentence)}"


def _table(table: Table) -> Iterator[str]:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    others = len(table.headers) - 1
    yield line(map(_plain, table.headers))
    yield line(["---", *["---" if table.prose else "---:"] * others])
    for row in table.rows:
        yield line(
            [f"**{_plain(row)}**", *[""] * others] if isinstance(row, str) else map(_entry, row)
        )


def _entry(entry: Entry) -> str:
    text = f"<code>{_plain(entry.text)}</code>" if entry.code else _plain(entry.text)
    parts = [entry.tag and f"**{_plain(entry.tag)}**", text]
    parts += [f"({_plain(entry.detail)})"] if entry.detail else []
    parts += [f"[{_plain(words)}](#{anchor})" for words, anchor in entry.links]
    return " ".join(filter(None, parts))
