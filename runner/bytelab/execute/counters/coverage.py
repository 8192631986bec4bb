"""Finds the readings that cover the same work as a record's time, if there are any."""

from bytelab.execute.counters.readings import Reading, Withheld
from bytelab.execute.processes.launch import Outcome
from bytelab.execute.timing.records import Record
from bytelab.execute.timing.samples import MOSTLY
from bytelab_analysis.model import OPERATIONS_DONE, Cell

_WITH_SET_UP = "with set-up"
_SHORTEST_PART_NS = 100_000  # a reading costs microseconds, and varies by some of that
_ESCAPED_NS = 10_000_000  # of CPU time; less may be that of starting and ending processes
_MARK_IT = 'read the counters around the timed part, or use timer = "wall"'


def has_added_reader(cell: Cell) -> bool:
    """Whether its last stage is the reader that `measure --into` adds, which is not counted."""
    return cell.experiment == "measure" and bool(cell.delivery)


def reads_for_itself(cell: Cell) -> bool:
    return cell.timer == "self" and not has_added_reader(cell)


def work_of(record: Record) -> int:
    return record.bytes or record.ops or 1


def require_known_work(cell: Cell, records: list[Record]) -> None:
    """A harness chooses how much work to do, so its counts mean nothing unless it says how much."""
    if cell.score and (records[1:] or records[0].bytes or OPERATIONS_DONE not in records[0].facts):
        raise Withheld(
            "the harness does not say how many operations the whole process did for this score; "
            "count a command that does a fixed amount of work"
        )


def covering(
    cell: Cell, record: Record, outcome: Outcome, alone: bool
) -> tuple[list[Reading], int, str]:
    """Returns the readings, the work that they cover, and what to add to their scope.

    `alone` says that the run gave this record and no other, and did not take turns.
    """
    whole = [Reading(*numbers) for numbers in outcome.counters]
    _require_none_escaped(cell, whole, outcome)
    if record.counters and not any(reading.errno for reading in whole):
        return _of_timed_parts(record), work_of(record), ""
    if cell.score:
        return whole, int(record.facts[OPERATIONS_DONE]), ""
    if not (reads_for_itself(cell) or cell.timer == "sysbench") or any(r.errno for r in whole):
        return whole, work_of(record), ""
    if not alone:
        raise Withheld(f"one process gives several timings, and marks none; {_MARK_IT}")
    if record.ns < MOSTLY * outcome.wall_ns:
        raise Withheld(f"much of the process is not timed, and it marks nothing; {_MARK_IT}")
    return whole, work_of(record), _WITH_SET_UP


def _of_timed_parts(record: Record) -> list[Reading]:
    """A lone part may end in a wait, but further time in several belongs to another record."""
    parts, ns, *words = record.counters
    if ns < MOSTLY * record.ns or (parts > 1 and record.ns < MOSTLY * ns):
        raise Withheld("the parts that it marked are not those that it timed")
    if ns < parts * _SHORTEST_PART_NS:
        raise Withheld("its timed parts are too short to count; make each last 0.1 ms or more")
    return [Reading(*words[at : at + 3]) for at in range(0, len(words), 3)]


def _require_none_escaped(cell: Cell, whole: list[Reading], outcome: Outcome) -> None:
    """The kernel takes the counters off a process that gains privileges, and off its children."""
    counted_ns = max((reading.enabled_ns for reading in whole), default=0)
    used_ns = outcome.user_ns + outcome.system_ns
    if counted_ns and used_ns > 2 * counted_ns + _ESCAPED_NS and not has_added_reader(cell):
        raise Withheld(
            "most of its CPU time was not counted, as that of a set-user-ID program is not; "
            "run the lab as the user that the program becomes"
        )
