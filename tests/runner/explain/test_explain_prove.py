"""--prove runs a command many times, and leaves the files of one unchanged run."""

import json
from pathlib import Path

import pytest

from made_up_machine import plant
from scratch import run

LINES = Path(__file__).with_name("lines.c")


@pytest.fixture
def env(tmp_path):
    return plant(tmp_path / "cache")[0]


# Each is run after the script has written its files, in the runs that have a change.
@pytest.mark.parametrize(
    "mishap",
    [
        "exit 1",
        "echo altered",
        "kill -INT $(cat lab); sleep 600",
        pytest.param("sleep 600", marks=pytest.mark.slow),
    ],
)
def test_prove_leaves_the_files_of_an_unchanged_run(bytelab, env, tmp_path, mishap):
    script = f"""
        set -C; : >lock; set +C
        echo "run$BYTELAB_FIX_STDIO" | tee seen draft >>log; mv draft renamed
        dd if=/dev/zero of=/dev/null bs=1 count=2000 status=none
        if [ "$BYTELAB_FIX_STDIO" ]; then {mishap}; fi
        rm lock"""
    noting_its_pid = ["sh", "-c", 'echo $$ >lab; exec "$@"', "sh"]
    words = ["explain", "--prove", "--", "sh", "-ec", script]
    done = bytelab(*words, env=env, prefix=noting_its_pid, status=130 if "INT" in mishap else 0)
    assert "Running the command again" in done.stderr
    assert [(tmp_path / name).read_text() for name in ("seen", "renamed", "log")] == ["run\n"] * 3
    assert not (tmp_path / "lock").exists()


def test_prove_does_not_rerun_a_command_that_used_an_inherited_descriptor(bytelab, env, tmp_path):
    (tmp_path / "data").write_bytes(bytes(2000))
    words = ["explain", "--prove", "--", "sh", "-c", "dd bs=1 of=copy <&7"]
    done = bytelab(*words, env=env, prefix=["sh", "-c", 'exec "$@" 7<data', "sh"])
    assert "a descriptor that it inherited" in done.stdout
    assert (tmp_path / "copy").read_bytes() == bytes(2000)


def proofs(bytelab, env, *command):
    words = ["explain", "--prove", "--all", "--json", "--output", "out", "--", *command]
    findings = json.loads(bytelab(*words, env=env).stdout)["findings"]
    found = {f["program"]: f["proof"] for f in findings if f["kind"] == "small-io"}
    assert {proof["outcome"] for proof in found.values()} == {"not tried"}
    return {program: proof["detail"] for program, proof in found.items()}


def test_a_change_that_did_not_take_effect_was_not_tried_and_says_why(bytelab, env, tmp_path):
    run("cc", "-o", tmp_path / "cleared", LINES)
    run("cc", "-static", "-o", tmp_path / "static", LINES)
    script = "./static >a; env -i ./cleared >b; dd if=/dev/zero of=c bs=1 count=2000 status=none"
    why = proofs(bytelab, env, "sh", "-ec", script)
    assert "static is linked statically" in why["static"]
    assert "cleared did not load the library" in why["cleared"]
    assert "dd bypasses or overrides it" in why["dd"]


def test_a_command_that_only_the_labs_library_breaks_is_not_blamed(bytelab, env):
    script = """[ -z "$LD_PRELOAD" ] || { echo 'no preloads here' >&2; exit 1; }
        dd if=/dev/zero of=c bs=1 count=2000 status=none"""
    why = proofs(bytelab, env, "sh", "-ec", script)
    assert why["dd"].endswith("cannot be preloaded into this command: no preloads here")
