import re
import shutil
from dataclasses import replace
from html import escape, unescape
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from authoring import define
from bytelab.experiments.catalogue import builtin
from bytelab.install import lab
from bytelab_analysis.claims.definitions import load_claim_definitions
from bytelab_analysis.document import to_markdown
from bytelab_analysis.document.blocks import Document, Entry, Fold, Section, Table, Text
from bytelab_analysis.report import render_report
from bytelab_analysis.rundir import MANIFEST, SAMPLES, load_run, write_json
from report_runs import SPEEDS, add_cliffs, add_profiles, ladder, sweep
from synthetic import synthetic_run

NASTY = '<script>alert("x")</script> | *b* _i_ `c` [l](http://e) $x^2$ & ]]> \\'


@pytest.fixture
def render(tmp_path):
    """Gives the page, and report.md."""

    def render(*runs, notices=()):
        render_report(runs, tmp_path / "out", notices)
        return tuple((tmp_path / "out" / n).read_text() for n in ("index.html", "report.md"))

    return render


def row(markdown, cell):
    return next(line for line in markdown.splitlines() if line.startswith(f"| {cell} |"))


def files(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_a_table_has_the_baseline_the_step_before_and_the_ceiling(tmp_path, render):
    _, markdown = render(ladder(tmp_path / "run", noise=0))
    assert row(markdown, "splice").split(" | ")[1:] == [
        "32.0 GiB/s (32.0 to 32.0)",
        "**faster** 16.0x (16.0 to 16.0)",
        "**faster** 4.00x (4.00 to 4.00)",
        "50% |",
    ]
    order = [
        "the reader gets the bytes",
        "| lend",
        "are never read**",
        "| splice",
        "For scale",
    ]
    places = [markdown.index(text) for text in order]
    assert places == sorted(places)
    assert "bytelab run ladder.toml" in markdown


def test_the_same_run_gives_the_same_bytes_wherever_it_is_rendered(tmp_path, bytelab):
    add_cliffs(add_profiles(ladder(tmp_path / "run")))
    shutil.copytree(tmp_path / "run", tmp_path / "moved é")
    bytelab("report", "run", "--out", "a", env={"PYTHONHASHSEED": "1"})
    bytelab("report", "moved é", "--out", "b", env={"PYTHONHASHSEED": "2", "LC_ALL": "C"})
    assert len(files(tmp_path / "a")) > 10
    assert files(tmp_path / "a") == files(tmp_path / "b")


def test_matplotlibs_settings_and_an_unwritable_home_change_nothing(tmp_path, bytelab):
    ladder(tmp_path / "run", cpu="漢字")
    ladder(tmp_path / "other", cpu="$x^$")
    bytelab("report", "run", "other", "--out", "a")
    (tmp_path / "matplotlibrc").write_bytes(b"text.usetex: True\nsvg.fonttype: path\n\xff")
    folders = ("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "MPLCONFIGDIR")
    env = dict.fromkeys(folders, str(tmp_path / "matplotlibrc/home")) | {"MPLBACKEND": "absent"}
    assert bytelab("report", "run", "other", "--out", "b", env=env).stderr == ""
    assert files(tmp_path / "a") == files(tmp_path / "b")
    assert " $x^$</text>" in (tmp_path / "b/charts/ladder.svg").read_text()


def test_markdown_alone_does_not_load_matplotlib(tmp_path, bytelab):
    ladder(tmp_path / "run")
    done = bytelab("export", "run", "--format", "markdown", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "report.charts" in done.stderr
    assert "matplotlib" not in done.stderr


def test_bars_are_as_long_as_their_medians(tmp_path, render):
    page, _ = render(ladder(tmp_path / "run", noise=0))
    wide = page[page.index('<figure class="chart">') :].partition("</svg>")[0]
    bars = re.findall(r'<path d="M (\S+) \S+ L (\S+) [^"]+z "[^>]*opacity: 0.75', wide)
    lengths = {
        name: float(end) - float(start) for name, (start, end) in zip(SPEEDS, bars, strict=True)
    }
    scale = lengths["solo"] / SPEEDS["solo"]
    assert lengths == pytest.approx({name: scale * gib for name, gib in SPEEDS.items()}, abs=0.2)


def test_markdown_leaves_out_only_enough_folded_tables_to_fit_a_comment():
    def fold(name, rows, **options):
        return Fold(name, [Table(["c"], [[Entry(name * 95)]] * rows)], **options)

    blocks = [fold("a", 100), fold("b", 400), fold("c", 5, minor=True), fold("d", 500, open=True)]
    text = to_markdown.markdown(Document("t", [], [], [Section("s", "s", blocks)]))
    assert len(text) <= to_markdown.COMMENT_LIMIT
    assert re.findall(r"Left out: (\w)", text) == ["b", "c"]
    assert "leaves out 2 folded tables" in text


def test_the_whole_lab_renders_with_every_claim_and_no_dead_link(tmp_path, render):
    measured = {"gib": 5, "metrics": {"latency_p50_ns": 900}}
    run = synthetic_run(tmp_path / "run", builtin(), lambda *_: measured, rounds=2)
    claims = load_claim_definitions(lab.source_root().glob("workloads/*/claims.toml"))
    page, _ = render(replace(run, plan=replace(run.plan, claims=claims)))
    anchors = re.findall(r' id="([^"]+)"', page)
    assert len(anchors) == len(set(anchors))
    assert set(re.findall(r'href="#([^"]+)"', page)) <= set(anchors)
    assert claims
    assert all(f"<small>{claim['id']}</small>" in page for claim in claims)
    assert len(list(tmp_path.glob("out/charts/*.svg"))) > len(run.plan.experiments)


def test_users_text_stays_text_in_html_svg_and_markdown(tmp_path, render):
    body = f"matrix.word = ['{NASTY}', 'plain']"
    definitions = define(tmp_path, body, command="true {word}", title=NASTY, description="1. x")
    failure = {"status": "failed", "reason": f"{NASTY}\n# \x1b[31m"}
    run = synthetic_run(tmp_path / "run", definitions, lambda _, t: 1 if t.round else failure)
    page, markdown = render(add_profiles(run, frame="Vec<u8>::push&"), notices=[NASTY])
    assert "<script>alert" not in page
    assert "\x1b" not in page + markdown
    assert NASTY in unescape(page)
    for picture in tmp_path.glob("out/*/*.svg"):
        ElementTree.parse(picture)
    assert f"word={NASTY}" in "".join(
        ElementTree.parse(tmp_path / "out/charts/trial.svg").getroot().itertext()
    )
    shown = MarkdownIt().enable("table").render(markdown)
    assert not re.search(r"<(script|em|ol)|href=\"http", shown)
    assert f"<td>word={NASTY}</td>" in unescape(shown)


@given(st.text(" !\"#$&'()*+-./1:<=>[\\]_`|~aé\n", min_size=1).filter(str.strip))
def test_any_text_reads_back_from_markdown_as_it_was_written(text):
    section = Section("a", "b", [Text(text), Table(["c"], [[Entry(text)]])])
    parser = MarkdownIt().enable(["table", "strikethrough"])
    shown = parser.render(to_markdown.markdown(Document("d", [], [], [section])))
    wanted = escape(" ".join(text.split())).replace("&#x27;", "'")
    assert f"<p>{wanted}</p>" in shown
    assert f"<td>{wanted}</td>" in shown


def test_an_import_is_shown_with_no_machine_and_no_command(samples, tmp_path, bytelab):
    bytelab("import", samples / "hyperfine/bencher-v1-two.json", "--out", "run")
    markdown = (tmp_path / "run/report/report.md").read_text()
    assert "Nothing is known about the machine." in markdown
    assert "**slower**" in row(markdown, "sleep 0.2")
    assert "bytelab run" not in markdown


def test_a_partial_run_is_marked_and_names_what_it_did_not_reach(tmp_path, render):
    run = ladder(tmp_path / "run")
    write_json(run.path / MANIFEST, {"format": 1})
    lines = (run.path / SAMPLES).read_text().splitlines(keepends=True)
    (run.path / SAMPLES).write_text("".join(lines[:12]) + lines[12][:20])
    page, markdown = render(load_run(run.path))
    assert "This run is partial: 12 of 50 planned trials" in page
    assert "no interval" in row(markdown, "lend")
    (run.path / SAMPLES).write_text("")
    assert "ended before it had results" in render(load_run(run.path))[0]


def test_emulated_figures_are_marked_and_get_no_verdict(tmp_path, render):
    page, markdown = render(ladder(tmp_path / "run", targets=["a", "b"], accel="tcg"))
    assert "(emulated)" in row(markdown, "splice")
    assert not re.search(r'class="tag (faster|slower|same|inconclusive)', page)
    assert "bytelab run ladder.toml --kernel a --kernel b" in markdown


def test_skips_and_failures_are_listed_with_their_reasons(tmp_path, render):
    speeds = {
        "lend": {"status": "skipped", "reason": "no huge pages"},
        "splice": {"status": "timeout", "reason": "it hung"},
    }
    _, markdown = render(ladder(tmp_path / "run", speeds))
    assert "| **skipped** no huge pages | lend " in markdown
    assert "- **1 failed**" in markdown
    assert "**timeout**" in row(markdown, "splice")


def test_two_machines_stand_side_by_side(tmp_path, render):
    amd = add_profiles(ladder(tmp_path / "a", cpu="AMD", noise=0))
    intel = add_profiles(ladder(tmp_path / "b", {"write": 1}, cpu="Intel", noise=0))
    page, markdown = render(amd, intel)
    assert "| cell | AMD | Intel | speed ratio, Intel to AMD |" in markdown
    assert "**slower** 0.500x" in row(markdown, "write")
    assert "Of 4 measurements, Intel is slower in 1 and the same in 3." in markdown
    assert "write (writer) against AMD" in page


def test_profiles_give_shares_counters_and_differentials(tmp_path, render):
    page, markdown = render(add_profiles(ladder(tmp_path / "run", targets=["a", "b"])))
    assert row(markdown, "write (writer)") == "| write (writer) | 60% | 30% | 10% |"
    assert "10% unknown, 7 lost" in markdown
    assert "| write (for each GiB) | 100 | (not counted) |" in markdown
    for rival in ("lend", "write", "a"):
        assert f"<summary>splice (reader) against {rival}</summary>" in page
    assert all((tmp_path / "out" / f).is_file() for f in re.findall(r'src="([^"]+)"', page))


def test_cliffs_are_found_shown_and_shaded(tmp_path, render):
    page, markdown = render(add_cliffs(ladder(tmp_path / "run")))
    assert (
        "The only such cliff is in read, at distances 1 to 31. Move the buffer to offset 64."
        in markdown
    )
    assert "No cliff was confirmed in memcpy." in markdown
    assert page.count("fill: var(--s1); opacity: 0.3") == 3  # the close-up is drawn in two widths


def test_size_by_distance_is_a_heat_map_with_its_table_folded(tmp_path, render):
    points = [{"size": s, "distance": d} for s in (64, 512, 4096) for d in range(8)]
    run = sweep(
        tmp_path / "run", points, lambda size, distance: 1 if size * distance == 4096 else 20
    )
    page, markdown = render(run)
    wide = page[page.index('<figure class="chart">') :].partition("</svg>")[0]
    assert re.findall(r"fill: var\(--h(\d)", wide) == [*"0" * 17, "5", *"0" * 6]
    assert "<details><summary>Table of 24 cells" in markdown


def test_a_long_sweep_is_a_line_even_if_it_names_no_axis(tmp_path, render):
    page, _ = render(sweep(tmp_path / "run", [{"n": n} for n in range(200)], lambda n: n + 1))
    assert re.search(r"fill: none; stroke: var\(--s0\)", page)
    assert ">n</text>" in page
    assert ">n=7</text>" not in page


def test_rendering_again_removes_its_own_stale_pictures_and_nothing_else(tmp_path, render):
    render(add_cliffs(ladder(tmp_path / "old")))
    (tmp_path / "out/charts/mine.svg").touch()
    render(ladder(tmp_path / "new"))
    assert sorted(p.name for p in tmp_path.glob("out/charts/*")) == ["ladder.svg", "mine.svg"]


def test_a_folder_that_is_no_run_is_refused(bytelab):
    assert "not a run directory" in bytelab("report", ".", "--out", "out", status=2).stderr
