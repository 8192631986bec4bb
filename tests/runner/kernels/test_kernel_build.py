"""`bytelab kernel build` and `list`, on a tree whose makefile only pretends to be Linux's."""

import fcntl
import os
import pty
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import pytest

from bytelab.kernels import store
from bytelab.kernels.catalogue import find_kernel
from bytelab.kernels.variants import find_variant
from fake_linux import MAKEFILE, fake_linux, returning, use_private_cache

BASE, FIXED = returning(pipe_write=1), returning(pipe_write=2)


@pytest.fixture
def tree(tmp_path, monkeypatch):
    use_private_cache(tmp_path, monkeypatch)
    return fake_linux(tmp_path / "my línux", BASE)


def image(done):
    return Path(done.stderr.rpartition(" is in ")[2].strip(), "bzImage").read_text()


def test_a_patch_and_its_base_are_built_side_by_side(bytelab, tree):
    base = bytelab("kernel", "build", "stock@base", "--source", tree)
    (tree / "pipe.c").write_text(FIXED)
    fix = bytelab("kernel", "build", "stock@fix", "--source", tree)
    assert (fix.stdout, image(base), image(fix)) == ("stock@fix\n", BASE, FIXED)
    listed = [line.split()[:3] for line in bytelab("kernel", "list").stdout.splitlines()]
    assert ["stock@base", "6.12.7", "built"] in listed
    assert [row[0] for row in listed if row and "@" in row[0]] == ["stock@base", "stock@fix"]
    assert find_kernel("no-mitigations@fix").image.read_text() == FIXED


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
    assert (done.stdout, image(done)) == ("stock@linux-6.12.7\n", BASE)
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


def test_a_compiler_error_is_shown_with_the_users_path_whatever_is_printed_after_it(bytelab, tree):
    (tree / "pipe.c").write_text("int pipe_write(void) { return oops; }")
    other_job = "bzImage: other\nother:\n\t@seq -f '  CC      other%g.o' 50\n"
    (tree / "Makefile").write_text(MAKEFILE + other_job)
    said = bytelab("kernel", "build", "stock", "--source", tree, status=1).stderr
    assert "\npipe.c:1:31: error: 'oops' undeclared" in said
    assert "other" not in said


# Like Kbuild, this saves each object's command once the object is whole.
INTERRUPTED = """\
cd $1
if test -e {started}; then test -e whole.o && test ! -e torn.o; exit; fi
for name in whole.o .whole.o.cmd .torn.o.cmd; do echo x >$name; done
echo x >torn.o
touch -d '+1 second' torn.o
touch -d '+10 seconds' latest
touch {started}
exec sleep 60
"""


@pytest.mark.parametrize(
    ("interruption", "packed"),
    [(signal.SIGINT, False), (signal.SIGKILL, False), (signal.SIGTERM, True)],
)
def test_an_interrupted_build_keeps_only_its_whole_objects(bytelab, tree, interruption, packed):
    started = tree.parent / "started"
    (tree / "compile").write_text(INTERRUPTED.format(started=started))
    source = shutil.make_archive(tree.parent / "linux", "tar", tree) if packed else tree
    words = ["kernel", "build", "stock@x", "--source", str(source)]
    with subprocess.Popen([sys.executable, "-m", "bytelab", *words]) as builder:
        while not started.exists():
            assert builder.poll() is None
            time.sleep(0.02)
        builder.send_signal(interruption)
    assert not store.source_tags()
    assert "Building" in bytelab(*words).stderr


def test_a_terminal_is_shown_the_latest_step_and_a_log_is_not(bytelab, tree):
    assert len(bytelab("kernel", "build", "stock", "--source", tree).stderr.splitlines()) == 2
    seen = tree.parent / "seen"
    (tree / "compile").write_text(f"until test -e {seen}; do sleep 0.05; done")
    ours, theirs = pty.openpty()
    words = [sys.executable, "-m", "bytelab", "kernel", "build", "stock", "--source", tree]
    with subprocess.Popen(words, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        shown, deadline = b"", time.monotonic() + 30
        try:
            while b"step 1  CC pipe.o" not in shown:
                assert time.monotonic() < deadline, shown
                shown += os.read(ours, 4096)
        finally:
            seen.touch()
    os.close(ours)


def test_a_tag_whose_build_has_no_code_is_still_found(tree):
    folder = store.build_dir("ab" * 32, find_variant("stock").guest_options)
    store.publish({"bzImage": b"old", "config": b""}, folder)
    store.tag_source("old", "ab" * 32)
    assert find_kernel("stock@old").image.read_bytes() == b"old"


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
    (tree.parent / "vmlinuz-9").write_bytes(bytes(0x202) + b"HdrS" + bytes(0x1000))
    words = ("kernel", "build", "stock", "--image")
    assert "--config" in bytelab(*words, "vmlinuz-9", status=2).stderr
    own_config(tree.parent / "config-9")
    assert bytelab(*words, "vmlinuz-9").stdout == "stock@vmlinuz-9\n"
    assert "not an x86 bzImage" in bytelab(*words, "config-9", status=2).stderr


def test_an_image_does_not_wait_for_another_kernels_build(bytelab, tree):
    (tree.parent / "vmlinuz-9").write_bytes(bytes(0x202) + b"HdrS" + bytes(0x1000))
    own_config(tree.parent / "config-9")
    store.store_dir().mkdir(parents=True)
    with (store.store_dir() / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for _ in range(2):  # the second finds its folder taken
            bytelab("kernel", "build", "stock", "--image", "vmlinuz-9")
    assert not list(store.store_dir().glob("staging*"))
