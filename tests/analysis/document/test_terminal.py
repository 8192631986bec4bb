"""Blocks on a terminal of any width, and cut down to a medium's room."""

import io

import pytest
from rich.console import Console

from bytelab_analysis.document.blocks import Command, Entry, Fold, Items, Section, Table, Text
from bytelab_analysis.document.shortening import Room
from bytelab_analysis.document.to_terminal import write_blocks

NAME = "gzip -1 -c some/long/path/to/a/file --no-name --rsyncable"
RATIO = Entry("0.435x", "0.427 to 0.445", "slower")


def written(blocks, width=80, terminal=True):
    file = io.StringIO()
    options = {"force_terminal": terminal, "color_system": None, "markup": False}
    write_blocks(blocks, Console(file=file, width=width, **options))
    return file.getvalue()


@pytest.mark.parametrize("width", [50, 80, 120])
def test_a_table_keeps_every_figure_whole_within_the_screen(width):
    text = written([Table(["cell", *"abcd"], [[Entry(NAME), *[RATIO] * 4]])], width)
    assert text.count("0.435x (0.427 to 0.445) slower") == 4
    assert max(map(len, text.splitlines())) <= width


def test_a_time_and_its_ratio_share_a_line_on_80_columns():
    row = [Entry(NAME), Entry("76.0 ms", "75.0 to 77.1"), RATIO]
    text = written([Table(["cell", "time (95% interval)", "speed ratio"], [row])])
    assert "76.0 ms (75.0 to 77.1)  0.435x (0.427 to 0.445) slower" in text


def test_only_a_terminal_wraps_prose_and_nothing_wraps_a_command():
    blocks = [Text(long := "word " * 30), Command(long)]
    assert len(written(blocks, terminal=False).splitlines()) == 2
    assert written(blocks).splitlines()[2:] == [f"  {long}"]


def test_no_block_lets_a_users_text_drive_the_terminal():
    evil = "\x1b[2J[red]x"
    row = [Entry(evil), Entry(evil, evil, evil, lead=evil, remark=evil)]
    tables = [Table([evil, evil], [evil, row], prose) for prose in (False, True)]
    text = written([Section("", evil, [Text(evil), Items([evil]), Command(evil), *tables])], 200)
    assert "\x1b" not in text
    assert text.count("[red]x") > 15


def test_a_room_cuts_each_group_of_rows_and_says_how_many_are_left():
    rows = [[Entry(f"row {n}"), RATIO] for n in range(5)]
    table = Table(["cell", "ratio"], ["first", *rows, "second", *rows[:3]])
    [cut] = Room(rows=3).fit([Fold("open", [table], open=True), Fold("closed", [table])])
    assert [row if isinstance(row, str) else row[0].text for row in cut.rows] == [
        *("first", "row 0", "row 1", "and 3 more in the report"),
        *("second", "row 0", "row 1", "row 2"),
    ]
