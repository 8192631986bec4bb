"""A kernel patch: which cells executed which of its functions, and what nothing reached."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from bytelab_analysis.document.blocks import Block, Entry, Fold, Items, Section, Table, Text
from bytelab_analysis.profiles import Profiles
from bytelab_analysis.report.patch import patches
from bytelab_analysis.report.shares import functions_behind
from bytelab_analysis.report.subjects import Subject
from bytelab_analysis.revisions.gate import cell_label
from bytelab_analysis.revisions.patch import Execution, Patch
from bytelab_analysis.summary import Comparison, Summary
from bytelab_analysis.wording.words import counted, listed, prefixed, sentence

_TITLE = "What ran of the patch"
_BRIEF_FUNCTIONS, _BRIEF_CELLS, _BRIEF_NAMES = 6, 2, 8
_PAGE_FUNCTIONS, _PAGE_CELLS, _PAGE_NAMES = 20, 4, 300
_MOST_EXECUTIONS = 1000  # rows of the page's folded table; the JSON export has them all
_MOST_PROFILED, _FUNCTIONS_BEHIND = 8, 4


def patch_section(subjects: Sequence[Subject]) -> Section:
    blocks: list[Block] = []
    for subject in subjects:
        found = patches(subject.summary)
        own: list[Block] = []
        for target, patch in found.items():
            own += _in_full(patch, _sides(subject.summary, target))
        own += [Items(lines)] if found and (lines := _profiled_lines(subject.summary)) else []
        blocks += [Fold(subject.label, own, True)] if own and subject.label else own
    return Section("patch", _TITLE, blocks)


def brief_patches(summary: Summary) -> Iterator[Section]:
    for target, patch in patches(summary).items():
        tally, *lines = patch_lines(patch)
        indented = Items([f"  {line}" for line in lines])
        yield Section("", prefixed(_sides(summary, target), tally), [indented])


def patch_lines(patch: Patch, functions: int = _BRIEF_FUNCTIONS) -> list[str]:
    """A sentence on the whole, then a line for each of a few functions, then what was missed."""
    ran = _by_function(patch)
    lines = [f"{name}: {_where(cells, _BRIEF_CELLS)}" for name, cells in ran.items()]
    if len(lines) > functions:
        lines[functions - 1 :] = [f"also run: {listed([*ran][functions - 1 :], _BRIEF_NAMES)}"]
    return [_tally(patch), *lines, *_missed(patch, _BRIEF_NAMES)]


def brief_profiles(summary: Summary) -> Iterator[Section]:
    """The functions behind the timed cells that moved."""
    if lines := _profiled_lines(summary):
        indented = Items([f"  {line}" for line in lines[:_MOST_PROFILED]])
        yield Section("", "Behind the cells that moved:", [indented])


def shares_in_words(profiles: Profiles, comparison: Comparison) -> str:
    moved = functions_behind(profiles, comparison)[:_FUNCTIONS_BEHIND]
    return "; ".join(f"{f.name} from {f.before:.1%} to {f.after:.1%} of {f.program}" for f in moved)


def by_experiment(cells: Iterable[tuple[str, str]], others: Iterable[tuple[str, str]]) -> list[str]:
    """Names cells in short: an experiment stands for its cells if none is among `others`."""
    named: dict[str, list[str]] = defaultdict(list)
    for experiment, cell in cells:
        named[experiment].append(cell)
    mixed = {experiment for experiment, _ in others}
    return [f"{e} ({listed(names, 3)})" if e in mixed else e for e, names in named.items()]


def _profiled_lines(summary: Summary) -> list[str]:
    moved = [c for c in summary.comparisons if c.verdict in ("slower", "faster")]
    moved = [c for c in moved if not c.across_environments]
    if summary.run.plan.counted or not moved:
        return []
    profiles = Profiles(summary.run)
    return [
        prefixed(
            _sides(summary, c.candidate.target),
            f"{cell_label(c.candidate.experiment, c.candidate.name)}: {words}",
        )
        for c in sorted(moved, key=lambda c: c.ratio.median)
        if (words := shares_in_words(profiles, c))
    ]


def _sides(summary: Summary, target: str) -> str:
    """With two targets it is plain which is meant."""
    several = summary.run.plan.targets[2:]
    return f"{target} against {summary.base_targets[target]}" if several else ""


def _by_function(patch: Patch) -> dict[str, list[Execution]]:
    found = defaultdict(list)
    for execution in patch.executed:
        found[execution.function].append(execution)
    return found


def _tally(patch: Patch) -> str:
    if not patch.changed:
        return sentence(patch.why_unmeasured)
    changes = f"The patch changes {counted(len(patch.changed), 'function')}"
    if not patch.executed:
        return f"{changes}, and no cell ran any changed code."
    cells = counted(len({(each.experiment, each.cell) for each in patch.executed}), "cell")
    reached = len(patch.changed) - len(patch.unreached)
    which = f"{reached:,}" if patch.unreached else "all" if reached > 1 else "it"
    return f"{changes}. {cells} ran changed code in {which}, this many times a round:"


def _where(executions: Sequence[Execution], most: int) -> str:
    shown = [f"{e.times:,} in {cell_label(e.experiment, e.cell)}" for e in executions[:most]]
    rest = len(executions) - most
    return "; ".join(shown + ([f"and in {counted(rest, 'more cell')}"] if rest > 0 else []))


def _missed(patch: Patch, most: int) -> Iterator[str]:
    entered = set(patch.entered)
    if never := [name for name in patch.unreached if name not in entered]:
        yield f"Nothing reached {listed(never, most)}."
    if entered:
        yield (
            f"Cells entered {listed(patch.entered, most)}, but the changed code did not run. If it "
            "is for other CPUs, try a kernel variant such as no-rep-movsb."
        )


def _in_full(patch: Patch, sides: str) -> Iterator[Block]:
    yield Text(prefixed(sides, _tally(patch)), "" if patch.executed else "warning")
    ran = list(_by_function(patch).items())
    rows = [
        [Entry(f, code="name"), Entry(_where(e, _PAGE_CELLS))] for f, e in ran[:_PAGE_FUNCTIONS]
    ]
    if rows:
        yield Table(["function", "times a round"], rows, prose=True)
    if ran[_PAGE_FUNCTIONS:] or any(executions[_PAGE_CELLS:] for _, executions in ran):
        shown = patch.executed[:_MOST_EXECUTIONS]
        every = [
            [
                Entry(each.function, code="name"),
                Entry(cell_label(each.experiment, each.cell)),
                Entry(f"{each.times:,}"),
            ]
            for each in shown
        ]
        title = "Every function and cell"
        if shown != patch.executed:
            title = f"The first {len(shown):,} of {len(patch.executed):,}; the JSON export has all"
        yield Fold(title, [Table(["function", "cell", "times a round"], every)], minor=True)
    yield from map(Text, _missed(patch, _PAGE_NAMES))
