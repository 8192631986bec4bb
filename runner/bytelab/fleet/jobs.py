"""What each machine is asked to do."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from bytelab.fleet import slurm


@dataclass
class Job:
    label: str  # names its run and its log
    selector: str  # the option of sbatch that chooses its machine
    id: str = ""  # empty if Slurm refused it
    state: slurm.State = field(default_factory=slurm.State)
    problem: str = ""

    def run_path(self, fleet: Path) -> Path:
        return fleet / "runs" / self.label

    def log_path(self, fleet: Path) -> Path:
        return fleet / "logs" / f"{self.label}.log"

    def script(self, command: Sequence[str], fleet: Path) -> str:
        """The shell opens the log, because Slurm would read % and \\ in its path as a pattern."""
        words = shlex.join([*command, "--out", str(self.run_path(fleet).absolute())])
        log, folder = (
            shlex.quote(str(self.log_path(fleet).absolute())),
            shlex.quote(str(Path.cwd())),
        )
        return f"#!/bin/sh\nexec >{log} 2>&1\ncd {folder} && exec {words}\n"


def choose_jobs(nodes: Sequence[str], features: Sequence[str]) -> list[Job]:
    """One for each node, and one for each feature, on whichever node Slurm finds for it."""
    names = [name for pattern in nodes for name in slurm.expand_nodes(pattern)]
    wanted = {f"--nodelist={name}": name for name in names}
    wanted |= {f"--constraint={feature}": feature for feature in features}
    jobs: dict[str, Job] = {}
    for selector, name in wanted.items():
        stem = re.sub(r"[^\w-]+", "-", name).strip("-")[:60] or "node"
        labels = (f"{stem}-{n}" if n > 1 else stem for n in count(1))
        label = next(label for label in labels if label not in jobs)
        jobs[label] = Job(label, selector)
    return list(jobs.values())
