"""The set-up steps, on pretended machines: nothing here reaches a real package manager."""

import re
import shlex
import shutil
import sys

import pytest

from scratch import AWKWARD, ROOT, programs, run

BASICS = ["bash", "cat", "cksum", "cut", "dirname", "env", "flock", "grep", "head", "ln", "mkdir"]
BASICS += ["rm", "sed", "sh", "sort", "touch", "tr", "uname"]
LOG = 'echo "${0##*/} $*" >>"$HOME/log"'


@pytest.fixture
def home(tmp_path):
    (tmp_path / AWKWARD / "venv/bin").mkdir(parents=True)
    (tmp_path / AWKWARD / "log").touch()
    return tmp_path / AWKWARD


@pytest.fixture
def step(home):
    programs(home / "bin", BASICS)

    def call(name, *words, fake, check=True):
        path = programs(home / "bin", fake=fake)
        env = {"PATH": str(path), "HOME": str(home), "VENV": str(home / "venv")}
        script = ROOT / f"ci/setup/{name}.sh"
        return run(shutil.which("bash"), script, *words, env=env, check=check)

    return call


def debian(lacks, maintainer="Debian", uid=0, unoffered="nothing", more=""):
    listed = " ".join(path.read_text() for path in ROOT.glob("ci/packages/*.txt"))
    rows = [
        f"{'not-' if re.fullmatch(lacks, name) else ''}installed ,{name},,"
        for name in re.sub("#.*", "", listed).split()
    ]
    query = f"""
        case $* in
        *Maintainer*) echo {maintainer} ;;
        *) printf '%s\\n' {shlex.join([*rows, more])} ;;
        esac"""
    apt = f"{LOG}; ! [[ $1 == --simulate && ${{*: -1}} =~ ^({unoffered})$ ]]"
    return {"apt-get": apt, "dpkg-query": query, "id": f"echo {uid}"}


def installs(home):
    lines = (home / "log").read_text().splitlines()
    return [line.split("recommends ")[1] for line in lines if "recommends" in line]


def test_only_the_missing_packages_are_announced_and_installed(step, home):
    done = step("packages", "base", fake=debian("pv|sysbench"))
    assert "to install: pv sysbench" in done.stderr
    assert installs(home) == ["pv sysbench"]


def test_a_complete_machine_is_left_alone(step, home):
    done = step("packages", "base", "test", fake=debian("nothing"))
    assert (done.stderr, (home / "log").read_text()) == ("", "")


def test_an_ordinary_user_installs_through_sudo(step, home):
    step("packages", "base", fake=debian("pv", uid=1000) | {"sudo": LOG})
    assert (home / "log").read_text().splitlines()[-1].startswith("sudo env")
    assert installs(home) == ["pv"]


def test_a_user_without_sudo_is_given_the_command_and_goes_on(step, home):
    done = step("packages", "base", fake=debian("pv", uid=1000))
    assert "As root: apt-get install pv" in done.stderr
    assert installs(home) == []


@pytest.mark.parametrize(
    ("unoffered", "perf"),
    [
        ("nothing", "linux-perf"),
        ("linux-perf", "linux-tools-6.8.0-generic"),
        ("linux-perf|linux-tools-6.*", "linux-tools-generic"),
    ],
)
def test_ubuntu_gets_the_perf_of_its_running_kernel_or_else_another(step, home, unoffered, perf):
    ubuntu = debian("linux-.*|pv", "Ubuntu", unoffered=unoffered)
    step("packages", "base", fake=ubuntu | {"uname": "echo 6.8.0-generic", "perf": "exit 2"})
    assert installs(home) == [f"{perf} pv"]


@pytest.mark.parametrize(("driver", "wanted"), [("", []), ("exit 1", ["chromium chromium-driver"])])
def test_a_chromedriver_that_works_is_not_replaced_by_ubuntus_snap(step, home, driver, wanted):
    step("packages", "test", fake=debian("chromium.*", "Ubuntu") | {"chromedriver": driver})
    assert installs(home) == wanted


def test_a_package_is_there_if_a_renamed_one_provides_it(step, home):
    renamed = "installed ,libreadline8t64,libreadline8 (= 8.2-4build1),"
    step("packages", "fleet", fake=debian("libreadline8|libnuma1", more=renamed))
    assert installs(home) == ["libnuma1"]


def test_a_package_that_apt_lacks_does_not_hold_up_the_rest(step, home):
    done = step("packages", "base", fake=debian("pv|sysbench", unoffered="pv"))
    assert "apt does not offer pv" in done.stderr
    assert installs(home) == ["sysbench"]


def test_other_distributions_get_a_list_of_missing_programs(step):
    present = dict.fromkeys(["cc", "curl", "git", "pv", "python3", "taskset"], "")
    listed = step("packages", "base", fake=present).stderr.split("package manager:")[1].split()
    assert {"hyperfine", "perf", "sysbench"} <= set(listed)
    assert not set(present) & set(listed)


def test_an_old_python_is_refused_by_name(step):
    done = step("venv", fake={"python3": "echo 3.10.12"}, check=False)
    assert done.returncode == 1
    assert "missing: Python 3.11 or later" in done.stderr


def test_an_existing_environment_is_adopted_and_installed_into_once(step, home):
    programs(home / "venv/bin", fake={"python": LOG, "pip": ""})
    for extras in (["test"], ["test"], [], ["lint", "test"], ["test"]):
        step("venv", *extras, fake={"python3": f'exec {sys.executable} "$@"'})
    asked = [line.split()[-1] for line in (home / "log").read_text().splitlines()]
    assert asked == [".[test]", ".[lint,test]"]


def test_rustups_cargo_is_preferred_to_an_old_one(step, home):
    programs(home / ".cargo/bin", fake={"rustup": "", "cargo": "echo cargo 1.999.0"})
    step("rust", fake={"cargo": "echo cargo 1.63.0"})
    assert (home / "venv/bin/cargo").resolve() == home / ".cargo/bin/cargo"


def test_inferno_is_built_once_for_all_clones_and_again_after_a_failure(step, home):
    cargo = f"""{LOG}
        while [[ $1 != --root ]]; do shift; done
        mkdir -p "$2/bin" && touch "$2/bin/inferno-flamegraph" """
    assert step("inferno", fake={"cargo": f"{cargo}; exit 1"}, check=False).returncode == 1
    for _ in range(2):
        step("inferno", fake={"cargo": cargo})
        assert (home / "venv/bin/inferno-flamegraph").is_file()
        (home / "venv/bin/inferno-flamegraph").unlink()
    assert len((home / "log").read_text().splitlines()) == 2


def test_missing_linters_are_named_with_the_ways_to_get_them(step):
    done = step("linters", fake={"statix": "", "zizmor": ""}, check=False)
    assert done.returncode == 1
    assert "missing: actionlint deadnix. Install them, or micromamba" in done.stderr
