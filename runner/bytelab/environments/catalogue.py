"""Finds environments by name: the built-in ones, and those in users' files."""

import functools
import os
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import Struct

from bytelab.experiments.catalogue import is_file, read_file
from bytelab.experiments.schema import EnvironmentSpec
from bytelab.install import lab
from bytelab.privacy import redact, tokens
from bytelab.privacy.home import home
from bytelab.privacy.planning import Concealer, as_cell, declare_secrets
from bytelab_analysis.errors import InputError, suggest
from bytelab_analysis.files.tomlfile import load_toml
from bytelab_analysis.model import NATIVE, Cell, Environment, spell

_NAME = re.compile(r"\w[\w.-]{0,39}", re.ASCII)  # it becomes part of a file's name
_IN_FILE = re.compile(rf"(.*\.toml):({_NAME.pattern})", re.IGNORECASE | re.DOTALL)


class BuiltinSpec(EnvironmentSpec, kw_only=True):
    debian: str = ""
    nix: str = ""


class _BuiltinFile(Struct):
    environment: dict[str, BuiltinSpec]


@functools.cache
def builtin_specs() -> dict[str, BuiltinSpec]:
    return load_toml(lab.source_root() / "environments/environments.toml", _BuiltinFile).environment


def builtin() -> dict[str, Environment]:
    return {name: _environment(name, spec) for name, spec in builtin_specs().items()}


def resolve(words: Sequence[str], files: Iterable[str] = ()) -> list[Environment]:
    """Each word is a name, a file for all that it defines, or FILE.toml:NAME.

    A name may also be defined in one of `files`, or in a file that another word names.
    """
    named = [match.groups() if (match := _IN_FILE.fullmatch(w)) else (w, "") for w in words]
    paths = [path for path in (*files, *(word for word, _ in named)) if is_file(path)]
    defined = {path: _load_file(Path(path)) for path in dict.fromkeys(paths)} if words else {}
    chosen: dict[str, Environment] = {}
    for word, name in named:
        if not is_file(word):
            found = _named(word, [builtin(), *defined.values()], "")
        elif name:
            found = _named(name, [defined[word]], f"{word}: ")
        elif not (found := list(defined[word].values())):
            raise InputError(f"{word} defines no environment; head each [environment.NAME]")
        for each in found:
            if chosen.setdefault(each.name, each) != each:
                raise InputError(f"two environments are called '{each.name}'; rename one")
    return list(chosen.values())


def _named(name: str, tables: list[dict[str, Environment]], where: str) -> list[Environment]:
    if found := [table[name] for table in tables if name in table]:
        return found
    hint = suggest(name, [each for table in tables for each in table])
    raise InputError(f"{where}no environment is called '{name}'; {hint}")


def _environment(name: str, spec: EnvironmentSpec) -> Environment:
    env = {key: spell(value) for key, value in spec.env.items()}
    preload = [spec.preload] if isinstance(spec.preload, str) else spec.preload
    preload = [*preload, *re.split("[: ]", env.pop("LD_PRELOAD", ""))]  # so that it is checked too
    return Environment(
        name,
        " ".join(spec.description.split()),
        env,
        list(filter(None, preload)),
        spec.libc,
        spec.cc.strip(),
        spec.cflags.strip(),
        spec.python,
    )


def _load_file(path: Path) -> dict[str, Environment]:
    loaded = {}
    for name, spec in read_file(path).environment.items():
        try:
            loaded[name] = _planned(_checked(_environment(name, spec)), path)
        except ValueError as error:
            raise InputError(f"{path}: environment '{name}': {error}") from error
    return loaded


def flaw(given: Environment) -> str:
    """Says what keeps a definition from being used, whether it is from a file or from a plan."""
    if not _NAME.fullmatch(given.name):
        return "a name is up to 40 letters, digits, '.', '-' and '_'"
    texts = [*given.env, *given.env.values(), *as_cell(given).command[0]]
    if any("\0" in text for text in texts):
        return "a NUL character cannot be passed to a program"
    if odd := [name for name in given.env if not name or "=" in name]:
        return f"env: no variable can be called '{odd[0]}'"
    try:
        shlex.split(given.cc)
    except ValueError as error:
        return str(error)
    return "" if all(given.preload) else "a preload has no name"


def _checked(given: Environment) -> Environment:
    if given.name in (NATIVE, *builtin_specs()):
        raise ValueError("that name is the lab's own; choose another")
    if why := flaw(given):
        raise ValueError(why)
    for name, value in given.env.items():
        if re.search(rf"\$\{{?{re.escape(name)}\b", value):
            raise ValueError(f"env: no shell expands ${name} here; write the whole value out")
    return given


def _planned(given: Environment, path: Path) -> Environment:
    """Makes paths full ones from the file's folder, and puts tokens in place of what is private."""
    folder = path.absolute().parent

    def full(text: str) -> str:
        return os.path.normpath(folder / os.path.expanduser(text))

    def program(word: str) -> str:
        return full(word) if "/" in word else word

    def planned(text: str) -> str:
        return Concealer().tokenised(tokens.literal(text))

    env = {name: re.sub("(?<![^:])~(?=/)", lambda _: home(), v) for name, v in given.env.items()}
    texts = {"CC": given.cc, "CFLAGS": given.cflags} | env
    literal = {name: tokens.literal(text) for name, text in texts.items()}
    declare_secrets([Cell("", "", {}, [], env=literal, cwd=str(folder))])
    compiler = shlex.split(given.cc)
    return replace(
        given,
        description=redact(given.description),
        env={name: planned(value) for name, value in env.items()},
        preload=[planned(full(p) if (folder / p).exists() else program(p)) for p in given.preload],
        libc=given.libc and planned(full(given.libc)),
        cc=planned(shlex.join([*map(program, compiler[:1]), *compiler[1:]])),
        cflags=planned(given.cflags),
        python=planned(program(given.python)),
        source=redact(path.name),
    )
