"""The lab's own words: each is defined where a report first uses it, and again in one list."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from bytelab_analysis.document.blocks import (
    Block,
    Command,
    Entry,
    Figure,
    Fold,
    Headlines,
    Items,
    Section,
    Table,
    Text,
    walk,
)

TERMS = {
    "cell": "one command with one set of parameters, and so one row of a table",
    "round": "one measurement of each cell in a fresh process, close together and in random order",
    "baseline": "the cell that the others in its experiment are compared with",
    "control": "a second copy of a baseline, set against the first to show noise (an A/A test)",
    "margin": "the smallest difference that counts as one",
    "inconclusive": "the interval is too wide for a verdict, which does not mean “no difference”",
    "rung": "a cell of a ladder, which keeps the changes of the cell before it and adds one",
    "ceiling": "the speed of a simpler cell, which this one cannot be expected to beat",
    "delivered": "the reader copies the bytes into its own memory, as a real consumer must",
    "discarded": "the reader splices the bytes to /dev/null unread, so nothing copies them",
    "distance": "how far into a 4 KiB page the destination lies after the source",
    "cliff": "a range of sizes or distances at which a copy is suddenly slow",
    "finalist": "one of the best settings of a search, measured again on fresh samples",
    "bulk": "bytes that a string instruction (rep movs, rep stos) copied or filled",
    "blind": "something changed whose cost counts cannot see, such as locks, so it must be timed",
    "exercised": "a cell ran code that the patch changed",
    "patched": "the function's compiled code differs between the two kernels",
    "misaligned": "bulk bytes whose destination began at no multiple of 8",
    "stage": "one program of a pipeline",
}


def glossary_section(sections: Sequence[Section]) -> Section:
    used = _used(_words(sections), TERMS)
    rows = [[Entry(term), Entry(TERMS[term])] for term in sorted(used)]
    return Section("glossary", "Glossary", [Table(["", ""], rows, prose=True)] if rows else [])


def with_definitions(section: Section, undefined: dict[str, str]) -> Section:
    """Takes the terms that it defines out of `undefined`."""
    blocks: list[Block] = []
    for is_prose, group in groupby(
        section.blocks, lambda b: isinstance(b, Text | Headlines | Command)
    ):
        if is_prose:  # a definition follows its paragraphs, but comes before a table or a chart
            blocks += [*(prose := [*group]), *_definitions(prose, undefined)]
            continue
        for block in group:
            if isinstance(block, Section):
                blocks.append(with_definitions(block, undefined))
            else:
                blocks += [*_definitions([block], undefined), block]
    return replace(section, blocks=blocks)


def _definitions(blocks: Sequence[Block], undefined: dict[str, str]) -> list[Text]:
    terms = _used(_words(blocks), undefined)
    text = " ".join(f"{term.capitalize()}: {undefined.pop(term)}." for term in terms)
    return [Text(text, "note")] if terms else []


def _used(texts: Iterator[str], terms: dict[str, str]) -> list[str]:
    """Also those that their definitions use."""
    words = set(re.findall(r"[a-z]+", " ".join(texts).lower())) if terms else set()
    used = [term for term in terms if words & {term, f"{term}s"}]
    rest = {term: meaning for term, meaning in terms.items() if term not in used}
    return [*used, *_used((terms[term] for term in used), rest)] if used else []


def _words(blocks: Sequence[Block]) -> Iterator[str]:
    for block in walk(blocks):
        match block:
            case Text():
                yield block.text
            case Items():
                yield from block.texts
            case Fold():
                yield block.summary
            case Figure():
                yield block.chart.caption
            case Headlines():
                yield from (f"{h.figure} {h.topic} {h.sentence} {h.advice}" for h in block.items)
            case Table():
                yield from block.headers
                for row in block.rows:
                    yield from [row] if isinstance(row, str) else map(_shown, row)


def _shown(entry: Entry) -> str:
    """A function's detail is a mark of the lab's. Other details are figures, or a user's words."""
    return f"{entry.text} {entry.tag} {entry.detail if entry.code == 'name' else ''}"
