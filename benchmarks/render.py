"""Usage: render.py RUN. The time and peak memory of `bytelab report`, on RUN and on ten times RUN.

The larger run holds ten renamed copies of every experiment, with their samples and profiles. Each
is rendered twice on one CPU, and the two reports must be the same bytes.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from bytelab.bundles.reading import open_run
from bytelab_analysis.cliffs.model import CLIFFS
from bytelab_analysis.perf.layout import FOLDER, write_profile
from bytelab_analysis.profiles import Profiles
from bytelab_analysis.rundir import Run, SampleLog, create_run

COPIES = 10


def multiply(run: Run, path: Path) -> None:
    suffixes = ["", *(f"-copy{number}" for number in range(1, COPIES))]
    plan = replace(run.plan, experiments=[], cells=[], trials=[])
    for suffix in suffixes:
        cells = {c.id: replace(c, experiment=c.experiment + suffix) for c in run.plan.cells}
        plan.experiments += [replace(e, name=e.name + suffix) for e in run.plan.experiments]
        plan.cells += cells.values()
        plan.trials += [
            replace(t, id=t.id + suffix, cell=cells[t.cell].id) for t in run.plan.trials
        ]
    create_run(path, run.manifest, plan)
    if (run.path / CLIFFS).exists():
        shutil.copy(run.path / CLIFFS, path)

    log = SampleLog(path)
    (path / FOLDER).mkdir()
    for suffix in suffixes:
        log.append(
            [
                replace(s, trial=s.trial + suffix, experiment=s.experiment + suffix)
                for s in run.samples
            ]
        )
        for cell in Profiles(run).cells:
            copies = [replace(each, file=suffix[1:] + each.file) for each in cell.recordings]
            for original, copy in zip(cell.recordings, copies, strict=True):
                shutil.copy(run.path / FOLDER / original.file, path / FOLDER / copy.file)
            renamed = replace(cell, experiment=cell.experiment + suffix, recordings=copies)
            write_profile(path / FOLDER, renamed)
    log.close()


def render(run: Path, out: Path) -> tuple[float, int]:
    """Seconds, and the peak resident memory in MiB."""
    command = [sys.executable, "-m", "bytelab", "report", str(run), "--out", str(out)]
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"rendering {run} failed")
    return time.perf_counter() - start, usage.ru_maxrss >> 10


def contents(folder: Path) -> dict[Path, int]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): hash(path.read_bytes()) for path in files}


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    all_same = True
    with open_run(Path(sys.argv[1])) as run, tempfile.TemporaryDirectory() as scratch:
        multiply(run, larger := Path(scratch, "larger"))
        for times, path in ((1, run.path), (COPIES, larger)):
            outs = [Path(scratch, f"{times}-{attempt}") for attempt in "ab"]
            seconds, mib = map(max, zip(*(render(path, out) for out in outs), strict=True))
            same = contents(outs[0]) == contents(outs[1])
            all_same &= same
            graphs = len(list(outs[0].glob("flamegraphs/*")))
            print(
                f"{times}x: {times * len(run.samples):,} samples, {graphs} flamegraphs: "
                f"{seconds:.1f} s, {mib} MiB, {'identical' if same else 'DIFFERENT'} bytes"
            )
    return 0 if all_same else 1


if __name__ == "__main__":
    sys.exit(main())
