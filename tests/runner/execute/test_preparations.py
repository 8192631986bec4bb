"""Each cell runs on what its own preparation made, though the cells take turns."""

import os
import sys
from pathlib import Path

import pytest

from authoring import define
from bytelab.execute.turns.batches import run_side_by_side
from bytelab.plan import build_plan
from bytelab.run.session import open_session


@pytest.fixture
def play(tmp_path):
    """Three rounds of a shell experiment with n in 1 and 2. Returns its samples."""
    (tmp_path / "work").mkdir()

    def run(body="matrix.n = [1, 2]", ok=True, **keys):
        plan = build_plan(define(tmp_path / "work", body, shell=True, **keys), rounds=3, seed=1)
        cells = {cell.id: cell for cell in plan.cells}
        with open_session() as session:
            entries = [(session.executor, cells[trial.cell], trial) for trial in plan.trials]
            samples = [sample for batch in run_side_by_side(entries) for sample in batch]
        assert not ok or {(s.status, s.reason) for s in samples} == {("ok", "")}
        return samples

    return run


@pytest.fixture
def log(tmp_path):
    return lambda: (tmp_path / "work/log").read_text().split()


def test_cells_that_prepare_one_scratch_path_each_get_their_own_made_once(play, log):
    play(prepare="echo {n} > {scratch}/in; echo {n} >> log", command="grep -x {n} {scratch}/in")
    assert sorted(log()) == ["1", "2"]


def test_cells_that_prepare_alike_share_it_and_different_files_do_not_clash(play, log):
    body = "matrix = { n = [1, 2], other = [1, 2] }"
    play(body, prepare="mkdir d{n}; echo {n} > d{n}/in; echo {n} >> log", command="cat d{n}/in")
    assert sorted(log()) == ["1", "2"]


@pytest.mark.parametrize(
    ("prepare", "command"),
    [
        ("echo {n} > in", "grep -x {n} in"),
        ("mkdir -p a/b; echo {n} > a/b/in", "grep -rx {n} a"),
        ("echo {n} > ../in", "grep -x {n} ../in"),
        ("rm -f in; echo {n} >> in", "test $(cat in) = {n}"),
        ("echo {n} > f{n}; ln -sf f{n} in", "grep -x {n} in"),
        ("test {n} = 1 && touch flag || rm -f flag", "test $(ls | grep -c flag) != $(({n}-1))"),
        ("echo {n} > $(dirname $PWD)/far", "grep -x {n} $(dirname $PWD)/far"),
    ],
)
def test_a_file_that_another_cell_prepared_since_is_prepared_again(play, prepare, command):
    play(prepare=prepare, command=command)


def test_a_clean_up_runs_between_preparations_that_cannot_stand_together(play, tmp_path):
    play(prepare="mkdir d && echo {n} > d/in", command="grep -x {n} d/in", cleanup="rm -r d")
    assert not (tmp_path / "work/d").exists()


def test_the_steps_run_in_order_and_clean_up_once(play, log):
    steps = {key: f"echo {key} >> log" for key in ("prepare", "check", "before_each", "cleanup")}
    play("", command="echo run >> log", **steps)
    assert log() == ["prepare", "check", *["before_each", "run"] * 7, "cleanup"]


def test_a_server_lasts_for_its_cell_may_write_and_ends_with_it(play, tmp_path):
    server = "setsid env -i sh -c 'while echo up >&2; do sleep 0.01; done' & echo $! > pid"
    samples = play("", prepare=server, command="sleep 0.02; kill -0 $(cat pid)")
    assert "left_running" not in samples[0].facts
    assert not Path("/proc", (tmp_path / "work/pid").read_text().strip()).exists()


def test_servers_that_want_one_address_take_turns(play, tmp_path):
    (tmp_path / "work/net.py").write_text(f"""
import os, socket, sys
address, s = "\\0bytelab-test-{os.getpid()}", socket.socket(socket.AF_UNIX)
if sys.argv[1] == "ask":
    s.connect(address)
    sys.exit(s.recv(9).decode() != sys.argv[2])
s.bind(address)
s.listen()
if os.fork():
    sys.exit()
while True:
    s.accept()[0].send(sys.argv[2].encode())
""")
    python = f"'{sys.executable}' -IS net.py"
    play(prepare=python + " serve {n}", command=python + " ask {n}")
    # Here the second server's failure is hidden, and its set-up seems to have worked.
    play(prepare=python + " serve {n}; touch up{n}", command=python + " ask {n}")


def test_a_failed_preparation_fails_its_own_cell_only(play):
    samples = play(ok=False, prepare="touch f{n}; test {n} = 1", command="cat f{n}")
    assert {s.cell: s.status for s in samples} == {"n=1": "ok", "n=2": "failed"}


def test_a_cell_that_prepares_nothing_does_not_run_on_another_s_set_up(play, log):
    body = """cell = [
    { name = "plain" },
    { name = "tuned", prepare = "touch knob", cleanup = "rm knob" },
]"""
    samples = play(body, command="if test -e knob; then echo tuned; else echo plain; fi >> log")
    assert log()[-len(samples) :] == [sample.cell for sample in samples]
