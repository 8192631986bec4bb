"""Finding environments by name and by file, and planning them."""

import pytest

from authoring import define
from bytelab.environments.catalogue import builtin, resolve
from bytelab.environments.providing import require_users_own
from bytelab.plan import build_plan
from bytelab_analysis.errors import InputError


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_file_gives_all_its_environments_or_one_and_makes_their_names_known(tmp_path):
    (tmp_path / "e.toml").write_text(
        "[environment.a]\nlibc = 'old'\n[environment.b]\ncc = 'x/cc -s'"
    )
    a, b = resolve(["e.toml"])
    assert (a.libc, b.cc, b.source) == (f"{tmp_path}/old", f"{tmp_path}/x/cc -s", "e.toml")
    assert resolve(["e.toml:b", "musl", "a", "b"]) == [b, builtin()["musl"], a]
    assert resolve(["a"], ["fsread", "e.toml"]) == [a]


@pytest.mark.parametrize(
    ("text", "word", "message"),
    [
        ("[environment.a]", "jemaloc", "did you mean 'jemalloc'"),
        ("[environment.a]", "e.toml:b", "e.toml: no environment is called 'b'"),
        ("[environment.a]\npreloads = 'x'", "a", "unknown key 'preloads'; did you mean 'preload'"),
        ("[environment.musl]", "e.toml", "that name is the lab's own"),
        ("[environment.'../a']", "e.toml", "a name is up to 40 letters"),
        ("[environment.'a+b']", "e.toml", "a name is up to 40 letters"),
        ("[environment.a]\nenv.'A=B' = 1", "a", "no variable can be called 'A=B'"),
        ("[environment.a]\nenv.PATH = '/x:$PATH'", "a", "no shell expands .PATH"),
        ('[environment.a]\ncflags = "\\u0000"', "a", "a NUL character"),
        ('[environment.a]\ncc = "\'cc"', "a", "environment 'a': No closing quotation"),
        ("[environment.a]\npreload = './no.so'", "a", "no.so was not found"),
        ("[environment.a]\npreload = 'e.toml'", "a", "is no shared library for this machine"),
        ("[environment.a]\nlibc = '.'", "a", "holds no libc with its loader"),
        ("[environment.a]\npython = 'python0'", "a", "python0 was not found"),
        ("[[experiment]]\nname = 'x'", "e.toml", "defines no environment"),
    ],
)
def test_a_mistake_is_refused_by_name_before_anything_runs(tmp_path, text, word, message):
    (tmp_path / "e.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        require_users_own(resolve([word], ["e.toml"]))


def test_with_kernels_each_comparison_changes_one_thing_and_a_boot_has_every_environment(tmp_path):
    definitions, environments = define(tmp_path, "", command="true"), resolve(["system", "musl"])
    plan = build_plan(definitions, 1, 1, ["stock", "stock@fix"], environments=environments)
    assert {target: plan.baselines_of(target) for target in plan.targets} == {
        "stock+system": [],
        "stock+musl": [("stock+system", "environment")],
        "stock@fix+system": [("stock+system", "kernel")],
        "stock@fix+musl": [("stock+musl", "kernel"), ("stock@fix+system", "environment")],
    }
    assert [plan.machine_of(t.target) for t in plan.trials] == ["stock"] * 4 + ["stock@fix"] * 4
