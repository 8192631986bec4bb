"""A bundle leaves its clone: for an installed copy, another clone, and another Nix store."""

import json
import os
import platform
import shutil
import sys

import pytest

from scratch import AWKWARD, ROOT, clone, git, programs, run
from stated_speed import row, write_project

SHORT = ["--rounds", "6", "--no-profile", "--out", "run"]


@pytest.mark.slow
def test_a_bundle_from_a_changed_clone_replays_from_an_installed_copy(bytelab, bin_dir, tmp_path):
    sender, reviewer = clone(tmp_path / "sender"), tmp_path / AWKWARD
    run("git", "clone", "--quiet", sender, second := tmp_path / "second")
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation"]
    run(*pip, "--no-index", "--target", site := tmp_path / "site", sender)
    revision = git(sender, "rev-parse", "HEAD")

    def lab_in(*folders):
        return {"PYTHONPATH": os.pathsep.join(map(str, folders)), "BYTELAB_BIN": str(bin_dir)}

    senders = lab_in(sender / "runner", sender / "analysis")
    edited = sender / "workloads/pipe/solo.c"
    edited.write_text(edited.read_text() + "/* an uncommitted change */\n")
    (sender / "password.txt").write_text("swordfish")
    bytelab("run", "pipe-solo", write_project(tmp_path / "project"), *SHORT, env=senders)
    write_project(reviewer, changing_ns=500)
    made = bytelab("bundle", "run", "--out", reviewer / "b.tgz", env=senders)
    assert "password.txt" in made.stderr
    assert "swordfish" not in run("tar", "-xzOf", reviewer / "b.tgz", errors="replace").stdout

    edited.write_text("something else")
    assert "no longer at hand" in bytelab("bundle", "run", "--out", "late.tgz", env=senders).stdout
    assert "uncommitted.patch" not in run("tar", "-tzf", tmp_path / "late.tgz").stdout
    shutil.rmtree(sender)

    words = ["replay", reviewer / "b.tgz", "--cwd", reviewer, "--allow-commands"]
    words.append("--allow-differences")
    done = bytelab(*words, cwd=reviewer, env=lab_in(site))
    assert "pipe-solo" not in done.stderr
    assert row(done.stdout, "delivered")
    assert row(done.stdout, "steady").endswith("same")
    assert row(done.stdout, "changing").endswith("faster")
    assert "2.00x" in row(done.stdout, "changing")
    assert f"Different sources: the original was measured with {revision} with" in done.stdout

    # The command that it suggests does restore the measured sources.
    (suggested,) = [line for line in done.stdout.splitlines() if "nix run" in line]
    run("bash", "-c", suggested.partition("&& nix run")[0], cwd=second)
    restored = bytelab(*words, "--dry-run", env=lab_in(second / "runner", second / "analysis"))
    assert "Different" not in restored.stderr


@pytest.mark.nix
def test_the_closure_fills_an_empty_store(bytelab, tmp_path):
    """With a flake of two tiny packages, one of which needs the other."""
    flake = tmp_path / "flake"
    flake.mkdir()
    (flake / "flake.nix").write_text(
        """{ outputs = _: let
          make = name: text: derivation {
            inherit name; system = "SYSTEM";
            builder = "/bin/sh"; args = ["-c" "echo ${text} >$out"];
          };
        in { packages."SYSTEM".bytelab = make "bytelab" (make "library" "needed"); }; }
        """.replace("SYSTEM", f"{platform.machine()}-linux")
    )
    env = {
        "HOME": str(tmp_path / "home"),
        "BYTELAB_FLAKE": f"path:{flake}",
        "NIX_CONFIG": (ROOT / "ci/offline-nix.conf").read_text(),
        "NIX_STORE_DIR": str(tmp_path / "nix/store"),
        "NIX_STATE_DIR": str(tmp_path / "nix/var"),
        "NIX_LOG_DIR": str(tmp_path / "nix/log"),
    }
    bytelab("run", write_project(tmp_path / "project"), *SHORT)
    no_nix = {"PATH": str(programs(tmp_path / "bin", ["git"]))}
    assert "needs Nix" in bytelab("bundle", "run", "--closure", env=no_nix, status=2).stderr
    account = bytelab("bundle", "run", "--closure", env=env).stdout
    run("chmod", "-R", "u+w", tmp_path / "nix")
    shutil.rmtree(tmp_path / "nix")

    (offline,) = [line for line in account.splitlines() if "nix copy" in line]
    run("bash", "-c", offline.rpartition("&&")[0], cwd=tmp_path, env=os.environ | env)
    (program,) = json.loads((tmp_path / "bytelab-bundle/bundle.json").read_text())["closure"]
    assert run("sh", "-c", 'cat "$(cat "$0")"', program).stdout == "needed\n"
    assert list(tmp_path.glob("nix/store/*-source/flake.nix"))
    bytelab("replay", "run.tar.gz", "--dry-run")
    run("chmod", "-R", "u+w", tmp_path / "nix")
