"""What a timed guest's agent does in each boot. It runs here, so it can be told that it has KVM."""

import contextlib
import os
import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest

from bytelab.execute.footprints import watching
from bytelab.execute.processes.running import why_unwatchable
from bytelab.execute.processes.user_space import UserSpace
from bytelab.host.placement import Placer
from bytelab.install import lab
from bytelab.targets.guest.inside.agent import run_trials
from bytelab.targets.guest.inside.executor import Executors
from bytelab.targets.guest.protocol import RunTrials, Setup
from bytelab_analysis.model import NATIVE, Cell, Trial

pytestmark = pytest.mark.skipif(bool(why_unwatchable()), reason="ptrace is refused")


class Host:
    def __init__(self):
        self.limits = []
        self.renewed = threading.Event()

    def send(self, reply):
        if reply.busy_s is not None:
            self.limits.append(reply.busy_s)
            if self.limits[1:]:
                self.renewed.set()

    def receive(self):
        return "the host's digest"


def boot(host, scratch):
    placer = Placer.for_this_process(())
    setup = Setup("kvm", lab.search_path(), {}, os.getcwd(), list(placer.cpus), placer.pool)
    return contextlib.closing(Executors(setup, host, scratch).of(UserSpace()))


def test_a_later_boot_neither_hashes_nor_tries_pacing_nor_runs_a_cell_thrice(tmp_path, monkeypatch):
    tried = []
    monkeypatch.setattr(watching, "paces_itself", lambda *words: bool(tried.append(words)))
    command, prepare = ([["sh", "-c", f"echo {word} >> log"]] for word in ("run", "prepare"))
    cell = Cell("x", "y", {}, command, "wall", prepare=prepare, cwd=str(tmp_path))
    for described in (set(), {("x", "y")}):
        with boot(Host(), tmp_path) as executor:
            request = RunTrials(
                [(cell, Trial("1", cell.id, 0))], {NATIVE: None}, {NATIVE: described}
            )
            [[sample]] = run_trials(SimpleNamespace(of=lambda _: executor), request)
        assert sample.footprint.programs["sh"].sha256 == "the host's digest"
    assert (tmp_path / "log").read_text().split() == ["prepare", "run", "run"] * 2
    assert len(tried) == 1


def test_the_hosts_patience_is_renewed_while_a_watched_run_lasts(tmp_path):
    host, cell = Host(), Cell("x", "y", {}, [["true"]], "wall", timeout_s=0.02)
    with boot(host, tmp_path) as executor:
        launch = replace(executor.launch(cell, cell.command), watched=True)
        with contextlib.closing(executor.start(launch)) as running:
            running.wait = lambda: host.renewed.wait(60)
            executor.wait(running)
    assert host.limits[:2] == [0.02, 0.02]
