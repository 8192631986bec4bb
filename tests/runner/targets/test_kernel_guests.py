"""Real guests of one real kernel, `stock`, which is built first if the cache lacks it."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from bytelab.execute.digests import sha256
from bytelab.kernels import store
from bytelab.kernels.build import build_kernel
from bytelab.kernels.variants import find_variant
from bytelab.targets.guest.qemu import QEMU
from bytelab_analysis.grouping import footprints
from bytelab_analysis.rundir import load_run

pytestmark = pytest.mark.vm

EMULATED = ("--kernel", "stock", "--accel", "tcg", "--out", "run")
# Whatever goes wrong in the lab, these scripts must never act on the machine that runs the tests.
ONLY_IN_A_GUEST = "grep -q bytelab@bytelab /proc/version || exit 1; "


@pytest.fixture(scope="module", autouse=True)
def stock():
    return build_kernel("stock", None, print)


@pytest.fixture(autouse=True)
def qemus(tmp_path, monkeypatch):
    """Lists the QEMUs of this test, by a mark in their environment. None may outlive it."""
    monkeypatch.setenv("KERNEL_TEST", str(tmp_path))

    def running():
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                marked = f"KERNEL_TEST={tmp_path}\0".encode() in (process / "environ").read_bytes()
                if marked and (process / "comm").read_text().startswith("qemu"):
                    found.append(process)
        return found

    yield running
    wait_until(lambda: not running())


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def write_experiment(folder, timeout_s=60, **scripts):
    cells = "".join(
        f"[[experiment.cell]]\nname = '{name}'\ncommand = '''{ONLY_IN_A_GUEST}{script}'''\n"
        for name, script in scripts.items()
    )
    header = f"[[experiment]]\nname = 'mine'\nshell = true\ntimeout_s = {timeout_s}\n"
    (folder / "mine.toml").write_text(header + cells)
    return folder / "mine.toml"


def put_qemu_behind(tmp_path, script):
    """The environment in which `script` runs first whenever the lab starts QEMU."""
    wrapper = tmp_path / "tools" / QEMU
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/bash\n{script}\nexec {shutil.which(QEMU)} "$@"\n')
    wrapper.chmod(0o755)
    return {"PATH": f"{wrapper.parent}:{os.environ['PATH']}"}


def test_kernels_alternate_and_each_is_checked_from_inside(bytelab, tmp_path):
    kernels = ("--kernel", "stock", "--kernel", "no-mitigations", "--accel", "tcg")
    bytelab("run", "gup-pin", *kernels, "--rounds", 2, "--no-profile", "--out", "run")
    run = load_run(tmp_path / "run")
    assert {(s.status, s.accel) for s in run.samples} == {("ok", "tcg")}
    assert all(bool(s.facts["huge_bytes"]) == (s.params["pages"] == "huge") for s in run.samples)
    boots = list(dict.fromkeys((s.round, s.target) for s in run.samples))
    assert [number for number, _ in boots] == sorted(number for number, _ in boots)
    assert len(boots) == 4
    seen = {name: target["settings"] for name, target in run.manifest["targets"].items()}
    assert (seen["stock"]["psi"], seen["stock"]["mitigations"]) == ("on", "on")
    assert seen["no-mitigations"]["mitigations"] == "off"
    assert "CONFIG_GUP_TEST=y" in (run.path / "kernels/stock.config").read_text()


def test_boot_options_take_effect(bytelab, tmp_path):
    variants = ("no-rep-movsb", "no-avx", "thp-never", "no-init-on-alloc")
    kernels = [word for name in variants for word in ("--kernel", name)]
    chosen = ("gup-pin", "--where", "pages=huge", "--rounds", 1, "--no-profile")
    bytelab("run", *chosen, *kernels, "--accel", "tcg", "--out", "run")
    run = load_run(tmp_path / "run")
    assert "erms" not in run.manifest["targets"]["no-rep-movsb"]["cpu"]["flags"]
    assert "avx2" not in run.manifest["targets"]["no-avx"]["cpu"]["flags"]
    assert {s.target for s in run.samples if s.status == "skipped"} == {"thp-never"}


@pytest.mark.parametrize("accel", ["tcg", "count"])
def test_an_environment_takes_effect_in_a_guest(bytelab, tmp_path, accel):
    chosen = ("fsread-languages", "--where", "name=c", "--rounds", 1, "--no-profile")
    environments = ("--environment", "system", "--environment", "mimalloc")
    bytelab("run", *chosen, "--kernel", "stock", *environments, "--accel", accel, "--out", "run")
    samples = load_run(tmp_path / "run").samples
    offsets = {(s.target, s.facts["buffer_offset"] == 16) for s in samples}
    assert offsets == {("stock+system", True), ("stock+mimalloc", False)}
    checked = {(s.target, s.footprint.unaffected) for s in samples if s.footprint}
    assert checked == {("stock+mimalloc", "")}


def test_a_guest_profile_has_kernel_symbols_and_sees_psi(bytelab, tmp_path):
    bytelab("run", "kernel-wakeup", *EMULATED, "--rounds", 1)
    stacks = "".join(path.read_text() for path in tmp_path.glob("run/profiles/**/*.folded"))
    assert ";pipe_write" in stacks
    assert ";psi_" in stacks
    assert "nmi_handle" not in stacks


def test_a_users_program_runs_in_its_folder_and_cannot_change_the_host(bytelab, tmp_path):
    folder = tmp_path / "mes données, 1"
    folder.mkdir()
    (folder / "input").write_text("hello")
    (folder / "program").write_text("#!/bin/sh\ngrep hello input && echo changed > input\n")
    (folder / "program").chmod(0o755)
    experiment = write_experiment(
        folder,
        program="echo hello >> input; ./program",
        offline='test "$(ls /sys/class/net)" = lo',
        disk="stat -f -c %T {scratch} | grep ext",
    )
    with experiment.open("a") as file:
        file.write(
            "[[experiment.cell]]\nname = 'prepared'\n"
            f"prepare = '{ONLY_IN_A_GUEST}cp /bin/true made'\ncommand = './made'\n"
        )
    bytelab("run", experiment, *EMULATED, "--rounds", 1, "--no-profile")
    run = load_run(tmp_path / "run")
    assert {s.status for s in run.samples} == {"ok"}
    seen = {name: footprint.programs for (_, name, _), footprint in footprints(run).items()}
    assert seen["program"]["./program"].sha256 == sha256(str(folder / "program"))
    assert seen["prepared"]["./made"].sha256 == sha256("/bin/true")
    assert not (folder / "made").exists()
    assert (folder / "input").read_text() == "hello"


def test_a_kvm_that_never_boots_means_emulation_with_a_warning(bytelab, tmp_path):
    env = put_qemu_behind(tmp_path, '[[ "$*" == *"-accel kvm"* ]] && exec sleep 600')
    words = ("run", "kernel-entry", "--kernel", "stock", "--rounds", 1, "--no-profile")
    done = bytelab(*words, "--out", "run", env=env)
    assert "EMULATED" in done.stderr
    assert "no verdict" in done.stdout
    assert {s.accel for s in load_run(tmp_path / "run").samples} == {"tcg"}
    refusal = bytelab(*words, "--accel", "kvm", "--out", "other", env=env, status=2)
    assert "--accel tcg" in refusal.stderr


@pytest.mark.parametrize(
    ("script", "status", "cause", "console"),
    [
        ("echo c > /proc/sysrq-trigger", "failed", "panicked", "sysrq triggered crash"),
        ("tail /dev/zero", "failed", "out of memory", "Out of memory"),
        (
            "echo 0 > /proc/sys/kernel/panic; echo c > /proc/sysrq-trigger",
            "timeout",
            "hung",
            "Kernel panic",
        ),
    ],
    ids=["panic", "memory", "hang"],
)
def test_a_lost_guest_costs_one_trial_and_leaves_its_console(
    bytelab, tmp_path, script, status, cause, console
):
    patience = 5 if status == "timeout" else 60
    experiment = write_experiment(tmp_path, patience, good="true", bad=script, other="true")
    env = {"BYTELAB_GUEST_MEMORY": "640M"}
    bytelab("run", experiment, *EMULATED, "--rounds", 1, "--no-profile", env=env, status=1)
    samples = {s.cell: s for s in load_run(tmp_path / "run").samples}
    assert {k: s.status for k, s in samples.items()} == {"good": "ok", "bad": status, "other": "ok"}
    assert cause in samples["bad"].reason
    assert "kernels/stock.console-1.log" in samples["bad"].reason
    assert console in (tmp_path / "run/kernels/stock.console-1.log").read_text()


def test_a_kernel_that_is_not_what_its_name_says_is_refused(bytelab, tmp_path, stock, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    shutil.copytree(
        stock.folder, store.build_dir("mislabelled", find_variant("quiet").guest_options)
    )
    store.tag_source("x", "mislabelled")
    done = bytelab(
        "run", "gup-pin", "--kernel", "quiet@x", "--accel", "tcg", "--out", "run", status=1
    )
    assert "CONFIG_PSI is y, not n" in done.stderr
    assert not load_run(tmp_path / "run").samples


def test_a_qemu_that_cannot_start_is_quoted(bytelab, tmp_path):
    env = put_qemu_behind(tmp_path, 'set -- "$@" -device absent')
    assert "'absent'" in bytelab("run", "gup-pin", *EMULATED, env=env, status=1).stderr


def test_a_killed_lab_leaves_no_qemu_and_resumes(bytelab, tmp_path, qemus):
    words = ["run", "kernel-entry", *EMULATED, "--rounds", "2", "--no-profile"]
    log = tmp_path / "run/samples.jsonl"
    with subprocess.Popen([sys.executable, "-m", "bytelab", *words], cwd=tmp_path) as lab:
        wait_until(lambda: log.exists() and log.stat().st_size and qemus())
        lab.send_signal(signal.SIGKILL)
    wait_until(lambda: not qemus())
    kept = load_run(tmp_path / "run").samples
    bytelab("resume", "run")
    run = load_run(tmp_path / "run")
    assert run.samples[: len(kept)] == kept
    assert sorted(s.trial for s in run.samples) == sorted(t.id for t in run.plan.trials)
