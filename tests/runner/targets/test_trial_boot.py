"""Whether KVM works, with scripts in the places of QEMU under KVM and of QEMU emulating."""

from types import SimpleNamespace

import pytest

from bytelab.targets.guest import trial_boot
from bytelab.targets.guest.qemu import Machine
from bytelab_analysis.modes import KVM

BOOTED = "echo Unable to mount root fs"
UNTIL_RIVAL = "until [ -e rival ]; do sleep 0.01; done"


@pytest.mark.parametrize(
    ("under_kvm", "emulated", "problem"),
    [
        (BOOTED, "exec sleep 600", None),
        (f"{UNTIL_RIVAL}; {BOOTED}", "touch rival; exec sleep 600", None),
        ("exec sleep 600", BOOTED, "it hung before it printed anything"),
        (
            "echo Booting; touch said; exec sleep 600",
            "until [ -e said ]; do sleep 0.01; done",
            "it hung after “Booting”",
        ),
        (
            "echo Linux... KVM internal error. Suberror: 1; echo RAX=0",
            "exec sleep 600",
            "(KVM internal error. Suberror: 1)",
        ),
    ],
    ids=["quick", "late on a slow host", "silent", "stuck", "refused"],
)
def test_kvm_fails_only_if_it_stands_still_for_a_whole_emulated_boot(
    monkeypatch, tmp_path, under_kvm, emulated, problem
):
    def command(_kernel, machine, _image):
        return ["sh", "-c", under_kvm if machine.mode is KVM else emulated]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(trial_boot, "bare_command", command)
    monkeypatch.setattr(trial_boot, "_HEAD_START_S", 0.05)
    (tmp_path / "image").touch()
    kernel = SimpleNamespace(image=tmp_path / "image")
    found = trial_boot.why_kvm_fails(kernel, Machine(KVM, [0], 640), insistent=False)
    assert problem in found if problem else found is None
