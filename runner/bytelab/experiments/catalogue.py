"""Finds experiments: the lab's own, one folder a family under workloads/, and users' files."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from bytelab.experiments.expand import Definition, expand
from bytelab.experiments.schema import ExperimentFile
from bytelab.install import lab
from bytelab_analysis.errors import InputError, suggest
from bytelab_analysis.files.tomlfile import load_toml


def read_file(path: Path) -> ExperimentFile:
    file = load_toml(path, ExperimentFile)
    if not (file.experiment or file.environment):
        raise InputError(f"{path} has no [[experiment]] and no [environment.NAME]")
    return file


def load_file(path: Path, family: str | None = None) -> list[Definition]:
    specs = read_file(path).experiment
    names = [spec.name for spec in specs]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{path}: two experiments are called '{twice[0]}'; rename one")
    return [expand(spec, path, family) for spec in specs]


def builtin(root: Path | None = None) -> list[Definition]:
    files = sorted((root or lab.source_root()).glob("workloads/*/experiments.toml"))
    return [definition for path in files for definition in load_file(path, path.parent.name)]


def is_file(word: str) -> bool:
    return word.lower().endswith(".toml") or "/" in word


def resolve(words: Sequence[str], root: Path | None = None) -> list[Definition]:
    """Each word is a TOML file, or an experiment's name, a family's, or a pattern of names."""
    chosen: dict[str, Definition] = {}
    own = builtin(root)
    for word in words:
        for definition in load_file(Path(word)) if is_file(word) else _named(word, own):
            name = definition.experiment.name
            if chosen.setdefault(name, definition) != definition:
                raise InputError(f"{word}: another experiment is called '{name}' too; rename one")
    if words and not chosen:
        raise InputError(f"{words[0]} defines only environments; name an experiment too")
    return list(chosen.values())


def _named(word: str, definitions: list[Definition]) -> list[Definition]:
    found = [d for d in definitions if fnmatchcase(d.experiment.name, word)]
    found = found or [d for d in definitions if d.experiment.family == word]
    if not found:
        hint = suggest(word, [d.experiment.name for d in definitions])
        raise InputError(f"no experiment is called '{word}'; {hint} (see `bytelab list`)")
    return found
