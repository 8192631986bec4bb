"""Which files a counted guest is given, as far as that shows without booting one."""

import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from bytelab.environments.providing import Provided
from bytelab.experiments.catalogue import builtin
from bytelab.install import lab
from bytelab.kernels.catalogue import Kernel
from bytelab.kernels.variants import find_variant
from bytelab.run.session import open_session
from bytelab.symbols.interpreters import interpreters
from bytelab.targets.counted import files as choosing
from bytelab.targets.counted import provisions as providing
from bytelab.targets.counted.cells import by_set_up
from bytelab.targets.counted.files import files_seen, used_folders
from bytelab.targets.counted.initramfs import members, write_members
from bytelab.targets.counted.programs import PYTHON, agent_files, stage_files
from bytelab.targets.counted.provisions import Provisions
from bytelab.targets.guest.boot import GuestLost
from bytelab.targets.guest.machine import counting_machine
from bytelab.targets.guest.protocol import Watched
from bytelab.targets.guest.side import GuestSide
from bytelab_analysis.model import Cell, Footprint

pytestmark = pytest.mark.skipif(os.uname().machine != "x86_64", reason="guests need x86-64")

OWN_CELLS = [cell for definition in builtin() for cell, _ in definition.cells]


def seen(*used, listed=()):
    paths = [*map(str, (*used, *listed))]
    return files_seen(Watched(Footprint(), "", True, paths, [*map(str, listed)]))


def archive(files):
    return write_members(members(files))


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


def test_a_listed_folder_has_its_names_without_their_contents_or_the_labs_runs(tmp_path):
    (tmp_path / "opened").write_text("needed bytes")
    (tmp_path / "passed-over").write_text("needless bytes")
    before = archive(seen(tmp_path / "opened", listed=[tmp_path]))
    assert all(text in before for text in (b"needed bytes", b"passed-over"))
    assert b"needless bytes" not in before
    (tmp_path / "run").mkdir()
    for name in ("plan.json", "manifest.json"):
        (tmp_path / "run" / name).touch()
    assert archive(seen(tmp_path / "opened", listed=[tmp_path])) == before


def test_a_guests_path_has_each_folder_of_use_once(tmp_path):
    for name in ("used", "idle"):
        (tmp_path / name).mkdir()
        (tmp_path / f"to-{name}").symlink_to(name)
    sought = tmp_path / "to-idle", tmp_path / "idle/program"
    files = seen(*sought, script(tmp_path / "used/program", ""))
    path = ":".join(str(tmp_path / name) for name in ("to-idle", "to-used", "used"))
    assert used_folders(path, files.whole) == [str(tmp_path / "to-used")]


def test_pipes_and_the_kernels_own_files_are_never_packed(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert not seen(tmp_path / "pipe", "/proc/version", "/dev/zero").whole


def test_too_many_bytes_are_blamed_on_the_largest_file(tmp_path):
    for name, size in (("small", 1), ("large", choosing.MAX_BYTES)):
        with (tmp_path / name).open("wb") as file:
            file.truncate(size)
    assert not seen(tmp_path / "large").why_too_large()
    assert f"with {tmp_path}/large," in seen(tmp_path / "small", tmp_path / "large").why_too_large()


def test_interpreters_are_spelt_as_the_kernel_looks_them_up(tmp_path):
    (tmp_path / "link").symlink_to("/bin/sh")
    inner = script(tmp_path / "inner", f"#! {tmp_path}/link -e\n")
    *scripts, loader = interpreters(str(script(tmp_path / "outer", f"#!{inner}\n")))
    assert scripts == [str(inner), str(tmp_path / "link")]
    assert Path(loader).name.startswith("ld-")
    assert interpreters(str(script(tmp_path / "loop", f"#!{tmp_path}/loop\n"))) == [
        str(tmp_path / "loop")
    ]
    assert interpreters(str(script(tmp_path / "cut", "\x7fELF\x02\x01"))) == []


def test_the_labs_own_cells_start_every_workload_they_name_as_a_stage(bin_dir):
    """Only stages' programs are packed for them."""
    workloads = {path.name for path in bin_dir.iterdir()}
    for cell in OWN_CELLS:
        stages = [stage for pipeline in cell.pipelines.values() for stage in pipeline]
        named = workloads & {word for stage in stages for word in stage}
        assert named <= {stage[0] for stage in stages}, cell.id


@pytest.mark.parametrize("words", ["fsread.py --file empty --verify", "memcpy-view.py --check"])
def test_a_python_workload_is_given_each_module_that_it_imports(bin_dir, tmp_path, words):
    name, *arguments = words.split()
    (tmp_path / "empty").touch()
    command = [PYTHON, "-S", "-B", "-v", bin_dir / name, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env={}, cwd=tmp_path, check=True)
    said = done.stderr
    lines = (line for line in said.splitlines() if " matches /" in line or "loaded from" in line)
    imported = {Path(line.rpartition(" ")[2].strip("'")) for line in lines}
    given = agent_files() | stage_files(Cell("x", "x", {}, [[name]]), lab.search_path())
    assert imported
    assert imported <= given


def test_cells_that_share_a_set_up_are_counted_together():
    plain = Cell("x", "", {}, [["true"]], cwd="/")
    cells = [replace(plain, name=name, prepare=[[name[0]]]) for name in ("a1", "b1", "a2")]
    assert [cell.name for cell in by_set_up(cells)] == ["a1", "a2", "b1"]
    assert by_set_up(OWN_CELLS) == OWN_CELLS


@pytest.fixture
def provide(tmp_path):
    """Learns of one cell, which must not run on the host, on kernels with empty configurations."""
    folder = tmp_path / "mine"
    (folder / "data").mkdir(parents=True)
    (folder / "data/input").write_text("hello")
    script(folder / "program", "#!/bin/sh\ntouch ran\n")
    cell = Cell("x", "x", {}, [["./program"]], cwd=str(folder))
    (tmp_path / "config").touch()

    def learn(*names):
        kernels = [Kernel(find_variant("stock"), name, tmp_path) for name in names]
        sides = [GuestSide(kernel.tag, kernel, None, Provided()) for kernel in kernels]
        with open_session() as session:
            provisions = Provisions(sides, counting_machine(), session)
            provisions.learn([cell, replace(cell, control=True)])
            provisions.learn([cell])
        assert not (folder / "ran").exists()
        return provisions.of(cell)

    return learn


def test_with_no_kernel_to_watch_on_a_cell_gets_its_folder_and_the_usual_tools(provide, tmp_path):
    provision = provide("modular")
    grep = Path(shutil.which("grep"))
    assert {tmp_path / "mine/data/input", Path("/bin/sh"), grep} <= provision.files.whole
    assert "no kernel of the run" in provision.footprint.unseen


def test_a_folder_too_large_to_take_along_does_not_cost_its_cell(provide, tmp_path):
    with (tmp_path / "mine/large").open("wb") as file:
        file.truncate(choosing.MAX_BYTES)
    files = provide("modular").files
    assert tmp_path / "mine/program" in files.whole
    assert not files.why_too_large()


def test_a_cell_is_watched_once_unless_it_crashes_the_kernel(provide, monkeypatch):
    asked = []

    def fresh_guest(_, kernel):
        def ask(*_):
            asked.append(kernel.tag)
            if kernel.tag == "broken":
                raise GuestLost("failed", "it panicked", "")
            return Watched(Footprint(libc="seen"), succeeded=True)

        return SimpleNamespace(ask=ask, close=lambda: None)

    monkeypatch.setattr(providing, "lacking", lambda *_, **__: "")
    monkeypatch.setattr(providing.Launcher, "fresh_guest", fresh_guest)
    provision = provide("broken", "fixed", "third")
    assert asked == ["broken", "fixed"]
    assert ([*provision.lost], provision.footprint.libc) == (["broken"], "seen")
