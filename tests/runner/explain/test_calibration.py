"""How many rounds `explain` spends on a machine's costs."""

from collections import Counter

import pytest

from bytelab.execute.executor import Executor
from bytelab.explain.machine import load_machine
from bytelab.run.load import LoadWatch
from bytelab_analysis.cliffs.model import CliffMap
from bytelab_analysis.model import Sample


@pytest.mark.parametrize(("other_cpus", "rounds"), [(0, 7), (1.9, 2)])
def test_a_busy_machine_is_given_up_on_after_two_rounds(tmp_path, monkeypatch, other_cpus, rounds):
    costs = ("copy", "fault", "file-read", "file-write", "pipe-call", "device-call")
    trials = Counter()

    def run(_, cell, trial):
        trials[cell.id] += 1
        points = [{"cost": name} for name in costs] if cell.experiment == "costs-units" else [{}]
        where = trial.id, cell.experiment, cell.name, trial.round
        return [Sample(*where, "ok", 1, 1, 1, cell.params | point) for point in points]

    load = {"seconds": 1, "cpus": 2, "other_cpus": other_cpus, "steal": 0, "throttled": 0}
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(LoadWatch, "so_far", lambda _: load)
    monkeypatch.setattr(Executor, "run", run)
    monkeypatch.setattr("bytelab.cliffs.finder.find_cliffs", lambda *_, **__: CliffMap([]))
    load_machine(Executor("", tmp_path), refresh=False)
    assert set(trials.values()) == {rounds}
