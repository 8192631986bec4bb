"""Commands run with the real secret, and nothing that gets shared holds it."""

import json
import os
import subprocess
import sys
import tarfile

import pytest

from bytelab_analysis.rundir import load_run

SECRET = "madeup-Zq7xK2pLw9Rt4Vb8"
ENV = {"API_TOKEN": SECRET}


def holders(folder, text="Zq7x"):
    files = filter(lambda path: path.is_file(), folder.rglob("*"))
    return [path.name for path in files if text.encode() in path.read_bytes() + bytes(path)]


def unpacked(bundle):
    with tarfile.open(bundle) as archive:
        archive.extractall(bundle.with_suffix(""), filter="data")
    return bundle.with_suffix("")


def test_commands_names_parameters_and_messages_hold_no_secret(tmp_path, bytelab):
    phrase = "made up Zq7x phrase"
    (tmp_path / "put").write_text('printf "%s|" "$@" >>got')
    cut = f"printf '%0293d%s' 0 {SECRET} >&2; exit 1"
    env = ENV | {"A_PASSPHRASE": phrase}
    words = ["-L", "k", SECRET, "--setup", f"echo {SECRET} >set", f"sh put {{k}} {phrase}"]
    bytelab("measure", "-r", 1, "--out", "out/a", *words, env=env)
    bytelab("measure", "-r", 1, "--out", "out/b", cut, env=env, status=1)
    assert (tmp_path / "got").read_text().startswith(f"{SECRET}|made|up|Zq7x|phrase|")
    assert (tmp_path / "set").read_text() == f"{SECRET}\n"
    assert holders(tmp_path / "out") + holders(tmp_path / "out", "madeup") == []


def test_commands_that_differ_only_in_what_is_hidden_stay_apart(tmp_path, bytelab):
    commands = [f"echo {SECRET}", "echo ${API_TOKEN}"]
    bytelab("measure", "-r", 1, "--out", "run", *commands, env=ENV)
    names = {sample.cell for sample in load_run(tmp_path / "run").samples}
    assert names == {"echo ${API_TOKEN}", "echo ${API_TOKEN} (#2)"}


def test_a_bundle_of_a_run_that_did_not_know_the_secret_is_clean(tmp_path, bytelab):
    bytelab("measure", "-r", 1, "--out", "run", f"cat /no/{SECRET}", status=1)
    bytelab("bundle", "run", "--out", "b.tgz", env=ENV)
    assert holders(unpacked(tmp_path / "b.tgz") / "bytelab-bundle/run") == []
    assert holders(tmp_path / "b/bytelab-bundle/report") == []
    run = load_run(tmp_path / "b/bytelab-bundle/run")
    assert {trial.cell for trial in run.plan.trials} == {cell.id for cell in run.plan.cells}


def test_a_replay_says_whose_secret_it_reads_and_skips_without_it(tmp_path, bytelab):
    bytelab("measure", "-r", 1, "--out", "run", f"echo {SECRET} >got", env=ENV)
    theirs = {"API_TOKEN": "the-reviewers-0wn"}
    refused = bytelab("replay", "run", "--out", "no", env=theirs, status=2)
    assert "secrets: it is given the value of your API_TOKEN" in refused.stderr
    assert (tmp_path / "got").read_text() == f"{SECRET}\n"
    without = bytelab("replay", "run", "--allow-commands", "--out", "again")
    assert "needs the secret in API_TOKEN" in without.stdout


@pytest.mark.parametrize("in_environment", [True, False])
def test_a_resumed_run_gets_the_secret_of_an_env_table(tmp_path, bytelab, in_environment):
    (tmp_path / "step").write_text(
        'echo "$DB_PASSWORD" >>got\n'
        "if [ ! -e stopped ]; then touch stopped; until [ -s pid ]; do sleep 0.02; done\n"
        '  kill -9 "$(cat pid)"; fi\n'
    )
    (tmp_path / "e.toml").write_text(
        f'[[experiment]]\nname = "e"\ncommand = "sh step"\nenv.DB_PASSWORD = {json.dumps(SECRET)}\n'
    )
    env = ENV if in_environment else {}
    command = [sys.executable, "-m", "bytelab", "run", "e.toml", "--rounds", "1", "--out", "run"]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | env) as lab:
        (tmp_path / "pid").write_text(str(lab.pid))
    if in_environment:
        assert "export API_TOKEN again" in bytelab("resume", "run", status=2).stderr
    bytelab("resume", "run", env=env)
    assert (tmp_path / "got").read_text().split() == [SECRET] * 4
    assert holders(tmp_path / "run") == []
