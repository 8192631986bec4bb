"""What the runs were made on."""

from collections.abc import Sequence

from bytelab_analysis.document.blocks import (
    Block,
    Entry,
    Fold,
    Section,
    Table,
    Text,
    without_empty_columns,
)
from bytelab_analysis.report.subjects import Column, Subject, machines
from bytelab_analysis.rundir.differences import spell_setting
from bytelab_analysis.units import format_size, size_or_none
from bytelab_analysis.wording.words import prefixed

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
        ("NUMA nodes {}", "cpu.topology.numa_nodes"),
        ("isolated CPUs {}", "cpu.topology.isolated"),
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
    columns = machines(subjects)
    headers = ["", *(column.machine_label for column in columns)]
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
    if len(columns) > 1:
        facts = [row for row in facts if len(set(row[1:])) > 1]
    if facts:
        summary = (
            "Every recorded fact that differs" if columns[1:] else "Everything that was recorded"
        )
        blocks.append(Fold(summary, [Table(headers, facts, prose=True)], minor=True))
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
