"""What is moved, and when. That pages do change node is shown in tests/machines/."""

import errno
import os
from types import SimpleNamespace

import pytest

from bytelab.execute.footprints import locality
from bytelab.execute.processes.launch import Launch, Stage
from bytelab.execute.processes.trace import Trace
from bytelab.host import page_cache
from bytelab.host.placement import Placer
from bytelab.host.topology import Cpu

PLACER = Placer([Cpu(n, n, n // 2, 0, False, n > 3, node=n // 2 % 2) for n in range(6)])


@pytest.fixture
def lab(tmp_path, monkeypatch):
    lab = SimpleNamespace(moved=[], notes=[], file=tmp_path / "input")
    lab.file.write_bytes(bytes(1 << 16))
    monkeypatch.setattr(locality, "nodes_with_memory", lambda: [0, 1])
    monkeypatch.setattr(page_cache, "move_cached_pages", lambda *what: lab.moved.append(what))
    subject = locality.Locality(lab.notes.append)
    read = {str(lab.file), str(tmp_path), str(tmp_path / "gone"), "/proc/meminfo"}

    def run_on(*cpus):
        launch = Launch([Stage("cat", ["cat"], list(cpus))], {}, None, 1)
        with subject.arranged(launch, PLACER, SimpleNamespace(command=Trace(read=read))).setting():
            return [node for _, node in lab.moved]

    lab.run_on = run_on
    return lab


def test_a_file_is_moved_once_to_the_node_that_reads_it_and_again_for_another(lab):
    assert lab.run_on(1, 2) == []
    assert lab.run_on(2, 3) == lab.run_on(2) == [1]
    assert lab.run_on(0) == [1, 0]
    assert ({path for path, _ in lab.moved}, lab.notes) == ({str(lab.file)}, [])


def test_a_refusal_is_told(lab, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    monkeypatch.setattr(page_cache, "move_cached_pages", refuse)
    lab.run_on(2)
    assert "could not be moved to NUMA node 1 (Operation not permitted)" in lab.notes[0]


def test_a_command_that_is_left_free_on_isolated_cpus_is_told_that_it_will_not_spread(lab):
    lab.run_on(4)
    assert lab.notes == []
    lab.run_on(4, 5)
    assert "spreads nothing over isolated CPUs" in lab.notes[0]
