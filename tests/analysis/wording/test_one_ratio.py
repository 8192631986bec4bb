"""A comparison shows the same number, in the same direction, wherever people read it."""

import html
import io
import re
from dataclasses import replace

import pytest
from click.testing import CliRunner

from authoring import define
from bytelab.commands import compare, gate
from bytelab.commands._publish import show_run
from bytelab.revisions.bisect.conclusion import print_bisection
from bytelab.revisions.judge import judge
from bytelab_analysis.export import export_run
from bytelab_analysis.report import render_report
from bytelab_analysis.revisions.bisection import BISECT, Bisection, Slowdown
from bytelab_analysis.revisions.gate import GATE, GateOutcome
from bytelab_analysis.rundir import write_json
from bytelab_analysis.summary import Summary
from synthetic import synthetic_run

# The metric, what the candidate needs of it beside the baseline's 1, and what people should read.
CASES = [
    ("time", 2.82, "0.355x", "slower", "2.82x"),
    ("time", 0.25, "4.00x", "faster", "0.250x"),
    ("peak_rss_bytes", 2.82, "2.82x", "more", "0.355x"),
    ("user_ns", 0.25, "0.250x", "less", "4.00x"),
]
cases = pytest.mark.parametrize(("metric", "amount", "figure", "word", "inverse"), CASES)


def measured(folder, metric, amount_of, body="", **options):
    def measure(cell, trial):
        amount = round(10**9 * amount_of(cell, trial))
        return {"ns": amount} if metric == "time" else {"ns": 10**9, "metrics": {metric: amount}}

    folder.mkdir(exist_ok=True)
    definitions = define(folder, body, command="true", metric=metric)
    return synthetic_run(folder / "run", definitions, measure, 20, **options)


def as_builds(run, kind):
    builds = dict.fromkeys(run.plan.targets, "build")
    plan = replace(run.plan, kind=kind, target_kinds=builds)
    return replace(run, plan=plan, samples=[s for s in run.samples if not s.control])


def page(*runs):
    render_report(runs, out := runs[-1].path / "page")
    body = re.sub(r"(?s)<(svg|style|script)\b.*?</\1>", "", (out / "index.html").read_text())
    return html.unescape(re.sub(r"<[^>]*>", " ", body))


def written(run):
    texts = {"page": page(run)}
    for name in ("markdown", "summary"):
        export_run(run, name, out := io.StringIO())
        texts[name] = out.getvalue()
    return texts


def require_agreement(media, figure, word, inverse):
    """A bisection gives its figure in a sentence, "over 20 rounds", and the rest with a word."""
    opposite = {"slower": "faster", "faster": "slower", "more": "less", "less": "more"}[word]
    for name, text in media.items():
        assert figure in text, (name, text)
        assert not re.search(rf"(?<![\d.]){re.escape(inverse)}", text), (name, text)
        beside = re.findall(rf"(\w+)\W+{figure}(?: \([^)]*\))? *(\w*)", text)
        words = {each for pair in beside for each in pair}
        assert word in words or "over" in words, (name, text)
        assert not words & {opposite, "better", "worse"}, (name, text)


@cases
def test_a_cell_against_its_baseline(tmp_path, capsys, metric, amount, figure, word, inverse):
    amounts = [1, amount]
    run = measured(tmp_path, metric, lambda c, _: amounts[c.params["n"]], "matrix.n = [0, 1]")
    run.plan.fail_on_regression = True
    show_run(run)
    out, err = capsys.readouterr()
    media = {"terminal": out, **written(run)} | ({"regressions": err} if amount > 1 else {})
    require_agreement(media, figure, word, inverse)


@cases
def test_a_kernel_against_the_first(tmp_path, capsys, metric, amount, figure, word, inverse):
    amounts = {"stock": 1, "quiet": amount}
    run = measured(tmp_path, metric, lambda _, t: amounts[t.target], targets=amounts, accel="kvm")
    show_run(run)
    require_agreement({"terminal": capsys.readouterr().out, **written(run)}, figure, word, inverse)


@cases
def test_a_run_against_an_earlier_one(tmp_path, metric, amount, figure, word, inverse):
    old = measured(tmp_path / "old", metric, lambda *_: 1)
    new = measured(tmp_path / "new", metric, lambda *_: amount)
    terminal = CliRunner().invoke(compare.command, [str(old.path), str(new.path)]).output
    require_agreement({"terminal": terminal, "page": page(old, new)}, figure, word, inverse)


@cases
def test_a_gate(tmp_path, monkeypatch, metric, amount, figure, word, inverse):
    amounts = {"base": 1, "head": amount}
    run = measured(tmp_path, metric, lambda _, t: amounts[t.target], targets=amounts)
    run = as_builds(run, "gate")
    outcome = GateOutcome("a" * 40, "b" * 40, run.plan.margin, judge(Summary(run)))
    write_json(run.path / GATE, outcome)
    monkeypatch.setattr("bytelab.revisions.gate.running.run_gate", lambda *_: (run, outcome))
    terminal = CliRunner().invoke(gate.command, ["main", f"--out={tmp_path / 'unused'}"]).output
    require_agreement({"terminal": terminal, **written(run)}, figure, word, inverse)


@pytest.mark.parametrize(("metric", "amount", "figure", "word", "inverse"), CASES[::2])
def test_a_bisection(tmp_path, capsys, metric, amount, figure, word, inverse):
    parent, culprit = "1" * 12, "2" * 12
    amounts = {parent: 1, culprit: amount}
    run = measured(tmp_path, metric, lambda _, t: amounts[t.target], targets=amounts)
    run = as_builds(run, "bisect")
    [cell] = judge(Summary(run))
    ends = parent, culprit, cell.experiment, cell.cell, cell.metric, run.plan.margin, cell.ratio
    slowdowns = [Slowdown(culprit, "Copy twice", parent, cell.ratio)]
    write_json(run.path / BISECT, found := Bisection("found", culprit, *ends, slowdowns=slowdowns))
    print_bisection(found, run)
    require_agreement({"terminal": capsys.readouterr().out, **written(run)}, figure, word, inverse)
