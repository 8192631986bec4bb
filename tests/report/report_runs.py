"""Small synthetic runs that between them use every feature of a report."""

from authoring import define
from bytelab_analysis.cliffs.model import CLIFFS, Cliff, CliffMap, Curve, Workaround, write_cliffs
from bytelab_analysis.perf.layout import (
    FOLDER,
    CellProfile,
    Count,
    Counters,
    Recording,
    file_stem,
    write_lines,
    write_profile,
)
from bytelab_analysis.rundir import MANIFEST, load_run, write_json
from synthetic import synthetic_run

SPEEDS = {"write": 2, "lend": 8, "splice": 32, "solo": 64}
_LADDER = """
cell = [
    { name = "write", delivery = "delivered" },
    { name = "lend", delivery = "delivered" },
    { name = "splice", delivery = "discarded", ceiling = "ladder/solo" },
    { name = "solo", reference = true },
]
"""


def ladder(path, speeds=None, cpu="Test CPU", **options):
    """`speeds` replaces cells' GiB/s, or gives their samples' fields."""
    keys = {"command": "true", "chain": True, "headline": True, "title": "A ladder"}
    definitions = define(path.parent, _LADDER, name="ladder", **keys)
    speeds = SPEEDS | (speeds or {})
    run = synthetic_run(path, definitions, lambda cell, _: speeds[cell.name], **options)
    write_json(path / MANIFEST, run.manifest | {"machine": {"cpu": {"model": cpu}}})
    return load_run(path)


def sweep(path, points, speed, **keys):
    definitions = define(path.parent, name="sweep", command="true", **keys)
    return synthetic_run(
        path, definitions, lambda *_: [{"point": p, "gib": speed(**p)} for p in points], rounds=6
    )


def add_profiles(run, frame="copy_from_user"):
    """A writer and a reader for the first three cells, which copy less and less."""
    for target in run.plan.targets:
        for place, cell in enumerate(run.plan.cells[:3]):
            recordings = []
            for stage, call in enumerate(("pipe_write", "pipe_read")):
                file = f"{file_stem(cell.experiment, cell.name, target)}-{stage}.folded"
                lines = [
                    f"main;{call}_[k];{frame}_[k] {600 - 200 * place}",
                    f"main;{call}_[k];mutex_lock_[k] {300 + 200 * place}",
                    "main;[unknown] 100",
                ]
                write_lines(run.path / FOLDER / file, lines)
                recordings.append(Recording(stage, "p", file, "cycles", 1000, 7, True, None, 2))
            counts = [Count("context-switches", 50), Count("instructions", None)]
            counters = Counters(counts, True, bytes=1 << 29, why_no_hardware="there is no PMU")
            profile = CellProfile(cell.experiment, cell.name, target, {}, recordings, "", counters)
            write_profile(run.path / FOLDER, profile)
    return run


def add_cliffs(run):
    fix = Workaround("move the buffer to offset 64", 25, 24, 26)
    cliff = Cliff("read", "distance", 1, 31, 27.4, 26, 29, size=4096, workaround=fix)
    slow = Curve("read", "distance", [1500 if 1 <= d <= 31 else 55 for d in range(4096)], size=4096)
    flat = Curve("memcpy", "size", [5, 9, 60, 900], sizes=[64, 512, 4096, 65536])
    write_cliffs(run.path / CLIFFS, CliffMap([cliff], [slow, flat]))
    return run
