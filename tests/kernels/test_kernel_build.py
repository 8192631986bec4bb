"""`bytelab kernel build` and `list`, on a tree whose makefile only pretends to be Linux's."""

import os
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import pytest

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
