"""The doubts of a table's comparisons, as lines to stand under it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from bytelab_analysis.results.doubts import BLIND, few
from bytelab_analysis.summary import Comparison
from bytelab_analysis.wording.environments import unaffected_lines

_MOST_CELLS = 3


def doubt_lines(comparisons: Iterable[Comparison]) -> Iterator[str]:
    """Each doubt once. `blind` has figures of its own for each cell, but one remedy for all."""
    comparisons = list(comparisons)
    yield from unaffected_lines(side for c in comparisons for side in c.unaffected)
    affected = (c for c in comparisons if not c.unaffected)
    doubts = [(c.candidate.short_name, doubt) for c in affected for doubt in c.doubts]
    yield from dict.fromkeys(str(doubt) for _, doubt in doubts if doubt.name != BLIND)
    by_remedy: dict[str, dict[str, str]] = defaultdict(dict)
    for cell, doubt in doubts:
        if doubt.name == BLIND:
            by_remedy[doubt.remedy][cell] = doubt.sentence
    for remedy, sentences in by_remedy.items():
        cells = [*sentences]
        lines = [f"{BLIND}: {cell}: {sentences[cell]}" for cell in cells[:_MOST_CELLS]]
        if rest := cells[_MOST_CELLS:]:
            lines.append(f"{BLIND}: so {'are' if rest[1:] else 'is'} {few(rest)}")
        yield from [*lines[:-1], f"{lines[-1]}; {remedy}"]
