"""A run's environments in words: what each is, and where it did not take effect."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from bytelab_analysis.model import Environment, Plan
from bytelab_analysis.results.doubts import unaffected_doubt
from bytelab_analysis.rundir import Run
from bytelab_analysis.summary import Result


def recorded(run: Run, environment: Environment) -> dict[str, Any]:
    """What the manifest says of an environment: its `versions`, its `files`, and if `missing`."""
    described = run.manifest.get("targets", {})
    targets = (t for t in run.plan.targets if run.plan.environment_of(t) == environment)
    return next(filter(None, (described.get(t, {}).get("environment") for t in targets)), {})


def missing_environments(run: Run) -> dict[str, str]:
    """Why each environment that could not be had is missing, by its name."""
    reasons = ((each.name, recorded(run, each).get("missing")) for each in run.plan.environments)
    return {name: str(reason) for name, reason in reasons if reason}


def versions(run: Run, environment: Environment) -> dict[str, str]:
    return {k: str(v) for k, v in recorded(run, environment).get("versions", {}).items()}


def version_of(what: str, version: str) -> str:
    """`libjemalloc.so 5.3.0`, or the version alone where it names its subject."""
    return version if what == "libc" or version.startswith(what) else f"{what} {version}"


def version_lines(run: Run) -> Iterator[tuple[str, str]]:
    """Each environment's name and versions. The later ones leave out what the first has too."""
    first: dict[str, str] = {}
    missing = missing_environments(run)
    for environment in (each for each in run.plan.environments if each.name not in missing):
        own = versions(run, environment)
        parts = (version_of(what, v) for what, v in own.items() if first.get(what) != v)
        if text := ", ".join(parts) or (own and definition(environment)):
            yield environment.name, text
        first = first or own


def definition(environment: Environment) -> str:
    """What an environment changes, in the keys of its file."""
    parts = [f"{name}={value}" for name, value in environment.env.items()]
    parts += [f"preload {library}" for library in environment.preload]
    keys = ("libc", "cc", "cflags", "python")
    parts += [f"{key} {value}" for key in keys if (value := getattr(environment, key))]
    return ", ".join(parts).replace("@{home}", "~").replace("@{realhome}", "~") or "no change"


def definitions(plan: Plan) -> dict[str, str]:
    """To set beside a manifest's facts, since a name may stand for another thing in each run."""
    return {f"environment {each.name}": definition(each) for each in plan.environments}


def unaffected_lines(results: Iterable[Result]) -> Iterator[str]:
    """One line for each environment and remedy, however many cells share it."""
    struck: dict[tuple[str, str], dict[tuple[str, str], Result]] = defaultdict(dict)
    for result in results:
        if result.environment and (doubt := unaffected_doubt(result)):
            cell = result.experiment, result.name
            struck[result.environment.name, doubt.remedy].setdefault(cell, result)
    for first, *rest in (cells.values() for cells in struck.values()):
        yield str(unaffected_doubt(first, len(rest)))
