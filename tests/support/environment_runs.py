"""Made-up runs in several environments."""

from dataclasses import replace

from authoring import define
from bytelab_analysis.model import WITH, Environment, Footprint
from bytelab_analysis.rundir import MANIFEST, load_run, write_json, write_plan
from synthetic import synthetic_run

SYSTEM = Environment("system", "This machine's own user space, unchanged")
JEMALLOC = Environment("jemalloc", "jemalloc in place of libc's", preload=["libjemalloc.so"])
MUSL = Environment("musl", "The lab's C workloads, built for musl", cc="musl-gcc")
ABSENT = Environment("mimalloc", preload=["libmimalloc.so"])
MISSING = "libmimalloc.so was not found: install libmimalloc2.0"
_VERSIONS = {"jemalloc": {"libjemalloc.so": "5.3.0"}, "musl": {"libc": "musl 1.2.3"}}


def in_environments(path, environments=(SYSTEM, JEMALLOC, MUSL), kernels=(), counts=None):
    """The lab's cells c, rust and python, in two experiments.

    jemalloc halves python's speed, musl affects only c, and the kernel `patched` doubles every
    speed. `counts(cell, kernel, environment)` gives the metrics of a counted run.
    """
    body = 'cell = [{ name = "c" }, { name = "rust" }, { name = "python" }]'
    definitions = [
        replace(each, cells=[(replace(cell, cwd=""), *rest) for cell, *rest in each.cells])
        for name in ("read", "write")
        for each in define(path.parent, body, name=name, command="true")
    ]

    def measure(cell, trial):
        kernel, _, name = trial.target.rpartition(WITH)
        if name == ABSENT.name:
            return {"status": "skipped", "reason": MISSING}
        speed = (1 + (kernel == "patched")) / (1 + ((name, cell.name) == ("jemalloc", "python")))
        why = f"{cell.name} is not one of the C workloads that it rebuilds"
        footprint = Footprint(unaffected=why if name == "musl" and cell.name != "c" else "")
        return {
            "gib": speed,
            "footprint": footprint if name != "system" and trial.round == 0 else None,
            "metrics": counts(cell.name, kernel, name) if counts else {},
        }

    accel = "count" if counts else "kvm" if kernels else "native"
    rounds = 3 if counts else 10
    run = synthetic_run(path, definitions, measure, rounds, kernels, accel, 0.01, environments)
    for target, described in run.manifest["targets"].items():
        name = run.plan.environment_of(target).name
        versions = {"libc": "glibc 2.36"} | _VERSIONS.get(name, {})
        missing = MISSING if name == ABSENT.name else ""
        described["environment"] = {"name": name, "versions": versions, "missing": missing}
    write_json(path / MANIFEST, run.manifest)
    if counts:
        write_plan(path, replace(run.plan, accel=accel, margin=0.01))
    return load_run(path)


def counts(kernel=1000, user=1000, bulk=0, locked=0):
    """A counted sample's metrics, from amounts for each page of its GiB."""
    names = ("kernel_instructions", "user_instructions", "bulk_bytes", "locked")
    known = {name: n << 18 for name, n in zip(names, (kernel, user, bulk, locked), strict=True)}
    return known | {"barriers": 0, "switches": 0, "misaligned_bytes": 0}
