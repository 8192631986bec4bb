"""Takes what is private out of the copies that go into a bundle.

A run is written clean, but only of the secrets that were in the environment at the time.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from bytelab.privacy import clean_json, redactor
from bytelab.privacy.planning import Concealer
from bytelab_analysis.model import Plan
from bytelab_analysis.rundir import MANIFEST, PLAN, SAMPLES, read_json, write_plan

_Redact = Callable[[str], str]
_DIGEST = re.compile('"([0-9a-f]{64})"')


def redact_run(folder: Path) -> None:
    """A file that holds nothing private keeps its bytes."""
    redact = redactor()
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        if path == folder / PLAN:
            _redact_plan(folder)
            continue
        text = _decoded(path.read_bytes())
        parts = [text] if path.suffix == ".json" else text.split("\n")
        each = _in_json if path.suffix in (".json", ".jsonl") else lambda line, way: way(line)
        if (clean := "\n".join(each(part, redact) for part in parts)) != text:
            path.write_bytes(_encoded(clean))
        path.rename(path.with_name(redact(path.name)))  # a profile is named after its cell


def withhold_digests(folder: Path, digests: set[str]) -> None:
    """Takes the digests of private files out of a run, as a short secret can be guessed by one."""
    for path in (folder / MANIFEST, folder / SAMPLES) if digests else ():
        text = _decoded(path.read_bytes())
        clean = _DIGEST.sub(lambda match: "null" if match[1] in digests else match[0], text)
        path.write_bytes(_encoded(clean))


def redact_patch(patch: bytes, as_text: bytes) -> bytes | None:
    """None if it would no longer apply. `as_text` is the same, with binary files spelt out."""
    redact = redactor()
    lines = _decoded(patch).split("\n")
    added = [line.startswith("+") and not line.startswith("+++ b/") for line in lines]
    clean = [
        f"+{redact(line[1:])}" if new else line for line, new in zip(lines, added, strict=True)
    ]
    others = [line for line, new in zip(lines, added, strict=True) if not new]
    others += set(_decoded(as_text).split("\n")) - set(lines)
    return None if any(redact(line) != line for line in others) else _encoded("\n".join(clean))


def _redact_plan(folder: Path) -> None:
    plan = read_json(folder / PLAN, Plan)
    concealers: dict[str, Concealer] = defaultdict(Concealer)
    cells = [concealers[cell.experiment].cell(cell) for cell in plan.cells]
    ids = {old.id: new.id for old, new in zip(plan.cells, cells, strict=True)}
    clean = replace(
        plan,
        cells=cells,
        experiments=[concealers[e.name].experiment(e) for e in plan.experiments],
        environments=[Concealer().environment(each) for each in plan.environments],
        trials=[replace(trial, cell=ids.get(trial.cell, trial.cell)) for trial in plan.trials],
    )
    if clean != plan:
        write_plan(folder, clean)


def _in_json(text: str, redact: _Redact) -> str:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):  # such as the torn last line of a partial run
        return redact(text)
    return text if (clean := clean_json(parsed, redact)) == parsed else json.dumps(clean)


def _decoded(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
