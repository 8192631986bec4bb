"""The table that sets languages side by side."""

from authoring import define
from bytelab.experiments import catalogue
from bytelab.experiments.narrow import within_tier
from bytelab_analysis.document.blocks import Table
from bytelab_analysis.report.brief import brief_account
from bytelab_analysis.report.outline import build_document
from synthetic import synthetic_run

BODY = """
cell = [{ name = "a" }, { name = "b" }, { name = "c" }, { name = "d" }]
languages.first = { C = "b", Zig = "c", Go = "d" }
languages.alone = { C = "a", Go = "d" }
"""


def tables(sections):
    found = [section for section in sections if section.anchor == "languages"]
    return [block for section in found for block in section.blocks if isinstance(block, Table)]


def test_one_table_has_all_three_languages_for_each_of_the_four_families(tmp_path):
    def measure(cell, _):
        if cell.experiment != "memcpy-languages":
            return 1
        offsets = cell.command[0][cell.command[0].index("--dst") + 1].split(",")
        return [{"point": {"dst": int(dst)}, "gib": 1} for dst in offsets]

    declared = [d for d in within_tier(catalogue.builtin(), "default") if d.experiment.languages]
    run = synthetic_run(tmp_path / "run", declared, measure, 6)
    [table] = tables(build_document([run]).sections)
    assert table.headers == ["task", "C", "Rust", "Python"]
    headings = [row for row in table.rows if isinstance(row, str)]
    assert sorted(headings) == ["fizzbuzz", "fsread", "memcpy", "pipe"]
    rows = [row for row in table.rows if not isinstance(row, str)]
    assert len(rows) == sum(len(d.experiment.languages) for d in declared)
    assert all(entry.text for row in rows for entry in row)


def test_a_row_is_compared_with_its_first_language_and_shows_what_was_skipped(tmp_path):
    made = {"a": 1, "b": 2, "c": 8, "d": {"status": "skipped", "reason": "no Go"}}
    definitions = define(tmp_path, BODY, command="true")
    run = synthetic_run(tmp_path / "run", definitions, lambda cell, _: made[cell.name], noise=0)
    [table] = tables(build_document([run]).sections)
    [_, (task, c, zig, go)] = table.rows
    assert (task.text, c.text, go.tag) == ("first", "2.00 GiB/s", "skipped")
    assert (zig.lead, zig.text, zig.tag) == ("8.00 GiB/s", "4.00x", "faster")
    [brief] = tables(brief_account(run))
    assert (brief.rows[1][2].text, brief.rows[1][2].tag) == ("8.00 GiB/s", "faster")


def test_a_run_without_such_rows_has_no_such_section(tmp_path):
    run = synthetic_run(tmp_path / "run", define(tmp_path, command="true"), lambda *_: 1)
    assert not tables(build_document([run]).sections)
