"""Small synthetic runs that between them use every feature of a report."""

from dataclasses import replace

from authoring import define
from bytelab.experiments import catalogue
from bytelab.revisions.judge import judge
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
from bytelab_analysis.revisions.bisection import BISECT, Bisection, TriedCommit
from bytelab_analysis.revisions.gate import GATE, GateOutcome
from bytelab_analysis.rundir import MANIFEST, load_run, write_json
from bytelab_analysis.stats import Estimate
from bytelab_analysis.summary import Summary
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


def with_claims(run):
    source = {"author": "An author", "title": "An article", "hardware": "A machine"}
    rule = {"cell": "ladder/lend", "than": "ladder/write", "published": 30}
    claim = {"id": "lend", "statement": "vmsplice beats write.", "published": "30x", "sized": True}
    claims = [claim | {"faster": [rule], "source": source}]
    return replace(run, plan=replace(run.plan, claims=claims))


def roundtrips(path):
    """Judged by latency, with three more metrics. shm takes a tenth as long, at twice the CPU."""
    body = 'matrix = { via = ["pipe", "shm"], size = [64, 65536] }\nbaseline = { via = "pipe" }'
    command = "bounce --via {via} --size {size} --same-cache-domain --warm-up-rounds 1000"
    also = ["latency_p99_ns", "cpu_ns_per_byte", "throughput"]
    definitions = define(path.parent, body, command=command, metric="latency_p50_ns", also=also)

    def measure(cell, _):
        latency, cpu = (500, 2) if cell.params["via"] == "shm" else (5000, 1)
        metrics = {"latency_p50_ns": latency, "latency_p99_ns": 9000, "cpu_ns": cpu << 30}
        return {"gib": 1, "metrics": metrics}

    return synthetic_run(path, definitions, measure)


def transports(path):
    """shm streams four times as fast as any other way, and is no better at anything else."""

    def measure(cell, _):
        metrics = {"cpu_ns": 10**8, "latency_p50_ns": 5000, "latency_p99_ns": 9000}
        return {"gib": 4 if cell.params["via"] == "shm" else 1, "metrics": metrics}

    return synthetic_run(path, catalogue.resolve(["transport-stream"]), measure, noise=0)


def passed_gate(path):
    """Head is between 1 and 2 times as fast as base: no worse, and not clearly anything else."""
    definitions = define(path.parent, name="work", command="true")

    def speed(_, trial):
        return 1 + trial.round % 2 * (trial.target == "head")

    run = synthetic_run(path, definitions, speed, targets=["base", "head"], noise=0)
    run = replace(run, plan=replace(run.plan, kind="gate"))
    write_json(path / GATE, GateOutcome("a" * 40, "b" * 40, 0.05, judge(Summary(run)), "make -j4"))
    return run


def bisected(path):
    good, parent, culprit, bad = (digit * 40 for digit in "1234")
    definitions = define(path.parent, _LADDER, name="ladder", command="true")
    targets = [parent[:12], culprit[:12]]
    run = synthetic_run(
        path, definitions, lambda _, t: 2 - targets.index(t.target), targets=targets
    )
    half = Estimate(0.5, 0.49, 0.51, 10)
    found = Bisection("found", culprit, good, bad, "ladder", "write", "speed", 0.05, half, parent)
    steps = [TriedCommit(culprit, "bad", half, Estimate(1, 0.99, 1.01, 10), subject="Copy twice")]
    write_json(path / BISECT, replace(found, steps=steps, reproduce=f"bytelab gate {parent}"))
    return add_profiles(replace(run, plan=replace(run.plan, kind="bisect")))


def counted_run(path):
    """The kernel `patched` needs half the instructions of `stock`."""
    definitions = define(path.parent, _LADDER, name="ladder", command="true")

    def measure(cell, trial):
        kernel = (64 << 30) // SPEEDS[cell.name] // (2 if trial.target == "patched" else 1)
        metrics = {"kernel_instructions": kernel, "user_instructions": 1 << 20, "bulk_bytes": 0}
        return {"gib": 1, "metrics": metrics}

    run = synthetic_run(path, definitions, measure, 3, ["stock", "patched"], "count")
    return add_profiles(run)
