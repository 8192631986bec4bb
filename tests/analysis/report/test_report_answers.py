"""What the report says, and that it never disagrees with itself."""

import re
import shutil
from dataclasses import replace
from itertools import permutations

import pytest

from authoring import define
from bytelab.experiments import catalogue
from bytelab_analysis.document.blocks import Figure, Fold, Headlines, Section, Table, Text, walk
from bytelab_analysis.document.to_markdown import markdown
from bytelab_analysis.model import cell_name
from bytelab_analysis.report import render_report
from bytelab_analysis.report.outline import build_document
from bytelab_analysis.report.sections.glossary import TERMS
from bytelab_analysis.rundir import load_run
from folders import FROZEN
from report_runs import (
    add_profiles,
    bisected,
    counted_run,
    ladder,
    passed_gate,
    roundtrips,
    sweep,
    transports,
    with_claims,
)
from synthetic import synthetic_run

RULE = re.compile(r"whole interval above ([\d.]+)x or below 1/\1 ")
CLAIM_RULE = re.compile(r"interval (lies above|lies below|stays under|spans) the ([\d.]+)x (\w+)")
VERDICTS = {"faster": "above", "more": "above", "slower": "below", "less": "below"}
VERDICTS |= {"same": "between", "inconclusive": "across"}


def text_of(*runs):
    return markdown(build_document(runs))


def replanned(run, **fields):
    return replace(run, plan=replace(run.plan, **fields))


def check_verdicts(*runs):
    """Reads each verdict, its interval and the rule under its table, and counts them."""
    checked = 0
    for parent in walk(build_document(runs).sections):
        blocks = parent.blocks if isinstance(parent, Fold | Section) else []
        notes = " ".join(block.text for block in blocks if isinstance(block, Text))
        rows = [row for b in blocks if isinstance(b, Table) and not b.prose for row in b.rows]
        for entry in (entry for row in rows if not isinstance(row, str) for entry in row):
            if entry.tag in VERDICTS:
                [upper] = {float(edge) for edge in RULE.findall(notes)}
                lower = 1 / upper
                low, high = (float(end.replace(",", "")) for end in entry.detail.split(" to "))
                inside = "between" if lower <= low and high <= upper else "across"
                place = "above" if low > upper else "below" if high < lower else inside
                assert place == VERDICTS[entry.tag], entry
                checked += 1
    return checked


def check_claims_and_findings(run):
    """A claim's reasons hold for intervals beside it, and a finding clears the margin."""
    checked, blocks = 0, [*walk(build_document([run]).sections)]
    rows = [row for b in blocks if isinstance(b, Table) and b.prose for row in b.rows]
    for entry in (row[-1] for row in rows if not isinstance(row, str)):
        printed = re.findall(r"x \(([\d.]+) to ([\d.]+)\)", entry.text)
        intervals = [(float(low), float(high)) for low, high in printed]
        for side, edge, purpose in CLAIM_RULE.findall(entry.detail):
            sides = {"lies above": [low >= float(edge) for low, _ in intervals]}
            sides["lies below"] = sides["stays under"] = [h <= float(edge) for _, h in intervals]
            sides["spans"] = [low <= float(edge) <= high for low, high in intervals]
            assert any(sides[side]), entry
            holds = (side == "lies above") == (purpose == "needed")
            verdict = (
                "inconclusive" if side == "spans" else "reproduced" if holds else "contradicted"
            )
            assert entry.tag.startswith(verdict), entry
            checked += 1
    for finding in (item for b in blocks if isinstance(b, Headlines) for item in b.items):
        if re.fullmatch(r"\S+x (faster|slower)", finding.figure):
            low, high = map(float, finding.interval.split()[-3::2])
            is_gain = "faster" in finding.figure or finding.anchor == "cliffs"
            assert (low if is_gain else 1 / high) >= 1 + run.plan.margin, finding
            checked += 1
    return checked


@pytest.mark.slow
def test_every_verdict_of_the_sample_runs_and_their_pairs_follows_from_what_is_printed(
    samples, tmp_path
):
    for archive in (samples / "runs").glob("*.tar.xz"):
        shutil.unpack_archive(archive, tmp_path)
    plans = [*tmp_path.glob("*/plan.json"), *(samples / "runs").glob("*/plan.json")]
    runs = [load_run(plan.parent) for plan in sorted(plans)]
    assert len(runs) > 1
    assert sum(check_verdicts(*pair) for pair in permutations(runs, 2)) > 1000
    assert sum(map(check_verdicts, runs)) > 400
    assert sum(map(check_claims_and_findings, runs)) > 30


@pytest.mark.parametrize("margin", [0.01, 0.05, 0.2])
def test_verdicts_at_the_very_edge_of_any_margin_follow_from_what_is_printed(tmp_path, margin):
    steps = [1 + hair for hair in (-3e-3, -3e-4, -3e-5, 3e-5, 3e-4, 3e-3)]
    speeds = [1, *(step * (1 + margin) ** power for step in steps for power in (1, -1))]
    definitions = define(tmp_path, f"matrix.n = {[*range(len(speeds))]}", command="true {n}")
    run = synthetic_run(tmp_path / "run", definitions, lambda c, _: speeds[c.params["n"]], noise=0)
    assert check_verdicts(replanned(run, margin=margin)) == len(speeds)


def test_verdicts_in_other_metrics_and_of_counts_follow_from_what_is_printed(tmp_path):
    assert check_verdicts(roundtrips(tmp_path / "a")) >= 8
    assert check_verdicts(counted_run(tmp_path / "b")) >= 8
    assert check_verdicts(load_run(FROZEN / "run-1"))
    assert check_claims_and_findings(with_claims(ladder(tmp_path / "c"))) == 2


def test_a_change_between_runs_says_that_its_interval_was_widened(tmp_path):
    runs = ladder(tmp_path / "a"), ladder(tmp_path / "b", {"write": 1})
    assert re.search(r"\*\*slower\*\* 0\.\d+x \(.*\) \*widened for 4 comparisons", text_of(*runs))
    assert check_verdicts(*runs) > 4


def test_a_finding_says_what_was_compared_how_much_it_gave_and_what_to_do(tmp_path):
    run = ladder(tmp_path / "run", noise=0)
    words = {"labels": {"lend": "vmsplice()", "write": "a plain write"}}
    told = replace(run.plan.experiments[0], advice={"lend": "Use vmsplice."}, **words)
    assert (
        "- **4.00x faster** (95% CI 4.00 to 4.00). A ladder: At 8.00 GiB/s, vmsplice() beat "
        "a plain write. A reader that throws the bytes away unread reached 32.0 GiB/s. "
        "Use vmsplice."
    ) in text_of(replanned(run, experiments=[told]))


def test_a_finding_names_the_conditions_under_which_it_holds(tmp_path):
    body = """matrix = { via = ["pipe", "shm"], size = [1, 2, 4] }
        baseline.via = "pipe"
        labels = { "via=pipe" = "a pipe", "via=shm" = "a ring", size = "message size" }
        advice.via = "Switch." """
    definitions = define(tmp_path, body, command="true {via} {size}", x="size")

    def speed(cell, _):
        return cell.params["size"] * (3 if cell.params["via"] == "shm" else 1)

    text = text_of(synthetic_run(tmp_path / "run", definitions, speed, noise=0))
    assert "At 12.0 GiB/s, a ring beat a pipe (both: message size 4). Switch." in text


def test_a_claim_explains_the_names_of_its_cells(tmp_path):
    run = with_claims(ladder(tmp_path / "run"))
    told = replace(run.plan.experiments[0], labels={"lend": "vmsplice()", "solo": "one thread"})
    assert "“lend”: vmsplice().)" in text_of(replanned(run, experiments=[told]))


@pytest.mark.parametrize(("rival", "tip"), [((1, 4), "1 other may yet"), ((1, 1), "Prefer “n=0”")])
def test_a_baseline_is_recommended_only_once_no_rival_can_beat_it(tmp_path, rival, tip):
    speeds = [(2, 2), (1, 1), rival]
    definitions = define(tmp_path, "matrix.n = [0, 1, 2]", command="true {n}")
    run = synthetic_run(
        tmp_path / "run", definitions, lambda c, t: speeds[c.params["n"]][t.round % 2], noise=0
    )
    assert tip in text_of(run)


def test_a_name_with_no_label_is_explained_by_its_command(tmp_path):
    body = 'cell = [{ name = "c" }, { name = "c-offset", command = "read --offset 32" }]'
    run = synthetic_run(tmp_path / "run", define(tmp_path, body, command="read"), lambda *_: 1)
    assert "“c” came within 5% of “c-offset” (--offset 32)" in text_of(run)


def test_an_open_comparison_says_how_far_it_got(tmp_path):
    text = text_of(ladder(tmp_path / "run", {"lend": 2}, noise=0.2))
    assert re.search(r"\*\*no verdict\*\*.*within \d+% either way", text)
    assert re.search(r"\| \*\*inconclusive\*\* .*\*within \d+% either way", text)


def test_a_ratio_that_is_not_the_quotient_of_the_medians_says_why_beside_it(tmp_path):
    speeds = {0: [1, 1, 1, 4, 4, 4, 4], 1: [2, 2, 2, 2, 8, 8, 8]}
    definitions = define(tmp_path, "matrix.n = [0, 1]", command="true {n}")
    run = synthetic_run(
        tmp_path / "run", definitions, lambda c, t: speeds[c.params["n"]][t.round], 7, noise=0
    )
    assert re.search(r"2.00x \(.*round by round; the medians alone give 0.500x", text_of(run))


def test_a_finding_with_both_medians_says_why_its_ratio_is_not_their_quotient(tmp_path):
    speeds = {0: [2, 2, 2, 2, 8, 8, 8], 1: [1, 1, 1, 1.5, 4, 4, 4]}
    definitions = define(tmp_path, "matrix.n = [0, 1, 2]", command="true {n}")

    def measure(cell, trial):
        return speeds[min(cell.params["n"], 1)][trial.round % 7]

    text = text_of(synthetic_run(tmp_path / "run", definitions, measure, 21, noise=0))
    assert re.search(r"0.500x slower.*Against its 2.00 GiB/s.*gave 1.50 GiB/s\. The ratio is", text)


def test_a_way_to_move_bytes_says_why_its_lead_is_not_the_quotient_of_the_medians(tmp_path):
    def measure(cell, trial):
        speeds = [4, 4, 4, 6, 16, 16, 16] if cell.params["via"] == "shm" else [1, 1, 1, 4, 4, 4, 4]
        return speeds[trial.round % 7]

    definitions = catalogue.resolve(["transport-stream"])
    text = text_of(synthetic_run(tmp_path / "run", definitions, measure, 21, noise=0))
    assert re.search(r"The plain way gave .*\. The ratio is taken round by round", text)
    assert re.search(r"\| small messages.*4.00x.*The ratio is taken round by round", text)
    assert "The ratio is taken" not in text_of(transports(tmp_path / "steady"))


def test_the_worst_noise_includes_the_points_of_sweeps(tmp_path):
    definitions = define(tmp_path, command="true")

    def measure(cell, _):
        return [
            {"point": {"n": n}, "gib": 1.43 if cell.control and n == 3 else 1} for n in range(9)
        ]

    text = text_of(synthetic_run(tmp_path / "run", definitions, measure, noise=0))
    assert "43% at worst (trial n=3)" in text
    assert "9 comparisons of a command with itself gave 1 false alarm." in text


def test_a_busy_machine_and_the_runs_own_margin_are_stated_at_the_top(tmp_path):
    run = replanned(ladder(tmp_path / "run"), margin=0.02)
    run.manifest["load"] = {"cpus": 2, "other_cpus": 1.9}
    top = text_of(run).partition("Findings")[0]
    assert "A difference under 2% counts as none" in top
    assert "other programs used 1.9 of 2 CPUs" in top


def test_a_claim_and_a_step_that_seem_to_clash_say_why_beside_both(tmp_path):
    cells = {"write": "", "lend": "--huge", "shifted": "--offset 16", "both": "--huge"}
    body = "\n".join(
        f'[[experiment.cell]]\nname = "{n}"\ncommand = "w {o}"' for n, o in cells.items()
    )
    speeds = {"write": 1, "lend": 2, "shifted": 4, "both": 2}
    definitions = define(tmp_path, body, name="ladder", chain=True)
    run = synthetic_run(tmp_path / "run", definitions, lambda cell, _: speeds[cell.name])
    text = text_of(with_claims(run))
    assert text.count("but it also drops --offset 16, so it is another comparison.") == 2
    assert "**reproduced, but smaller**" in text


def test_further_metrics_stand_side_by_side_each_with_its_verdict(tmp_path):
    lines = text_of(roundtrips(tmp_path / "run")).splitlines()
    cells = next(line for line in lines if line.startswith("| via=shm,size=64 |")).split(" | ")
    assert cells[1:5] == [
        "500 ns (500 to 500)",
        "**less** 0.100x (0.100 to 0.100)",
        "9.00 µs (9.00 to 9.00) **same** 1.00x (1.00 to 1.00)",
        "2.00 ns/B (2.00 to 2.00) **more** 2.00x (2.00 to 2.00)",
    ]


def test_counts_are_never_shown_as_speed(tmp_path):
    run = counted_run(tmp_path / "run")
    run.plan.accel = "count"
    text = text_of(run).partition("How it was measured")[0]
    assert "Against stock, patched does less work in 4 of 4 cells" in text
    assert "where patched has, in kernel instructions, 0.500x (0.500 to 0.500) less" in text
    assert "**0.250x less**" in text
    assert "16.0 instr/B" in text
    assert "kernel instructions · on stock: At 8.00 instr/B" in text
    assert "Time it before you act" in text
    assert "--kernel patched --accel count" in text
    assert not re.search("GiB/s|faster|slower|CPU time|95%", text)


def test_two_runs_open_with_the_winner_the_claims_and_the_differences_that_matter(tmp_path):
    slow = {"write": 1, "lend": 0.5, "splice": 16, "solo": 32}
    runs = [
        with_claims(ladder(tmp_path / n, s, n, noise=0)) for n, s in (("AMD", {}), ("Arm", slow))
    ]
    for run in runs:
        run.manifest["programs"] = {"pv": run.name * 16}
    top = text_of(*runs).partition("How far to trust")[0]
    assert "Arm did not run the same programs as AMD" in top
    assert "- **0.500x slower** (typically). The ladder experiments: Arm loses to AMD." in top
    assert (
        "| vmsplice beats write. (lend) | **reproduced, but smaller** | **contradicted** |" in top
    )
    assert "| CPU | AMD | Arm |" in top
    assert "in ladder at “lend”, where Arm is 0.0625x (0.0625 to 0.0625) slower" in top
    assert "AMDAMD" not in top


def test_a_passed_gate_explains_its_inconclusive_cell_and_asks_for_no_rerun(tmp_path):
    text = text_of(passed_gate(tmp_path / "run"))
    assert "Passed:" in text
    assert "**inconclusive**" in text
    assert "a cell can pass and yet be inconclusive" in text
    assert not re.search("got a verdict|could hide|run again", text)


def test_a_bisection_says_which_commit_is_which_and_links_to_its_flamegraphs(tmp_path):
    top = text_of(bisected(tmp_path / "run")).partition("How far to trust")[0]
    assert "222222222222 is the culprit's parent and 333333333333 is the culprit" in top
    assert "(#profile-ladder)" in top


def test_a_run_of_transports_opens_with_its_decisions(tmp_path):
    text = text_of(transports(tmp_path / "run"))
    assert (
        "- **4.00x faster** (95% CI 4.00 to 4.00). Which way for small messages (64 B each): The "
        "best median is 4.00 GiB/s, by a ring in shared memory. The plain way gave 1.00 GiB/s by "
        "pipe. Use it if you accept its catch: you write the ring"
    ) in text
    assert "x apart" not in text


def test_the_labs_own_experiments_have_words_for_every_name_that_is_no_number():
    unexplained = set()
    for definition in catalogue.builtin():
        experiment = definition.experiment
        for cell, _ in definition.cells:
            for key, value in cell.params.items():
                part = cell_name({key: value})
                if not (str(value)[0].isdigit() or part in experiment.labels):
                    unexplained.add(f"{experiment.name} {part}")
    assert unexplained == set()


def test_a_differential_shows_and_ranks_what_vanished(tmp_path):
    run = add_profiles(ladder(tmp_path / "run"))
    for path in run.path.glob("profiles/*.folded"):
        if "_[k] 600" in (stacks := path.read_text()):
            path.write_text(stacks.replace("copy_from_user", "alloc_page"))
    render_report([run], tmp_path / "out")
    assert (
        "| <code>alloc_page</code> | 60.0% | not seen | \\-60.0 points |\n"
        "| <code>copy_from_user</code> | not seen | 40.0% | \\+40.0 points |"
    ) in (tmp_path / "out/report.md").read_text()
    picture = next(tmp_path.glob("out/flamegraphs/*-baseline-before.svg")).read_text()
    red, blue = re.search(r'alloc_page \(.*?fill="rgb\((\d+),\d+,(\d+)', picture).groups()
    assert int(blue) > int(red)


def test_each_term_is_defined_where_it_first_appears_and_in_the_glossary(tmp_path):
    text = text_of(ladder(tmp_path / "run"), sweep(tmp_path / "b", [{"n": 1}], lambda n: n))
    for term in ("cell", "control", "baseline", "delivered", "discarded"):
        assert text.count(TERMS[term]) == 2
        sections = text.split("\n## ")
        first = next(s for s in sections if re.search(rf"\b{term}s?\b", s, re.I))
        assert TERMS[term] in first


def test_the_labs_own_cells_get_plain_names_in_a_run_of_format_1():
    text = text_of(load_run(FROZEN / "run-1"))
    assert "| write-read (plain write() into read()) |" in text


@pytest.mark.parametrize(("step", "figure"), [(1, "**4.00x apart**"), (0, "**no difference**")])
def test_a_scan_gets_its_chart_and_a_finding_on_its_range(tmp_path, step, figure):
    definitions = define(tmp_path, "matrix.n = [0, 1, 2, 3]", command="true {n}", x="n")
    run = synthetic_run(
        tmp_path / "run", definitions, lambda c, _: 1 + step * c.params["n"], noise=0
    )
    assert figure in text_of(run)
    [chart] = [b.chart for b in walk(build_document([run]).sections) if isinstance(b, Figure)]
    assert chart.panels[0].names == ["0", "1", "2", "3"]


def test_a_range_that_noise_could_make_is_no_finding(tmp_path):
    definitions = define(tmp_path, "matrix.n = [0, 1, 2, 3]", command="true {n}", x="n")
    run = synthetic_run(tmp_path / "run", definitions, lambda *_: 1, noise=0.5)
    assert re.search(r"\*\*no verdict\*\*.*The gap may be noise", text_of(run))
