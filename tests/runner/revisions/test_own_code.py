"""Each side runs its own tree, as it was built, and the user's environment stays as it was."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from test_own_repository import cost

from authoring import write_experiment
from stated_project import OPTIONS, builds, commit, snapshot
from watched import compiled, script, without_ptrace

STATES = """import os
os.write(int(os.environ["BYTELAB_REPORT_FD"]), b'{"ops": 1, "ns": %d}' % NS)
"""


@pytest.fixture
def plain(tmp_path, monkeypatch):
    """A project at a path that a shell needs no quotes for, and so is its cache."""
    from stated_project import create

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return create(tmp_path / "plain")


@pytest.fixture
def gate(bytelab, tmp_path):
    def run(folder, command, status, build="bash build.sh", shell=False, **options):
        write_experiment(folder, name="own", command=command, timer="self", shell=shell)
        out = tmp_path / f"gate-{len(list(tmp_path.glob('gate-*')))}"
        words = ["HEAD~", "HEAD", "--build", build, "--only=own.toml", "--rounds=6", "--out", out]
        done = bytelab("gate", *words, cwd=folder, status=status, **options)
        return done.stdout + done.stderr

    return run


@pytest.fixture
def venv(plain, monkeypatch):
    """The project has a package that gets twice as slow. Returns the user's site-packages."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", plain / ".venv"], check=True)
    monkeypatch.setenv("PATH", str(plain / ".venv/bin"), prepend=os.pathsep)
    monkeypatch.setenv("VIRTUAL_ENV", str(plain / ".venv"))
    (plain / "src/pkg").mkdir(parents=True)
    for name, text in (
        (".gitignore", ".venv\n"),
        ("pyproject.toml", ""),
        ("bench.py", "import pkg"),
    ):
        (plain / name).write_text(text)
    for ns in ("1000", "2000"):
        (plain / "src/pkg/__init__.py").write_text(STATES.replace("NS", ns))
        commit(plain)
    return next(plain.glob(".venv/lib/*/site-packages"))


def test_an_editable_install_is_set_aside(plain, venv, gate):
    (venv / "editable.pth").write_text(f"{plain}/src\n")
    said = gate(plain, "python bench.py", 1, "true")
    assert "0.500x" in said
    assert "the lab set PYTHONPATH" in said


def test_an_installed_copy_is_set_aside(plain, venv, gate):
    subprocess.run(["cp", "-r", plain / "src/pkg", venv], check=True)
    assert "0.500x" in gate(plain, "python bench.py", 1, "true")


@pytest.mark.parametrize("watched", [True, False])
def test_a_build_that_installs_itself_gets_a_python_of_its_own(
    plain, venv, gate, tmp_path, watched
):
    (venv / "dependency.py").touch()
    site = "$(python -Bc 'import dependency, site; print(site.getsitepackages()[0])')"
    before = snapshot(plain / ".venv")
    prefix = [] if watched else without_ptrace(tmp_path)
    said = gate(plain, "python bench.py", 1, f'echo "$PWD/src" >"{site}/e.pth"', prefix=prefix)
    assert "0.500x" in said
    assert snapshot(plain / ".venv") == before
    assert watched or "ptrace is refused" in said


@pytest.mark.parametrize("install", ["echo {}/src >editable.pth", "cp -r {}/src/pkg ."])
def test_without_ptrace_an_installed_package_is_still_set_aside(
    plain, venv, gate, tmp_path, install
):
    subprocess.run(install.format(plain), shell=True, cwd=venv, check=True)
    command = f"{plain}/.venv/bin/python bench.py"
    assert "0.500x" in gate(plain, command, 1, "true", prefix=without_ptrace(tmp_path))


def test_without_ptrace_a_copy_in_an_unwatched_folder_does_not_pass(plain, venv, gate, tmp_path):
    subprocess.run(["cp", "-r", plain / "src", tmp_path / "opt"], check=True)
    command = f"""python -c 'import sys; sys.path += ["{tmp_path}/opt"]; import bench'"""
    said = gate(plain, command, 3, "true", prefix=without_ptrace(tmp_path))
    assert "no cell opened src/pkg/__init__.py" in said


@pytest.mark.parametrize("driver_changes", [False, True])
def test_without_ptrace_a_copy_of_a_changed_script_does_not_pass(
    plain, gate, tmp_path, driver_changes
):
    (tmp_path / "opt").mkdir()
    for ns in ("1000", "2000"):
        comment = f"# {ns}" * driver_changes
        (plain / "bench.sh").write_text(f"{sys.executable} {tmp_path}/opt/tool.py {comment}")
        (plain / "tool.py").write_text(STATES.replace("NS", ns))
        commit(plain)
    (tmp_path / "opt/tool.py").write_text(STATES.replace("NS", "1000"))
    said = gate(plain, "sh bench.sh", 3, "true", prefix=without_ptrace(tmp_path))
    assert "no cell opened tool.py" in said


def test_without_ptrace_a_changed_test_beside_changed_code_is_no_doubt(plain, gate, tmp_path):
    for number in range(2):
        (plain / "tool.py").write_text(STATES.replace("NS", f"(1000 + 0 * {number})"))
        (plain / "test_tool.py").write_text(f"import tool  # {number}")
        commit(plain)
    gate(plain, f"{sys.executable} tool.py", 0, "true", prefix=without_ptrace(tmp_path))


def test_without_ptrace_a_gate_that_uses_nothing_of_its_tree_does_not_pass(plain, gate, tmp_path):
    commit(plain, cost=2000)
    command = script(tmp_path / "elsewhere", """echo '{"ops": 1, "ns": 9}' >&$BYTELAB_REPORT_FD""")
    assert "same-code" in gate(plain, f"bash {command}", 3, prefix=without_ptrace(tmp_path))


@pytest.mark.parametrize(
    "install",
    [
        'cp record "$P/lib/data"; cp record "$P/lib/new"; cp program "$P/bin"',
        'rm "$P/current"; ln -s "$PWD" "$P/current"',
        'mv "$P/lib" "$P/old"; ln -s "$PWD" "$P/lib"',
        'rm -r "$P/lib"; ln -sfn "$PWD" "$P/current"',
        'echo "home = $PWD" >"$P/lib/data"',
    ],
)
def test_any_other_install_is_stopped_and_undone(plain, gate, tmp_path, install):
    def contents():
        return {
            p: (p.is_symlink() and p.readlink(), p.is_file() and p.read_text())
            for p in prefix.rglob("*")
        }

    commit(plain, cost=2000)
    prefix = script(tmp_path / "home/bin/program", "true").parents[1]
    script(prefix / "lib/data", "mine")
    (prefix / "current").symlink_to("lib/data")
    before, env = contents(), {"P": str(prefix), "PATH": f"{prefix}/bin:{os.environ['PATH']}"}
    assert "and undone" in gate(plain, "./program", 2, f"bash build.sh; {install}", env=env)
    assert contents() == before


def test_a_path_into_the_work_tree_is_moved_or_else_doubted(plain, gate):
    script(plain / "away", f"cd {plain} && exec ./program")
    commit(plain), commit(plain, cost=2000)
    subprocess.run(["bash", "build.sh"], cwd=plain, check=True)
    assert "0.500x" in gate(plain, f"cd {plain} && ./program", 1, shell=True)
    said = gate(plain, "./away", 3)
    assert "same-code: head ran " in said
    assert "NOT JUDGED" in said


def test_a_named_input_and_a_driver_are_shared_but_not_an_earlier_build(plain, gate):
    (plain / ".gitignore").write_text("out\n")
    commit(plain), commit(plain, cost=1010)
    for name in ("driver", "out/built"):
        script(plain / name, 'cat "$1"; exec ./program')
    assert "the lab set" not in gate(plain, f"{plain}/driver {plain}/cost.ns", 0)
    assert "same-code" in gate(plain, f"{plain}/out/built {plain}/cost.ns", 3)


def test_a_copy_of_a_changed_script_is_set_aside(plain, gate, tmp_path):
    report = """printf '{"ops": 1, "ns": %s}' $ns >/dev/fd/$BYTELAB_REPORT_FD"""
    script(plain / "bench", '. "${JOB_LIB%%:*}/job/main.sh"')
    (plain / "lib/job").mkdir(parents=True)
    for ns in (1000, 2000):
        (plain / "lib/job/main.sh").write_text(f"ns={ns}; {report}")
        commit(plain)
    subprocess.run(["cp", "-r", plain / "lib", tmp_path / "installed"], check=True)
    assert "0.500x" in gate(plain, "./bench", 1, env={"JOB_LIB": str(tmp_path / "installed")})


def test_a_file_that_both_builds_write_is_shared_only_if_they_write_the_same(plain, gate, tmp_path):
    commit(plain), commit(plain, cost=2000)
    command = f"cat {tmp_path}/table; ./program"
    gate(plain, command, 1, f"bash build.sh; seq 9 >{tmp_path}/table", shell=True)
    assert "same-code" in gate(
        plain, command, 3, f"bash build.sh; cp record {tmp_path}/table", shell=True
    )


def test_a_timed_cell_that_head_skips_is_not_passed(plain, bytelab):
    write_experiment(plain, "matrix.n = ['a', 'b']", name="own", command="./{n}")
    for status in (0, 77):
        script(plain / "a", "true"), script(plain / "b", f"exit {status}")
        commit(plain)
    words = ["HEAD~", "HEAD", "--build=true", "--only=own.toml", "--rounds=1", "--margin=1000"]
    assert "without a figure for head" in bytelab("gate", *words, cwd=plain, status=3).stdout


def test_a_shared_folder_for_the_output_is_replaced_or_else_refused(plain, gate, tmp_path):
    commit(plain, cost=2000)
    shared = tmp_path / "shared"
    build = 'bash build.sh; mkdir -p "${0}"; cp program "${0}"'
    env = {"CARGO_TARGET_DIR": str(shared)}
    assert "0.500x" in gate(
        plain, f"{shared}/program", 1, build.format("CARGO_TARGET_DIR"), env=env
    )
    assert not shared.exists()
    said = gate(plain, f"{shared}/program", 2, build.format("OUT"), env={"OUT": str(shared)})
    assert ("and undone" in said, shared.exists()) == (True, False)


def test_the_installed_version_of_a_library_or_a_program_is_set_aside(plain, gate, tmp_path):
    (tmp_path / "usr").mkdir()
    compiled(tmp_path / "usr/libcost.so", "int cost() { return 7; }", "-shared", "-fPIC")
    (plain / "main.c").write_text(
        "char *getenv(); main() {"
        ' dprintf(atoi(getenv("BYTELAB_REPORT_FD")), "{\\"ops\\": 1, \\"ns\\": %d}", cost()); }'
    )
    commit(plain), commit(plain, cost=2000)
    build = """echo "int cost() { return $(cat cost.ns); }" | cc -xc -shared -fPIC -o libcost.so -
        cc -w -o tool main.c -L. -lcost"""
    env = {"LD_LIBRARY_PATH": str(tmp_path / "usr")}
    assert "the lab set LD_LIBRARY_PATH" in gate(plain, "./tool", 1, build, env=env)

    script(tmp_path / "usr/program", """echo '{"bytes": 1, "ns": 7}' >/dev/fd/$BYTELAB_REPORT_FD""")
    env = {"PATH": f"{tmp_path}/usr:{os.environ['PATH']}"}
    assert "the lab set PATH" in gate(plain, "program", 1, env=env)


def test_a_gate_in_which_no_cell_uses_its_tree_is_not_judged(plain, gate, tmp_path):
    commit(plain, cost=2000)
    other = script(tmp_path / "other", """echo '{"ops": 1, "ns": 7}' >/dev/fd/$BYTELAB_REPORT_FD""")
    assert "no cell used any file of the tree" in gate(plain, str(other), 3)


def test_a_head_that_hangs_fails_and_a_very_slow_one_is_not_sat_through(plain, bytelab, tmp_path):
    cells = "cell = [{ name = 'hangs', timeout_s = 1 }, { name = 'slow' }]"
    write_experiment(plain, cells, name="own", command="sh {name}")
    for hangs, slow in (("true", "true"), ("exec sleep 600", "exec sleep 3")):
        script(plain / "hangs", hangs), script(plain / "slow", slow)
        commit(plain)
    words = [
        "HEAD~",
        "HEAD",
        "--build=true",
        "--only=own.toml",
        "--budget=1",
        "--out",
        tmp_path / "g",
    ]
    bytelab("gate", *words, cwd=plain, status=1)
    cells = json.loads((tmp_path / "g/gate.json").read_text())["cells"]
    assert [cell["outcome"] for cell in cells] == ["failed", "slower"]
    assert "ended early; a whole one took 3." in cells[1]["reason"]


def test_what_trials_write_is_gone_by_the_next_gate(project):
    cost(project, "HEAD")
    [tree] = map(project.joinpath, builds())
    (tree / "new/deep").mkdir(parents=True)
    (tree / "new/deep/db").touch()
    assert (cost(project, "HEAD"), len(builds()), (tree / "new").exists()) == (1000, 1, False)
    (tree / "record").write_text('{"ns": 5}')
    assert (cost(project, "HEAD"), len(builds())) == (1000, 2)


def test_a_build_is_used_only_in_the_environment_that_made_it(project, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}/first:{tmp_path}/second", prepend=os.pathsep)
    script(tmp_path / "second/compiler", f"echo $(($(cat {tmp_path}/header) + ${{EXTRA:-0}}))")
    (tmp_path / "header").write_text("1")

    def built():
        return cost(project, "HEAD", "compiler >more.ns; bash build.sh"), len(builds())

    assert built() == (1001, 1)
    monkeypatch.setenv("OLDPWD", "/elsewhere")
    assert built() == (1001, 1)
    for _ in range(2):  # neither what is at the root nor what is in /tmp is the build's input
        cost(project, "HEAD", "ls /tmp; test -d /; bash build.sh")
        tempfile.TemporaryDirectory(dir="/tmp").cleanup()
    assert len(builds()) == 2
    Path(os.environ["BUILDS"]).write_text("first\n")
    monkeypatch.setenv("EXTRA", "10")
    assert built() == (1011, 2)
    (tmp_path / "header").write_text("2")
    assert built() == (1012, 3)
    script(tmp_path / "first/compiler", "echo 500")
    assert built() == (1500, 4)


def test_the_cache_keeps_no_uncommitted_file(project, bytelab, cache):
    (project / ".env").write_text("made-up-and-private")
    (cache / "builds/earlier").mkdir(parents=True)  # as an earlier release left its trees
    (cache / "builds/earlier/.env").write_text("made-up-and-private")
    bytelab("gate", "HEAD", *OPTIONS, "--rounds=1", cwd=project)
    assert not [p for p in cache.rglob("*") if p.is_file() and b"made-up-and" in p.read_bytes()]
