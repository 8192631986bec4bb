"""Makes records of the scores that a command printed: one for each benchmark."""

import re
from dataclasses import replace

from bytelab.execute.processes.failures import NoResult
from bytelab.execute.processes.launch import Outcome
from bytelab.execute.timing.records import Record
from bytelab.privacy import redact, tokens
from bytelab_analysis.errors import suggest
from bytelab_analysis.files.text import printable
from bytelab_analysis.harnesses.amounts import amounts_of, middle
from bytelab_analysis.harnesses.pattern import OPERATIONS
from bytelab_analysis.harnesses.reading import OPERATION_RATE, Reading
from bytelab_analysis.harnesses.scores import HARNESSES, plain, read_scores
from bytelab_analysis.model import BENCHMARK, OPERATIONS_DONE, Params, Scoring

_SHOWN_LINES, _SHOWN_CHARACTERS = 6, 400


def score_records(outcome: Outcome, scoring: Scoring) -> list[Record]:
    pattern = tokens.at_home(scoring.pattern)
    benchmarks = printed_scores(outcome, replace(scoring, pattern=pattern))
    kept = {name: own for name, own in benchmarks.items() if _is_wanted(name, scoring.only)}
    if not kept:
        wanted = scoring.only[0]
        hint = suggest(wanted, benchmarks)[:_SHOWN_CHARACTERS]
        raise NoResult("failed", f"it printed no benchmark called '{wanted}'; {hint}")
    records = [_record(name, readings, scoring, outcome) for name, readings in kept.items()]
    if all(record.skip for record in records):
        raise NoResult("failed", f"{outcome.exits[-1].name} gave no score: {records[0].skip}")
    return records


def printed_scores(outcome: Outcome, scoring: Scoring) -> dict[str, list[Reading]]:
    """The last stage's stdout is read, and stderr only if that has no score."""
    last = outcome.exits[-1]
    stdout = last.stdout.decode(errors="replace")
    stderr = b"\n".join(stage.stderr for stage in outcome.exits).decode(errors="replace")
    try:
        found = read_scores(stdout, scoring, redact) or read_scores(stderr, scoring, redact)
    except ValueError as error:
        raise NoResult("failed", f"{last.name}'s output is unreadable: {error}") from None
    if found:
        return found
    missing = "nothing that the pattern matches"
    if not scoring.pattern:
        missing = f"no {scoring.format} score ({HARNESSES[scoring.format].hint})"
    streams = (("stdout", _ending(stdout)), ("stderr", _ending(stderr)))
    shown = "; ".join(f"its {name} ends: {text}" for name, text in streams if text)
    raise NoResult("failed", f"{last.name} printed {missing}; {shown or 'its output was empty'}")


def _ending(text: str) -> str:
    """The last lines as one. They are redacted before they are cut, which could split a secret."""
    lines = [" ".join(line.split()) for line in redact(plain(text[-65536:])).splitlines()]
    return printable(" | ".join([*filter(None, lines)][-_SHOWN_LINES:])[-_SHOWN_CHARACTERS:])


def _is_wanted(name: str, only: list[str]) -> bool:
    """Only `*` is special, since the names of benchmarks are full of brackets."""
    patterns = (".*".join(map(re.escape, wanted.split("*"))) for wanted in only)
    return not only or any(re.fullmatch(pattern, name) for pattern in patterns)


def _record(name: str, readings: list[Reading], scoring: Scoring, outcome: Outcome) -> Record:
    point: Params = {BENCHMARK: name} if name else {}
    reading = middle(readings)
    if reading.problem:
        return Record(point=point, skip=reading.problem)
    if scoring.unit == OPERATIONS and scoring.better == "higher":
        done = round(sum(each.value for each in readings))
        if not 0 < done < 1 << 63:
            return Record(point=point, skip=f"it says that it did {done:,} operations")
        record = Record(ns=outcome.wall_ns, ops=done, point=point, scale=OPERATION_RATE)
        return replace(record, facts={OPERATIONS_DONE: done})
    amounts = amounts_of(reading, outcome.wall_ns)
    facts: Params = {OPERATIONS_DONE: reading.operations} if reading.operations else {}
    return Record(**vars(amounts), point=point, facts=facts, scale=reading.scale)
