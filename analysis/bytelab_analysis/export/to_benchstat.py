"""Go's benchmark format, one line a sample, for benchstat and the tools around it."""

import re
from typing import TextIO

from bytelab_analysis.rundir import Run
from bytelab_analysis.summary import Result, Summary


def _word(text: str) -> str:
    """Percent-encodes what would end a name or start a part of it, so that names stay distinct."""
    return "".join(
        c if c.isprintable() and c not in " /%" else "".join(f"%{b:02X}" for b in c.encode())
        for c in text
    )


def _name(result: Result) -> str:
    parts = [_word(part) for part in result.name.split(",")]
    name = "/".join([_word(result.experiment[:1].upper() + result.experiment[1:]), *parts])
    return "Benchmark" + re.sub(r"-(\d+)$", r"%2D\1", name)  # or it would be read as GOMAXPROCS


def write(run: Run, out: TextIO) -> None:
    summary = Summary(run)
    place = None
    for result in summary.results:
        if place != (result.target, result.accel):
            place = result.target, result.accel
            out.write(f"target: {_word(result.target)}\naccel: {result.accel}\n")
        experiment = summary.experiments.get(result.experiment)
        name, per_operation = _name(result), experiment and experiment.metric == "time"
        for sample in result.ok:
            count = sample.ops or 1
            values = [f"{sample.speed:.9g} B/s"] if sample.bytes else []
            if per_operation or not sample.bytes:
                values.insert(0, f"{sample.ns / count:.9g} ns/op")
            out.write(f"{name} {count} {' '.join(values)}\n")
