"""Says what a cell is, for a reader who has not seen its name before."""

import re
from collections.abc import Collection

from bytelab_analysis.model import Experiment, cell_name, spell
from bytelab_analysis.summary import Result
from bytelab_analysis.wording.figures import command_line

_OPTION = re.compile(r"--?[\w-]+(?:[ =][^-\s]\S*)?|\S+")
_MOST_OPTIONS = 4  # that explain a name; more would be the whole command


def _parts(result: Result) -> dict[str, str]:
    """The parts of a result's name, each with its parameter."""
    parts = {cell_name({key: value}): key for key, value in result.params.items()}
    return parts or {result.name: ""}


def _worded(experiment: Experiment, result: Result, without: Collection[str] = ()) -> list[str]:
    """Each part in the experiment's `labels`, or as it is; nothing if none has a label."""
    parts = {part: key for part, key in _parts(result).items() if part not in without}
    words = {
        k: f"{text} {spell(result.params.get(k, ''))}" for k, text in experiment.labels.items()
    }
    found = [experiment.labels.get(part) or words.get(key, part) for part, key in parts.items()]
    return found if found != [*parts] else []


def label(experiment: Experiment, result: Result) -> str:
    return ", ".join(_worded(experiment, result))


def conditions(experiment: Experiment, ours: Result, theirs: Result, rest: list[Result]) -> str:
    """What `described` leaves out because both have it, if it does not hold for the rest too."""
    shared = _parts(ours).keys() & _parts(theirs)
    shared -= set.intersection(*({*_parts(result)} for result in [ours, *rest]))
    if not _worded(experiment, ours, _parts(theirs)):
        return ""  # it goes by its whole name
    return ", ".join(_worded(experiment, ours, _parts(ours).keys() - shared) or sorted(shared))


def described(experiment: Experiment, result: Result, other: Result | None = None) -> str:
    """Names a result by the labels that `other` lacks, or by the options that set it apart."""
    if words := _worded(experiment, result, _parts(other) if other else ()):
        return f"{words[0]} ({', '.join(words[1:])})" if words[1:] else words[0]
    options = options_added(result, other) if other else []
    own = [option for option in options if option.split()[-1] not in re.split("[ =]", result.name)]
    if len(result.params) == 1 and 0 < len(own) <= _MOST_OPTIONS:
        return f"“{result.name}” ({' '.join(own)})"
    return f"“{result.name}”"


def advice(experiment: Experiment, result: Result) -> str:
    """The advice for the parts of a result's name, or else for its parameters."""
    parts, given = _parts(result), experiment.advice
    keys = [part for part in parts if part in given] or parts.values()
    return " ".join(given[key] for key in keys if key in given)


def options_added(result: Result, other: Result) -> list[str]:
    """The programs and options that a stage of one result's command has, and the other's lacks."""
    if not (result.planned and other.planned):
        return []
    ours, theirs = (
        [
            (stage, option.strip("'") if option.count("'") == 1 else option)  # a shell line's edge
            for stage, text in enumerate(command_line(cell).split(" | "))
            for option in _OPTION.findall(text)
            if not option.startswith(("--time", "--seed"))
        ]
        for cell in (result.planned, other.planned)
    )
    return [*dict.fromkeys(option for stage, option in ours if (stage, option) not in theirs)]
