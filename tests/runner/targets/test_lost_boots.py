"""A guest that is lost before it has booted."""

from types import SimpleNamespace

import pytest

from bytelab.targets.guest.boot import GuestLost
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
