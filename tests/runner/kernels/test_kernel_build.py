"""`bytelab kernel build` and `list`, on a tree whose makefile only pretends to be Linux's."""

import fcntl
import os
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import pytest

from bytelab.kernels import store

MAKEFILE = """\
alldefconfig:
\t(echo '# Linux/x86 6.12.7 Kernel Configuration'; grep -v -x -f dropped $(KCONFIG_ALLCONFIG)) \\
\t    > $(O)/.config
bzImage:
\tmkdir -p $(O)/arch/x86/boot
\tcp pipe.c $(O)/arch/x86/boot/bzImage
\tsh ./compile $(O)
"""


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("BYTELAB_FLAKE", raising=False)
    tools = tmp_path / "tools"
    tools.mkdir()
    for tool in ("flex", "bison", "bc", "zstd"):
        (tools / tool).touch(0o755)
    monkeypatch.setenv("PATH", f"{tools}:{os.environ['PATH']}")
    tree = tmp_path / "my línux"
    (tree / "arch/x86").mkdir(parents=True)
    for name in ("Kconfig", "arch/x86/Kconfig", "dropped", "compile"):
        (tree / name).touch()
    (tree / "Makefile").write_text(MAKEFILE)
    (tree / "pipe.c").write_text("base")
    return tree


def image(done):
    return Path(done.stderr.rpartition(" is in ")[2].strip(), "bzImage").read_text()


def test_a_patch_and_its_base_are_built_side_by_side(bytelab, tree):
    base = bytelab("kernel", "build", "stock@base", "--source", tree)
    (tree / "pipe.c").write_text("fixed")
    fix = bytelab("kernel", "build", "stock@fix", "--source", tree)
    assert (fix.stdout, image(base), image(fix)) == ("stock@fix\n", "base", "fixed")
    listed = [line.split()[:3] for line in bytelab("kernel", "list").stdout.splitlines()]
    assert ["stock@base", "6.12.7", "built"] in listed
    assert ["no-mitigations@fix", "6.12.7", "built"] in listed
    assert not any("quiet@fix" in row for row in listed)


def test_variants_that_differ_only_at_boot_share_a_build(bytelab, tree):
    said = {
        name: "Building" in bytelab("kernel", "build", name, "--source", tree).stderr
        for name in ("no-psi", "quiet", "stock")
    }
    assert said == {"no-psi": True, "quiet": False, "stock": True}


def test_a_tarball_is_tagged_with_its_name_and_never_passes_for_the_variant(bytelab, tree):
    with tarfile.open(tree.parent / "linux-6.12.7.tar.gz", "w:gz") as tarball:
        tarball.add(tree, "linux")
    done = bytelab("kernel", "build", "stock", "--source", "linux-6.12.7.tar.gz")
    assert (done.stdout, image(done)) == ("stock@linux-6.12.7\n", "base")
    refusal = bytelab("run", "gup-pin", "--kernel", "stock", "--out", "run", status=2)
    assert "bytelab kernel build stock" in refusal.stderr
    assert not (tree.parent / "run").exists()


def test_what_git_ignores_is_not_part_of_the_source(bytelab, tree):
    subprocess.run(["git", "init", "-q", tree], check=True)
    (tree / ".gitignore").write_text("*.o\n")
    bytelab("kernel", "build", "stock", "--source", tree)
    (tree / "pipe.o").touch()
    assert "Building" not in bytelab("kernel", "build", "stock", "--source", tree).stderr


def test_the_build_fails_if_the_final_config_lost_an_option(bytelab, tree):
    (tree / "dropped").write_text("CONFIG_GUP_TEST=y\n")
    done = bytelab("kernel", "build", "stock@x", "--source", tree, status=1)
    assert "CONFIG_GUP_TEST is n, not y" in done.stderr
    assert "stock@x" not in bytelab("kernel", "list").stdout


def test_a_compiler_error_is_shown(bytelab, tree):
    (tree / "compile").write_text("echo 'pipe.c:1: error: oops'; exit 1")
    assert "error: oops" in bytelab("kernel", "build", "stock", "--source", tree, status=1).stderr


@pytest.mark.parametrize("interruption", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_build_is_never_taken_for_finished(bytelab, tree, interruption):
    started = tree.parent / "started"
    (tree / "compile").write_text(
        f"test ! -e $1/torn.o || exit 1; test -e {started} && exit; "
        f"touch $1/torn.o {started}; exec sleep 60"
    )
    words = ["kernel", "build", "stock@x", "--source", str(tree)]
    with subprocess.Popen([sys.executable, "-m", "bytelab", *words]) as builder:
        while not started.exists():
            assert builder.poll() is None
            time.sleep(0.02)
        builder.send_signal(interruption)
    assert "stock@x" not in bytelab("kernel", "list").stdout
    assert "Building" in bytelab(*words).stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["stok"], "did you mean 'stock'?"),
        (["stock@../x"], "a tag is"),
        (["stock@unknown"], "--source"),
        (["stock", "--source", "tools"], "not the top of a Linux tree"),
        (["stock", "--source", "my línux/pipe.c"], "give a Linux tarball or tree"),
    ],
)
def test_a_wrong_name_or_source_is_refused_with_the_remedy(bytelab, tree, words, message):
    assert message in bytelab("kernel", "build", *words, status=2).stderr


def test_under_nix_a_kernel_is_the_output_of_the_flake(bytelab, tree, tmp_path):
    nix = tmp_path / "tools/nix"
    nix.write_text('#!/bin/sh\nfor last; do :; done; echo "/built/$last"\n')
    nix.chmod(0o755)
    done = bytelab("kernel", "build", "quiet", env={"BYTELAB_FLAKE": "flake"})
    assert "/built/flake#kernel-quiet" in done.stderr


def test_lazy_preemption_stands_in_only_where_the_voluntary_kind_is_not_offered(bytelab, tree):
    (tree / "dropped").write_text("CONFIG_PREEMPT_VOLUNTARY=y\n")
    lazy = MAKEFILE.replace("echo '#", "echo CONFIG_PREEMPT_LAZY=y; echo '#")
    (tree / "Makefile").write_text(lazy)
    bytelab("kernel", "build", "stock@seven", "--source", tree)
    offered = lazy.replace("echo '#", "echo '# CONFIG_PREEMPT_VOLUNTARY is not set'; echo '#")
    (tree / "Makefile").write_text(offered)
    done = bytelab("kernel", "build", "stock@six", "--source", tree, status=1)
    assert "CONFIG_PREEMPT_VOLUNTARY is n, not y" in done.stderr


COUNTABLE = """X86_64 TTY SERIAL_8250 SERIAL_8250_CONSOLE BINFMT_ELF BINFMT_SCRIPT PROC_FS SYSFS
DEVTMPFS TMPFS FUTEX SIGNALFD UNIX BLK_DEV_INITRD KALLSYMS PSI"""


def own_config(path, without="", ending="\n"):
    lines = [f"CONFIG_{name}=y" for name in COUNTABLE.split() if name != without]
    path.write_text(ending.join([*lines, "CONFIG_9P_FS=m", ""]))
    return path


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_users_config_replaces_the_labs_and_is_told_what_it_lacks(bytelab, tree, ending):
    config = own_config(tree.parent / "my.config", ending=ending)
    done = bytelab("kernel", "build", "no-psi", "--source", tree, "--config", config)
    built = Path(done.stderr.rpartition(" is in ")[2].strip(), "config").read_text()
    assert done.stdout == "no-psi@my.config\n"
    assert "CONFIG_PSI=n" in built
    assert "GUP_TEST" not in built
    assert "only --accel count can boot it" in done.stderr
    words = ("run", "gup-pin", "--kernel", "quiet@my.config", "--accel", "tcg", "--out", "run")
    assert "CONFIG_9P_FS=y" in bytelab(*words, status=2).stderr


def test_a_config_that_no_guest_could_boot_is_refused_before_it_is_compiled(bytelab, tree):
    (tree / "compile").write_text("exit 1")
    config = own_config(tree.parent / "my.config", without="SERIAL_8250_CONSOLE")
    done = bytelab("kernel", "build", "stock", "--source", tree, "--config", config, status=2)
    assert "CONFIG_SERIAL_8250_CONSOLE=y for the console" in done.stderr


def test_an_image_needs_its_config_which_may_lie_beside_it(bytelab, tree):
    (tree.parent / "tools/zstd").write_text("#!/bin/sh\n")
    (tree.parent / "vmlinuz-9").write_bytes(bytes(0x202) + b"HdrS" + bytes(0x1000))
    words = ("kernel", "build", "stock", "--image")
    assert "--config" in bytelab(*words, "vmlinuz-9", status=2).stderr
    own_config(tree.parent / "config-9")
    assert bytelab(*words, "vmlinuz-9").stdout == "stock@vmlinuz-9\n"
    assert "not an x86 bzImage" in bytelab(*words, "config-9", status=2).stderr


def test_an_image_does_not_wait_for_another_kernels_build(bytelab, tree):
    (tree.parent / "tools/zstd").write_text("#!/bin/sh\n")
    (tree.parent / "vmlinuz-9").write_bytes(bytes(0x202) + b"HdrS" + bytes(0x1000))
    own_config(tree.parent / "config-9")
    store.store_dir().mkdir(parents=True)
    with (store.store_dir() / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for _ in range(2):  # the second finds its folder taken
            bytelab("kernel", "build", "stock", "--image", "vmlinuz-9")
    assert not list(store.store_dir().glob("staging*"))
