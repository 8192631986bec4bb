"""Where the time goes: shares, hot spots, flamegraphs and counters, by experiment."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from bytelab_analysis.document.blocks import (
    Block,
    Entry,
    Fold,
    Section,
    Table,
    Text,
    profile_anchor,
    without_empty_columns,
)
from bytelab_analysis.modes import COUNTED
from bytelab_analysis.profiles import CATEGORIES, Count, Counters, Profile
from bytelab_analysis.report.entries import percent
from bytelab_analysis.report.sections.flamegraphs import Flamegraphs, profile_label
from bytelab_analysis.report.subjects import Column, Subject, all_columns
from bytelab_analysis.units import GIB, format_number, format_time
from bytelab_analysis.wording.words import counted, listed, prefixed

_SAMPLED = "Shares of each stage's CPU time, from a pass of their own that is never timed."
_COUNTED = "Shares of the kernel's instructions, each of which was counted."


def profiles_section(subjects: Sequence[Subject], out: Path | None) -> Section:
    """Flamegraphs are drawn only when there is a folder for them."""
    parts: dict[str, list[Block]] = defaultdict(list)
    cells: dict[str, dict[str, list[Block]]] = defaultdict(lambda: defaultdict(list))
    flamegraphs = Flamegraphs(out)
    for column in all_columns(subjects):
        found = column.subject.profiles
        recorded = {cell.experiment for cell in found.cells if cell.target == column.target}
        for name in (e.name for e in column.subject.experiments if e.name in recorded):
            unaffected = {
                r.planned.name for r in column.results(name) if r.planned and r.unaffected
            }
            profiles = [
                p for p in found.select(name, target=column.target) if p.cell not in unaffected
            ]
            blocks = list(_shares(profiles)) if profiles else []
            if blocks := [*blocks, *_counters(column, name, shown=not profiles)]:
                parts[name] += [Fold(column.label, blocks, True)] if column.label else blocks
            for profile in (profile for profile in profiles if profile.stacks.total):
                top = [f"{f} {percent(share)}" for f, share in profile.stacks.top_functions(3)]
                text = f"Hottest in {profile_label(profile)}: {listed(top)}."
                cells[name][profile.cell] += [Text(prefixed(column.label, text))]
                cells[name][profile.cell] += flamegraphs.of(column, profile)
    for place, (name, cell) in enumerate((e, c) for e in cells for c in cells[e]):
        summary, anchor = f"Flamegraphs of {cell}", profile_anchor(name, cell)
        parts[name].append(Fold(summary, cells[name][cell], not place, True, anchor))

    counts = [subject.modes == {COUNTED} for subject in subjects]
    texts = [_COUNTED if is_counted else _SAMPLED for is_counted in counts] if parts else []
    intro: list[Block] = [*map(Text, dict.fromkeys(texts))]
    if flamegraphs.why_none:
        intro.append(Text(f"No flamegraphs: {flamegraphs.why_none}", "warning"))
    for subject in subjects:
        for reason, lacking in subject.profiles.missing().items():
            text = f"No profile of {counted(len(lacking), 'cell')}: {reason}"
            intro.append(Text(prefixed(subject.label, text), "note"))
    sections = [Section(profile_anchor(name), name, blocks) for name, blocks in parts.items()]
    title = "Where the instructions go" if all(counts) else "Where the time goes"
    return Section("profiles", title, [*intro, *sections])


def _shares(profiles: Sequence[Profile]) -> Iterator[Block]:
    def share(value: float) -> Entry:
        return Entry(f"{value:.0%}", share=value) if value >= 0.005 else Entry()

    rows = [
        [Entry(profile_label(profile)), *map(share, profile.stacks.categories.values())]
        for profile in profiles
    ]
    yield without_empty_columns(Table(["stage", *CATEGORIES], rows))
    doubted = [profile for profile in profiles if profile.warnings]
    summary = "Hottest instructions and sample counts"
    summary += f", with caveats on {len(doubted)} of {len(profiles)}" if doubted else ""
    headers = ["stage", "hottest instruction", "samples"]
    table = without_empty_columns(Table(headers, [*map(_hot_spots, profiles)], prose=True))
    blind = "A timer took the samples, and cannot see code that runs with interrupts off."
    notes = [Text(blind, "note")] if any(profile.by_timer for profile in profiles) else []
    yield Fold(summary, [table, *notes])


def _hot_spots(profile: Profile) -> list[Entry]:
    stacks, instruction = profile.stacks, Entry()
    if hot := profile.hottest:
        place = f"{hot.function}+{hot.offset:#x}"
        detail = f"{percent(hot.share)} of the stage; {place if hot.text else hot.why_no_text}"
        instruction = Entry(hot.text or place, detail.removesuffix("; "), code="name")
    count = "" if profile.samples is None else f"{profile.samples:,}"
    quality = [f"{percent(stacks.unknown_share)} unknown"]
    quality += [] if profile.lost is None else [f"{profile.lost:,} lost"]
    return [
        Entry(profile_label(profile), "" if profile.timed_part_only else "whole processes"),
        instruction,
        Entry(
            " of ".join(filter(None, [count, profile.event])),
            " ".join([f"{', '.join(quality)}.", *profile.warnings]),
        ),
    ]


def _counters(column: Column, experiment: str, shown: bool) -> Iterator[Block]:
    place = (experiment, column.target)
    cells = [c for c in column.subject.profiles.cells if (c.experiment, c.target) == place]
    counted_cells = {cell.cell: cell.counters for cell in cells if cell.counters}
    notes = [f"No counters: {cell.why_no_counters}" for cell in cells if cell.why_no_counters]
    notes += [
        f"No hardware counters: {counters.why_no_hardware}"
        for counters in counted_cells.values()
        if counters.why_no_hardware
    ]
    texts = [Text(note, "note") for note in dict.fromkeys(notes)]
    if not counted_cells:
        yield from texts
        return
    entries = {name: _counts(counters) for name, counters in counted_cells.items()}
    events = list(dict.fromkeys(event for counts in entries.values() for event in counts))
    rows = [
        [Entry(name, _scope(counted_cells[name])), *(counts.get(e, Entry()) for e in events)]
        for name, counts in entries.items()
    ]
    table = without_empty_columns(Table(["cell", *events], rows))
    yield Fold(f"Counters of {counted(len(rows), 'cell')}", [table, *texts], shown)


def _scope(counters: Counters) -> str:
    unit = "for each GiB" if counters.bytes else "totals"
    return unit if counters.timed_part_only else f"{unit}, with start-up"


def _counts(counters: Counters) -> dict[str, Entry]:
    scale = GIB / counters.bytes if counters.bytes else 1

    def entry(count: Count) -> Entry:
        if count.value is None:
            return Entry(detail="not counted")
        words = format_time if count.event.endswith("-clock") else format_number
        caveats = ["user space only"] * count.user_only + ["scaled up"] * (count.running < 0.99)
        return Entry(words(count.value * scale), ", ".join(caveats))

    found = {}
    if calls := counters.calls:
        found["system calls"] = Entry(format_number(calls * scale))
        counted_by = [c for c in counters.counts if c.event == "instructions" and c.value]
        if counted_by[1:]:
            found["instructions in one call"] = Entry(detail="ran on several kinds of core")
        elif counted_by and (instructions := counted_by[0].value):
            caveats = entry(counted_by[0]).detail
            found["instructions in one call"] = Entry(format_number(instructions / calls), caveats)
    own = [count for count in counters.counts if count.event != "raw_syscalls:sys_enter"]
    return found | {f"{c.event} ({c.pmu})" if c.pmu else c.event: entry(c) for c in own}
