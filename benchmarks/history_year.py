"""Times `bytelab history` on a year of nightly copies of one run, and takes its peak memory.

Usage: history_year.py RUN [NIGHTS]
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

from bytelab.bundles.reading import open_run
from bytelab_analysis.rundir import MANIFEST, PLAN, SAMPLES


def main(source: Path, nights: int = 365) -> None:
    with open_run(source) as run, tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, f"night-{night}") for night in range(nights)]
        for night, folder in enumerate(folders):
            folder.mkdir()
            for name in (PLAN, SAMPLES):
                (folder / name).symlink_to(run.path.resolve() / name)
            started = f"{date(2026, 1, 1) + timedelta(night)}T02:00:00Z"
            (folder / MANIFEST).write_text(json.dumps({**run.manifest, "started": started}))
        began = time.monotonic()
        command = [sys.executable, "-m", "bytelab", "history", "--out", f"{scratch}/page"]
        subprocess.run([*command, *folders], check=True)
        seconds = time.monotonic() - began
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10
    print(f"{nights} runs of {len(run.samples):,} samples: {seconds:.1f} s")
    print(f"the largest process took {peak} MiB")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
