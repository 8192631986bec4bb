"""A guest that is lost, while it boots or while cells take turns in it."""

from types import SimpleNamespace

import pytest

from bytelab.targets.guest.boot import GuestLost, console_tail
from bytelab.targets.guest.facts import explain_loss
from bytelab.targets.guest.protocol import RunTrials
from bytelab.targets.guest.target import TimedTarget
from bytelab_analysis.modes import EMULATED, KVM

SIDE = SimpleNamespace(name="k", kernel=None)


@pytest.mark.parametrize(("mode", "boots"), [(EMULATED, 2), (KVM, 1)])
def test_only_an_emulated_boot_is_tried_again_and_each_leaves_its_console(tmp_path, mode, boots):
    def inspect(_):
        raise GuestLost("failed", "it panicked", "Oops")

    launcher = SimpleNamespace(machine=SimpleNamespace(mode=mode), inspect=inspect)
    with pytest.raises(ChildProcessError, match=f"it panicked .see kernels/k.console-{boots}.log"):
        TimedTarget(SIDE, launcher, None).describe(tmp_path)
    assert [log.read_text() for log in (tmp_path / "kernels").iterdir()] == ["Oops"] * boots


def test_a_second_boot_that_comes_up_is_used_and_the_first_is_told_of(tmp_path, capsys):
    losses = [GuestLost("failed", "it panicked", "Oops")]

    def start(_):
        if losses:
            raise losses.pop()
        return "a guest"

    launcher = SimpleNamespace(machine=SimpleNamespace(mode=EMULATED))
    assert TimedTarget(SIDE, launcher, None)._boot(start, tmp_path) == "a guest"
    assert "booting kernel k again: it panicked" in capsys.readouterr().err


class CrashingGuest:
    """It panics whenever `crashes` says so of the cells that it is asked for."""

    def __init__(self, crashes):
        self.crashes = crashes

    def ask(self, request, *_):
        if self.crashes([cell.name for cell, _ in request.trials]):
            raise GuestLost("failed", "it panicked", "Oops")
        return [sample_of(*request.trials[0], "ok", "")]

    def close(self):
        pass


def sample_of(cell, trial, status, reason):
    return SimpleNamespace(trial=trial.id, status=status, reason=reason, footprint=None)


@pytest.mark.parametrize(
    ("crashes", "statuses"),
    [
        (lambda cells: "b" in cells, {"a": "ok", "b": "failed"}),
        (lambda cells: len(cells) > 1, {"a": "failed", "b": "failed"}),
    ],
    ids=["one cell is the cause", "it does not happen again"],
)
def test_a_crash_among_cells_that_take_turns_stays_on_record(tmp_path, crashes, statuses):
    launcher = SimpleNamespace(
        machine=SimpleNamespace(mode=KVM),
        fresh_guest=lambda _: CrashingGuest(crashes),
        session=SimpleNamespace(executor=SimpleNamespace(unmeasured=sample_of)),
    )
    trials = [
        (SimpleNamespace(experiment="e", name=name, turn_ms=4), SimpleNamespace(id=name))
        for name in "ab"
    ]
    target = TimedTarget(SIDE, launcher, RunTrials([], {}, {"k": set()}))
    samples = {sample.trial: sample for (sample,) in target.run(trials, tmp_path)}
    assert {name: sample.status for name, sample in samples.items()} == statuses
    assert "kernels/k.console-1.log" in samples["b"].reason


def test_a_guest_that_printed_nothing_still_leaves_a_log(tmp_path):
    with (tmp_path / "console").open("w+b") as console:
        lost = GuestLost("timeout", "it hung", console_tail(console))
    assert explain_loss(lost, "k", tmp_path) == "it hung (see kernels/k.console-1.log in the run)"
    assert "printed nothing" in (tmp_path / "kernels/k.console-1.log").read_text()
