"""A PMU for any machine: the kernel counts page faults as `instructions`, and time as `cycles`.

Run as a program, it is the lab's command with that PMU, on which counting costs nothing.
"""

from bytelab.execute.counters import access
from bytelab.execute.counters.access import CounterAccess, Event

FAULTS = Event("instructions", 1, 2, user_only=True)
CLOCK = Event("cycles", 1, 1, user_only=True)
FREE, DEAR = 0, 10**9  # nanoseconds for each context switch


def pmu(switch_ns=FREE, events=(FAULTS, CLOCK), **fields):
    return lambda: CounterAccess(events, switch_ns=switch_ns, **fields)


if __name__ == "__main__":
    from bytelab.cli import main

    access._probe = pmu()
    main()
