"""A kind of target carries its own properties, and nothing is taken for a kernel unasked."""

import json
from dataclasses import replace
from itertools import groupby

import pytest

from authoring import define
from bytelab.driver import resume_run, start_run
from bytelab.plan import build_plan
from bytelab.targets.factory import OPENERS
from bytelab.targets.host import HostTarget
from bytelab.trust.soundness import require_sound
from bytelab_analysis.decisions.regressions import guarded_comparisons
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import Plan
from bytelab_analysis.report import render_report
from bytelab_analysis.rundir import MANIFEST, PLAN, SAMPLES, load_run
from bytelab_analysis.summary import Summary
from bytelab_analysis.target_kinds import HOST, KERNEL, TARGET_KINDS, TargetKind
from synthetic import synthetic_run

TIME_ZONE = TargetKind("time-zone", shares_host=True, comparison="time-zone", flag="--time-zone")


class ZoneTarget(HostTarget):
    def as_run(self, cell):
        return replace(cell, env=cell.env | {"TZ": self.name})


def open_zones(names, plan, session):
    return [ZoneTarget(name, session.executor_for()) for name in names]


@pytest.fixture
def _time_zones(monkeypatch):
    monkeypatch.setitem(TARGET_KINDS, TIME_ZONE.name, TIME_ZONE)
    monkeypatch.setitem(OPENERS, TIME_ZONE, open_zones)


@pytest.fixture
def definitions(tmp_path):
    """Two cells, which report the hour in which the epoch began."""
    script = tmp_path / "hour.sh"
    record = '{\\"ns\\": 1000, \\"facts\\": {\\"hour\\": \\"$(date -d @0 +%H)\\"}}'
    script.write_text(f'echo "{record}" >&$BYTELAB_REPORT_FD\n')
    return define(tmp_path, "matrix.n = [1, 2]", command=f"bash {script} {{n}}", timer="self")


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.usefixtures("_time_zones")
def test_a_new_kind_is_run_resumed_compared_and_reported(definitions, tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    zones = dict.fromkeys(["UTC-3", "UTC-9"], TIME_ZONE.name)
    plan = build_plan(definitions, 2, targets=["native", *zones], target_kinds=zones)
    require_sound(plan, "the plan")
    path = start_run(plan, tmp_path / "run").path
    kept = (path / SAMPLES).read_text().splitlines(keepends=True)[:4]
    (path / SAMPLES).write_text("".join(kept))
    run = resume_run(path)

    assert (run.partial, run.failed, len(run.samples)) == (False, False, len(plan.trials))
    hours = {(sample.target, sample.facts["hour"]) for sample in run.samples}
    assert hours == {("native", "00"), ("UTC-3", "03"), ("UTC-9", "09")}
    across = [(c.kind, c.baseline.target) for c in guarded_comparisons(Summary(run))]
    assert across == [("time-zone", "native")] * 4
    render_report([run], tmp_path / "report")
    assert "--time-zone UTC-3 --time-zone UTC-9" in (tmp_path / "report/report.md").read_text()


@pytest.mark.usefixtures("_time_zones")
def test_targets_on_the_host_take_turns_and_a_kernel_has_its_round_to_itself(definitions):
    targets = ["native", "stock", "UTC-3"]
    plan = build_plan(definitions, 1, 1, targets, {"UTC-3": TIME_ZONE.name})
    on_host, in_guest = plan.trials[:6], plan.trials[6:]
    turns = [{t.target for t in trials} for _, trials in groupby(on_host, lambda t: t.cell)]
    assert turns == [{"native", "UTC-3"}] * 3
    assert [trial.target for trial in in_guest] == ["stock"] * 3


def test_the_host_after_a_kernel_is_compared_as_a_kernel(definitions, tmp_path):
    run = synthetic_run(tmp_path / "run", definitions, lambda *_: 1, targets=["stock", "native"])
    assert {c.kind for c in Summary(run).comparisons if c.across_targets} == {"kernel"}


@pytest.mark.parametrize("version", [1, 3])
def test_a_saved_plan_without_kinds_has_the_host_and_kernels(definitions, tmp_path, version):
    path = synthetic_run(tmp_path / "a", definitions, lambda *_: 1, targets=["native", "x"]).path
    edit(path / PLAN, target_kinds={})
    edit(path / MANIFEST, format=version)
    plan = load_run(path).plan
    assert [plan.kind_of(target) for target in plan.targets] == [HOST, KERNEL]


def test_a_target_of_no_known_kind_is_refused(definitions, tmp_path):
    with pytest.raises(InputError, match="does not say what the target 'stock' is"):
        Plan(1, 1, [], [], [], targets=["stock"]).kind_of("stock")
    path = synthetic_run(tmp_path / "run", definitions, lambda *_: 1, targets=["stock"]).path
    edit(path / PLAN, target_kinds={"stock": "toaster"})
    with pytest.raises(InputError, match="damaged: no kind of target is called 'toaster'"):
        load_run(path)


def test_a_build_that_is_named_like_a_kernel_is_not_booted(definitions, tmp_path):
    plan = build_plan(definitions, 1, targets=["stock"], target_kinds={"stock": "build"})
    with pytest.raises(InputError, match="the build 'stock' is gone"):
        start_run(plan, tmp_path / "run")


@pytest.mark.usefixtures("_time_zones")
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("../x", "time-zone"),
        ("stock@../x", "kernel"),
        ("nonesuch", "kernel"),
        ("stock", "build"),
        ("stock", "host"),
    ],
)
def test_a_plan_is_unsound_with_a_name_that_its_kind_cannot_have(definitions, name, kind):
    require_sound(build_plan(definitions, 1, targets=["native", "stock@fix"]), "theirs")
    plan = build_plan(definitions, 1, targets=[name], target_kinds={name: kind})
    with pytest.raises(InputError, match=f"damaged: no {kind} is called"):
        require_sound(plan, "theirs")
