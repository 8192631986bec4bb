"""What the runs were made on, and how much identical cells differed there."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from bytelab_analysis.differences import spell_setting
from bytelab_analysis.report.charts.axes import log_axis, ordinal_axis
from bytelab_analysis.report.charts.lines import Point, Series, line_panel
from bytelab_analysis.report.charts.model import Chart
from bytelab_analysis.report.document import (
    Block,
    Entry,
    Figure,
    Fold,
    Section,
    Table,
    Text,
    counted,
    experiment_anchor,
    without_empty_columns,
)
from bytelab_analysis.report.entries import percent, ratio_entry
from bytelab_analysis.report.subjects import Column, Subject, all_columns, prefixed
from bytelab_analysis.stats import MARGIN
from bytelab_analysis.summary import Comparison
from bytelab_analysis.units import format_size, size_or_none

# Each row is a template over a column's facts. A part whose fact is unknown is left out.
_ROWS = {
    "CPU": [
        ("{}", "cpu.model"),
        ("signature {}", "cpu.signature"),
        ("microcode {}", "cpu.microcode"),
    ],
    "CPUs and memory": [
        ("CPUs {}", "cpu.topology.cpus"),
        ("cores {}", "cpu.topology.cores"),
        *((f"{level} {{size}}", f"cpu.caches.{level}") for level in ("L1d", "L2", "L3")),
        ("{} MiB of memory", "memory_mib"),
    ],
    "Features": [("{}", "cpu.flags")],
    "Software": [("Linux {}", "kernel.release"), ("{}", "libc"), ("{}", "glibc_tunables")],
    "Settings": [
        ("huge pages {}", "thp.enabled"),
        ("PSI {}", "kernel.psi"),
        ("governor {}", "governor"),
        ("pipes up to {size}", "pipe_max_size"),
        ("seccomp {}", "seccomp"),
    ],
    "Runs as": [("{}", "accel"), ("hypervisor {}", "hypervisor"), ("variant {}", "variant")],
}


def machine_section(subjects: Sequence[Subject]) -> Section:
    columns = all_columns(subjects)
    headers = ["", *(column.label for column in columns)]
    blocks: list[Block] = []
    if any("cpu.model" in column.facts for column in columns):
        rows = [
            [Entry(title), *(_described(column, parts) for column in columns)]
            for title, parts in _ROWS.items()
        ]
        blocks.append(without_empty_columns(Table(headers, rows, prose=True)))
    for subject in subjects:
        if not any("cpu.model" in column.facts for column in subject.columns):
            blocks.append(Text(prefixed(subject.label, "Nothing is known about the machine.")))
    facts = [
        [Entry(key), *(Entry(spell_setting(column.facts.get(key))) for column in columns)]
        for key in dict.fromkeys(key for column in columns for key in column.facts)
    ]
    if len(columns) > 1 and (differing := [row for row in facts if len(set(row[1:])) > 1]):
        summary = f"What differs: {counted(len(differing), 'recorded fact')}"
        blocks.append(Fold(summary, [Table(headers, differing, prose=True)]))
    if len(columns) == 1:
        blocks.append(Fold("Everything that was recorded", [Table(headers, facts, prose=True)]))
    title = "The machine" if len(columns) == 1 else "The machines"
    return Section("machine", title, blocks)


def _described(column: Column, parts: Sequence[tuple[str, str]]) -> Entry:
    texts = []
    for template, key in parts:
        if (value := column.facts.get(key)) not in (None, []):
            text = spell_setting(value)
            size = size_or_none(text)
            texts.append(template.format(text, size=format_size(size) if size else text))
    return Entry(" · ".join(texts))


def gap(comparison: Comparison) -> float:
    """How far apart the two sides were, whichever was faster: 0.03 for 3%."""
    return math.expm1(abs(math.log(comparison.ratio.median)))


def typical(controls: Sequence[Comparison]) -> Comparison:
    return sorted(controls, key=gap)[len(controls) // 2]


def noise_floor(column: Column) -> list[Comparison]:
    """Each experiment's A/A comparison; of a sweep's many, the middle one."""
    controls = column.subject.controls.items()
    return [typical(found) for (target, _), found in controls if target == column.target]


def noise_sentence(controls: Sequence[Comparison]) -> str:
    if len(controls) == 1:
        text = f"The baseline differed from an identical copy by {percent(gap(controls[0]))}."
    else:
        worst = max(controls, key=gap)
        text = (
            f"Identical cells differed by {percent(gap(typical(controls)))} in the typical "
            f"experiment, and by {percent(gap(worst))} at worst ({worst.candidate.experiment})."
        )
    seen = Counter(control.verdict for control in controls if not control.note)
    if len(controls) > 1 and seen:
        text += (
            f" {seen['same']} of {seen.total()} such pairs were shown to be within {MARGIN:.0%}."
        )
    if false := seen["faster"] + seen["slower"]:
        text += f" False verdicts of faster or slower: {false}."
    return text


def noise_section(subjects: Sequence[Subject]) -> Section:
    floors = {c.label: found for c in all_columns(subjects) if (found := noise_floor(c))}
    return Section("noise", "The noise floor", list(_noise_blocks(floors)) if floors else [])


def _noise_blocks(floors: dict[str, list[Comparison]]) -> Iterator[Block]:
    yield Text("Each experiment runs its baseline twice. On a quiet machine the two agree.")
    for label, controls in floors.items():
        yield Text(prefixed(label, noise_sentence(controls)))
    if max(map(len, floors.values())) > 2:
        yield Figure("noise--floor", _noise_chart(floors))
    by_name = [{c.candidate.experiment: c for c in controls} for controls in floors.values()]
    rows = [
        [
            Entry(links=[(name, experiment_anchor(name))]),
            *(ratio_entry(controls.get(name)) for controls in by_name),
        ]
        for name in dict.fromkeys(name for controls in by_name for name in controls)
    ]
    headers = ["experiment", *(label or "the baseline against itself" for label in floors)]
    yield Fold(f"Table of {counted(len(rows), 'experiment')}", [Table(headers, rows)])


def _noise_chart(floors: dict[str, list[Comparison]]) -> Chart:
    ticks = [(2 / 3, "0.67x"), (0.8, "0.8x"), (1.0, "1x"), (1.25, "1.25x"), (1.5, "1.5x")]
    y = log_axis(2 / 3, 1.5, ticks, "")
    panels = []
    for label, controls in floors.items():
        points = [
            Point(place, c.ratio.median, c.ratio.low, c.ratio.high, hint=c.candidate.experiment)
            for place, c in enumerate(controls)
        ]
        x = ordinal_axis([""] * len(points), "")
        margin = [(1 / (1 + MARGIN), 1 + MARGIN)]
        panels.append(line_panel(label, [Series("s0", points, False)], x, y, 110, shaded_y=margin))
    caption = (
        "One experiment a mark, with its 95% interval, cut off at the chart's edges. "
        f"The band is the {MARGIN:.0%} margin that a verdict must clear."
    )
    return Chart("Each baseline against itself", caption, panels)
