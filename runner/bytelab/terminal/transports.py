"""The decision table on a terminal. Its cells are sentences, so each need is a short paragraph."""

import textwrap

from bytelab.terminal.console import console
from bytelab_analysis.files.text import printable
from bytelab_analysis.model import NATIVE
from bytelab_analysis.summary import Summary
from bytelab_analysis.transports import TITLE, decide, notes, row_of

_WIDEST = 100


def print_decisions(summary: Summary) -> None:
    """Prints nothing for a run that timed no transports."""
    width = min(console().width, _WIDEST)

    def say(text: str, label: str = "") -> None:
        wrapper = textwrap.TextWrapper(width, label, " " * len(label), break_on_hyphens=False)
        print(wrapper.fill(printable(text)))

    for table in decide(summary):
        print()
        say(f"{TITLE} {'on this machine' if table.target == NATIVE else f'under {table.target}'}")
        for row in map(row_of, table.decisions):
            say(f"{row.need} ({row.setting})")
            say(f"{row.best}: {row.figure}", "  best   ")
            say(f"{row.lead}, against {row.plain}" if row.plain else row.lead, "  lead   ")
            say(row.catch, "  catch  ")
        for note in notes(table):
            say(note)
