"""Runs in a machine: a short trial, with its check, of each cell that has a word of its own.

It prints a line of JSON for each.
"""

import json
import re
import sys
from dataclasses import replace
from pathlib import Path

from bytelab.execute.executor import Executor
from bytelab.experiments import catalogue
from bytelab.install import lab
from bytelab_analysis.model import Trial

executor = Executor(lab.search_path(), Path.cwd())
seen = set()
for definition in catalogue.resolve(sys.argv[1:]):
    for cell, tier in definition.cells:
        words = {(s[0], word) for s in cell.command for word in s if not re.search(r"^\d|@", word)}
        if tier == "full" or words <= seen:
            continue
        seen |= words
        tiny = replace(cell, duration_ms=20, bytes=min(cell.bytes, 2 << 20), timeout_s=600)
        sample = executor.run(tiny, Trial(cell.id, cell.id, 0))[0]
        result = {"status": sample.status, "reason": sample.reason, "ns": sample.ns}
        print(json.dumps({"cell": f"{cell.experiment}/{cell.name}"} | result), flush=True)
