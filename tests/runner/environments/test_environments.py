"""Cells in environments: what each changes, and what the footprint then shows."""

import os
import shutil
import sys
import venv
from dataclasses import replace
from pathlib import Path

import pytest

from authoring import define
from bytelab.driver import start_run
from bytelab.environments import catalogue
from bytelab.environments.providing import provide
from bytelab.experiments.catalogue import resolve
from bytelab.experiments.narrow import where
from bytelab.plan import build_plan
from bytelab.symbols.interpreters import interpreter
from bytelab_analysis.grouping import footprints
from bytelab_analysis.rundir import load_run
from bytelab_analysis.summary import Summary
from watched import compiled, script, without_ptrace

EMPTY = "int main(void) { return 0; }"
OWN_MALLOC = """void *__libc_malloc(unsigned long);
void *malloc(unsigned long size) { return __libc_malloc(size); }
int main(void) { return 0; }"""
SPAWNS = """#include <spawn.h>
#include <sys/wait.h>
extern char **environ;
int main(int argc, char **argv) {
    pid_t pid;
    return posix_spawnp(&pid, argv[1], 0, 0, argv + 1, environ) || wait(&argc) < 0 || argc;
}"""


def carried_out(folder, environments, names, definitions):
    (folder / "own.toml").write_text(environments or "[environment.unused]")
    chosen = catalogue.resolve(names, [str(folder / "own.toml")])
    plan = build_plan(definitions, 1, 1, controls=False, environments=chosen)
    return start_run(plan, folder / "run")


def cells(folder, commands, **keys):
    body = "\n".join(
        f"[[experiment.cell]]\nname = '{name}'\ncommand = '''{command} '''"
        for name, command in commands.items()
    )
    return define(folder, body, **keys)


def seen(run, target):
    assert {(s.status, s.reason) for s in run.samples} == {("ok", "")}
    return {cell: f for (_, cell, on), f in footprints(run).items() if on == target}


def test_allocators_are_preloaded_and_a_cell_that_escapes_one_gets_no_verdict(tmp_path):
    compiled(tmp_path / "dynamic", EMPTY)
    compiled(tmp_path / "static", EMPTY, "-static")
    script(tmp_path / "wrapper", "dirname . >/dev/null; exec ./static")
    commands = {"plain": "./dynamic", "wrapped": "./wrapper", "scrubbed": "env -i ./dynamic"}
    compiled(tmp_path / "own", OWN_MALLOC)
    commands["own"] = "./own"
    names = ["system", "jemalloc", "mimalloc"]
    run = carried_out(tmp_path, "", names, cells(tmp_path, commands))
    for name in names:
        mapped = " ".join(seen(run, name)["plain"].mapped)
        assert [each for each in names if f"lib{each}" in mapped] == [name][name == "system" :]
    assert {cell: f.unaffected for cell, f in seen(run, "jemalloc").items()} == {
        "plain": "",
        "own": "own has an allocator of its own, which a preload cannot replace",
        "wrapped": "static is linked statically, so it loads no library",
        "scrubbed": "dynamic did not load libjemalloc.so.2",
    }
    across = [c for c in Summary(run).comparisons if c.kind == "environment"]
    doubted = {c.candidate.name for c in across if c.has_doubt("not-loaded")}
    assert (len(across), doubted) == (8, {"wrapped", "scrubbed", "own"})
    assert (
        run.manifest["targets"]["jemalloc"]["environment"]["versions"]["libjemalloc.so"][0] == "5"
    )


def test_another_libc_reaches_scripts_and_children_and_every_side_starts_alike(tmp_path):
    [loader] = interpreter("/bin/sh")
    folder = tmp_path / "a package/usr/lib/x-linux-gnu"
    folder.mkdir(parents=True)
    shutil.copy(loader, folder)
    shutil.copy(os.path.join(os.path.dirname(os.path.realpath(loader)), "libc.so.6"), folder)
    (tmp_path / "a package/lib64").mkdir()
    for name in (os.path.basename(loader), "libc.so.6"):  # as a package's links lead to the host
        (tmp_path / "a package/lib64" / name).symlink_to(os.path.realpath(loader))
    compiled(tmp_path / "spawns", SPAWNS)
    script(tmp_path / "inner", 'test "$1" = "two words" && cat /dev/null')
    script(tmp_path / "outer", "timeout 9 ./inner 'two words' && ./spawns ./inner 'two words'")
    script(tmp_path / "self", './linked && test "$(readlink /proc/self/exe)" = "$1"')
    beside = compiled(folder.parent / "libbeside.so", "int unused;", "-shared", "-fPIC")
    needing = ("-Wl,--no-as-needed,-rpath,$ORIGIN", f"-L{beside.parent}", "-lbeside")
    (tmp_path / "linked").symlink_to(compiled(beside.with_name("program"), EMPTY, *needing))
    readlink = os.path.realpath(shutil.which("readlink"))
    commands = {
        "self": f"./self {readlink}",
        "linked": "./linked",
        "nested": "./outer",
        "scrubbed": "env -i cat /dev/null",
    }
    own = "[environment.copy]\nlibc = 'a package'"
    definitions = cells(tmp_path, commands)
    definitions += define(tmp_path, name="piped", command="yes | pv", timer="pv", bytes="1M")
    run = carried_out(tmp_path, own, ["system", "copy"], definitions)
    theirs, ours = seen(run, "system"), seen(run, "copy")
    assert [p for p in ours["nested"].mapped if "libc.so" in p] == [str(folder / "libc.so.6")]
    assert os.path.realpath(shutil.which("cat")) in ours["nested"].mapped
    assert not ours["nested"].unaffected
    assert ours["scrubbed"].unaffected == "cat ran on the libc that it was linked for"
    assert str(folder / "libc.so.6") in Path("/proc/self/maps").read_text()
    assert os.path.realpath(loader) in theirs["nested"].executed
    assert not any(f.unaffected or f.not_loaded for f in theirs.values())


def test_musl_and_clang_rebuild_the_c_workloads_and_say_so_of_the_others(tmp_path):
    definitions = where(resolve(["fsread-startup"]), ["name=c", "name=python"])
    run = carried_out(tmp_path, "", ["musl", "clang"], definitions)
    musl, clang = seen(run, "musl"), seen(run, "clang")
    assert (musl["c"].libc, musl["c"].unaffected) == ("musl", "")
    assert "fsread.py is not one of the C workloads" in musl["python"].unaffected
    with open(os.path.expanduser(clang["c"].programs["fsread-c"].path), "rb") as program:
        assert b"clang version" in program.read()
    versions = {t: e["environment"]["versions"] for t, e in run.manifest["targets"].items()}
    assert versions["musl"]["libc"].startswith("musl 1.")
    assert "clang" in versions["clang"]["cc"]


def test_variables_tunables_and_the_python_reach_a_cell_whose_own_variables_win(tmp_path):
    own = f"""[environment.mine]
        python = '{sys.executable}'
        env = {{ MODE = 2, GLIBC_TUNABLES = 'glibc.malloc.arena_max=1' }}"""
    code = "import os, sys; print(sys.prefix, *map(os.getenv, sys.argv[1:]))"
    body = """cell = [
        { name = 'a', env.GLIBC_TUNABLES = 'glibc.malloc.perturb=0' },
        { name = 'b', env.MODE = 3 },
    ]"""
    command = f'python3 -c "{code}" MODE GLIBC_TUNABLES > {{name}}'
    run = carried_out(tmp_path, own, ["mine"], define(tmp_path, body, command=command, shell=True))
    tunables = "glibc.malloc.arena_max=1:glibc.malloc.perturb=0"
    assert (tmp_path / "a").read_text().split() == [sys.prefix, "2", tunables]
    assert [f.unaffected for _, f in sorted(seen(run, "mine").items())] == [
        "",
        "it sets MODE itself",
    ]


@pytest.mark.parametrize(("serves", "set_ups"), [(False, 1), (True, 2)])
def test_environments_share_a_set_up_unless_it_starts_a_server(tmp_path, serves, set_ups):
    prepare = 'echo "[$LD_PRELOAD]" >> made' + "; sleep 60 &" * serves
    definitions = define(tmp_path, "", command="true", prepare=prepare, shell=True)
    seen(carried_out(tmp_path, "", ["system", "jemalloc"], definitions), "system")
    assert len(set((tmp_path / "made").read_text().split())) == set_ups


def test_a_missing_built_in_environment_is_a_skip_with_the_packages_name(tmp_path):
    absent = replace(catalogue.builtin()["jemalloc"], preload=["libabsent.so"])
    definitions = define(tmp_path, "", command="true")
    environments = [catalogue.builtin()["system"], absent]
    plan = build_plan(definitions, 1, controls=False, environments=environments)
    run = start_run(plan, tmp_path / "run")
    outcomes = {s.target: (s.status, s.reason.partition("; ")[2]) for s in run.samples}
    assert outcomes["system"] == ("ok", "")
    assert outcomes["jemalloc"] == ("skipped", "install it (Debian: libjemalloc2)")
    assert not run.failed


def test_a_tunable_that_glibc_would_ignore_is_named(tmp_path):
    (tmp_path / "own.toml").write_text("environment.x.env.GLIBC_TUNABLES = 'glibc.malloc.typo=1'")
    [environment] = catalogue.resolve([str(tmp_path / "own.toml")])
    plan = build_plan(define(tmp_path, "", command="true"), 1, environments=[environment])
    assert "no tunable glibc.malloc.typo" in provide(environment, plan).space.missing
    for value, missing in (("many", True), ("0x10", False), ("16", False)):
        tuned = replace(environment, env={"GLIBC_TUNABLES": f"glibc.malloc.arena_max={value}"})
        assert ("ignores" in provide(tuned, plan).space.missing) == missing


def test_what_only_looks_like_the_environment_is_told_from_it(tmp_path, monkeypatch):
    venv.create(tmp_path / "venv", symlinks=True)
    script(tmp_path / "shims/python3", f'echo >>{tmp_path}/shimmed; exec {sys.executable} "$@"')
    monkeypatch.setenv("PATH", f"{tmp_path}/shims:{os.environ['PATH']}")
    own = """[environment.mine]
        python = 'venv/bin/python'
        env = { LD_PRELOAD = 'libjemalloc.so', MODE = 1 }"""
    commands = {
        "plain": "python3 -c pass",
        "outside": f"{os.path.realpath(sys.executable)} -c pass",
        "rival": "sh -c 'LD_PRELOAD=libmimalloc.so:$LD_PRELOAD cat /dev/null'",
    }
    run = carried_out(tmp_path, own, ["system", "mine"], cells(tmp_path, commands))
    reasons = {cell: f.unaffected for cell, f in seen(run, "mine").items()}
    assert reasons.pop("rival").startswith("it preloads another allocator itself, libmimalloc")
    assert reasons == {"plain": "", "outside": "it runs Python outside that virtual environment"}
    assert not any("shims" in path for path in seen(run, "system")["plain"].executed)


def test_measure_passes_nothing_that_it_could_not_check_and_saves_no_secret(bytelab, tmp_path):
    library = tmp_path / "my libs/own lib.so"
    library.parent.mkdir()
    compiled(library, "int unused;", "-shared", "-fPIC")
    own = "[environment.mine]\npreload = 'own lib.so'\nenv.API_TOKEN = 'hunter2-hunter2'"
    own += "\n[environment.built]\ncflags = '-DURL=https://me:hunter3-hunter3@host/'"
    (tmp_path / "my libs/own.toml").write_text(own)
    words = ["measure", "--environment", "system", "--environment", "my libs/own.toml:mine"]
    words += ["--rounds", 6, "--fail-on-regression", "--margin", 1000, "true"]
    bytelab(*words, "--out", "seen", status=None)
    assert not seen(load_run(tmp_path / "seen"), "mine")["true"].unaffected
    assert str(library) in seen(load_run(tmp_path / "seen"), "mine")["true"].mapped
    saved = [path.read_bytes() for path in (tmp_path / "seen").rglob("*") if path.is_file()]
    assert not any(b"hunter2" in content for content in saved)
    assert "hunter3" not in repr(catalogue.resolve([f"{tmp_path}/my libs/own.toml:built"]))
    done = bytelab(*words, "--out", "unseen", prefix=without_ptrace(tmp_path), status=3)
    assert "could not be checked" in done.stdout
