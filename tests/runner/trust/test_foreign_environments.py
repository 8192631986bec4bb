"""An environment in somebody else's plan chooses code to run, and its name becomes a path."""

from dataclasses import replace

import pytest

from bytelab.bundles.files.checking import check_files
from bytelab.bundles.files.supply import Supply
from bytelab.environments.catalogue import builtin
from bytelab.experiments import catalogue
from bytelab.plan import build_plan
from bytelab.trust.consent import require_consent
from bytelab.trust.resuming import require_resumable
from bytelab.trust.soundness import require_sound
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import Environment
from bytelab_analysis.rundir import create_run, load_run

MINE = Environment("mine", "", {"A": "1"}, ["/l.so"], "/libc", "my-cc", "-O9", "/py", "e.toml")


def plan_with(*environments, **options):
    definitions = catalogue.resolve(["pipe-solo"])
    return build_plan(definitions, rounds=1, environments=list(environments), **options)


def test_the_built_in_environments_need_no_consent(capsys):
    require_consent(plan_with(*builtin().values()), given=False)
    assert not capsys.readouterr().err


@pytest.mark.parametrize("environment", [MINE, replace(MINE, name="jemalloc", source="")])
def test_any_other_is_shown_in_full_and_resume_asks_too(environment, tmp_path, capsys):
    create_run(tmp_path / "run", {}, plan_with(environment))
    with pytest.raises(InputError, match="--allow-commands"):
        require_resumable(load_run(tmp_path / "run"), consent_given=False)
    said = capsys.readouterr().err
    assert all(text in said for text in ("A=1", "/l.so", "/libc", "my-cc", "-O9", "/py"))


@pytest.mark.parametrize("options", [{}, {"targets": ["stock"]}])
def test_a_damaged_environment_is_refused(options):
    plan = plan_with(MINE, **options)
    require_sound(plan, "theirs")
    changes = [{"name": "../x"}, {"name": "other"}, {"cc": "'"}, {"libc": "\0"}, {"env": {"=": ""}}]
    for environments in (*([replace(MINE, **c)] for c in changes), [MINE, MINE], []):
        with pytest.raises(InputError, match="the plan is damaged"):
            require_sound(replace(plan, environments=environments), "theirs")


def test_a_built_in_environment_that_is_missing_here_is_a_difference(tmp_path, monkeypatch):
    monkeypatch.delenv("BYTELAB_FLAKE", raising=False)
    create_run(tmp_path / "run", {}, plan_with(builtin()["clang"]))
    monkeypatch.setattr("bytelab.install.lab.user_environment", lambda: {"PATH": str(tmp_path)})
    (difference,) = check_files(Supply(load_run(tmp_path / "run"), None, None)).differences
    assert "the environment clang cannot be had" in difference
