"""Records how a gate's builds were made, so that a replay can make them again."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from bytelab.execute.processes.trace import is_under
from bytelab.git import git
from bytelab.install import lab
from bytelab.privacy import redact, scrub
from bytelab.privacy.files import FileJudge
from bytelab.privacy.home import home
from bytelab.revisions.builds.builder import Builder
from bytelab.revisions.builds.redirects import concealed, revealed
from bytelab.revisions.git.repository import Repository
from bytelab.targets.build import BuiltRevision
from bytelab_analysis.files.digests import file_sha256
from bytelab_analysis.model import digest
from bytelab_analysis.revisions.gate import HEAD, GateOutcome
from bytelab_analysis.revisions.recipe import PRIVATE, Recipe

# These choose a compiler or its options, whatever the command says.
_BUILD_SETTINGS = re.compile(
    r"CC|CXX|FC|(C|CXX|CPP|F|AS|LD|RUST|GO|CARGO_BUILD_RUST|CGO_(C|CXX|CPP|LD))FLAGS|LDLIBS"
    r"|CARGO_PROFILE_\w+|RUSTUP_TOOLCHAIN|CMAKE_BUILD_TYPE|CGO_ENABLED|GO(AMD64|ARM64|EXPERIMENT)"
)
# Any other value of a variable may be private, as a licence or an address is.
_PLAIN_VALUE = re.compile(r"(?i)\d{0,3}|on|off|yes|no|true|false|debug|release|-[\w=.,+ -]+")
_EVERY_SHELL_HAS = re.compile(r"HOME|PATH|(OLD)?PWD|USER|LOGNAME|SHELL|TMPDIR|SHLVL|_")
_SYSTEM = re.compile(r"/(usr|s?bin|lib\w*|etc|opt|nix|dev|proc|sys)/")
_HOME = re.compile(r"(?:~|\$HOME|\$\{HOME\})(?=\"?/)")
_MOST_INPUTS = 200


def recipe_of(builder: Builder, command: str | None, built: Mapping[str, BuiltRevision]) -> Recipe:
    repository, builds = builder.repository, [side.build for side in built.values()]
    variables = _variables(command or "", builder.env)
    texts = [command or "", *(v for k, v in builder.env.items() if variables.get(k))]
    inputs = sorted({path for build in builds for path in build.made.inputs})
    named = _named_files(inputs, " ".join(texts))
    modules = [repository.submodules(build.revision) for build in builds]
    judge = FileJudge()
    return Recipe(
        None if command is None else _saved(command),
        variables,
        {_saved(path): _digest(judge, path) for path in named[:_MOST_INPUTS]},
        changes_of(builder, built[HEAD]),
        {commit: _saved(path) for each in modules for commit, path in each.items()},
        {name: side.redirects for name, side in built.items() if side.redirects},
        [name for name in repository.filters() if any(_filtered(b.tree, name) for b in builds)],
    )


def variables_again(recipe: Recipe) -> dict[str, str | None]:
    """Returns the original's variables, and None for each that counts and that it did not have."""
    counting = _read_by(recipe.command or "") | set(filter(_BUILD_SETTINGS.fullmatch, os.environ))
    unset: dict[str, str | None] = dict.fromkeys(counting - recipe.variables.keys())
    return unset | {k: revealed(text) for k, text in recipe.variables.items() if text is not None}


def looks_private(judge: FileJudge, path: str, file: Path) -> bool:
    """Judges a file of a repository by its path there, wherever the repository itself is."""
    return bool(judge.by_name(f"/repository/{path}") or judge.by_content(str(file)))


def remember_clone(gate: GateOutcome, repository: Repository) -> None:
    """Notes in the user's cache where the commits are, so that `bundle` works in any folder."""
    with suppress(OSError):
        _note(gate).parent.mkdir(exist_ok=True)
        _note(gate).write_bytes(os.fsencode(repository.root))


def remembered_clone(gate: GateOutcome) -> Path | None:
    with suppress(OSError):
        return Path(os.fsdecode(_note(gate).read_bytes()))
    return None


def _note(gate: GateOutcome) -> Path:
    changes = gate.recipe.changes if gate.recipe else {}
    return lab.cache_dir() / "clones" / digest(*gate.commit_ids, sorted(changes.items()))


def _saved(text: str) -> str:
    """A piece of a secret has no token, and is taken out for good."""
    return redact(concealed(text))


def _filtered(tree: Path, name: str) -> bool:
    return bool(git(tree, "ls-files", "--", f":(attr:filter={name})"))


def _digest(judge: FileJudge, path: str) -> str:
    """The digest of a private file could give it away."""
    return "" if judge.by_name(path) or judge.by_content(path) else file_sha256(Path(path))


def _variables(command: str, env: Mapping[str, str]) -> dict[str, str | None]:
    """The compilers' settings, and the variables that the command reads."""
    named = _read_by(command)
    found: dict[str, str | None] = {}
    for name, value in sorted(env.items()):
        if _BUILD_SETTINGS.fullmatch(name):
            found[name] = _saved(value)
        elif name in named:
            found[name] = value if _PLAIN_VALUE.fullmatch(value) and scrub(value) == value else None
    return found


def _read_by(command: str) -> set[str]:
    return {n for n in re.findall(r"\$\{?(\w+)", command) if not _EVERY_SHELL_HAS.fullmatch(n)}


def _named_files(inputs: list[str], text: str) -> list[str]:
    """Those of a build's inputs that its command names, or whose folder it names.

    The rest are the machine's, as its compilers and headers are.
    """
    text = _HOME.sub(lambda _: home(), text).replace('"', "").replace("'", "")
    folders = {str(folder) for path in inputs for folder in Path(path).parents} - {"/", home()}
    named = [p for p in (*inputs, *folders) if p in text and _is_whole_path(p, text)]
    return [
        path
        for path in inputs
        if any(is_under(path, each) for each in named)
        and not _SYSTEM.match(path)
        and os.path.isfile(path)
        and os.access(path, os.R_OK)
    ]


def _is_whole_path(path: str, text: str) -> bool:
    return bool(re.search(rf"(?:(?<![\w./-])|(?<=-[IL])){re.escape(path)}/?(?![\w./-])", text))


def changes_of(builder: Builder, head: BuiltRevision) -> dict[str, str]:
    """Leaves out the new files that git does not track, and that no build or cell touched.

    Those are the user's notes and the like, which are no part of what was measured.
    """
    tree, made, judge = head.build.tree, head.build.made, FileJudge()
    idle = set() if head.seen.unseen else set(made.untouched)
    if idle:
        idle -= builder.repository.tracked(head.build.revision.commit)
    used, changes = head.seen.needs | head.seen.changed, {}
    for path, entry in made.changes.items():
        if path not in idle or str(tree / path) in used:
            file = (head.build.revision.files or builder.repository.root) / path
            is_private = entry.startswith(("file", "program")) and looks_private(judge, path, file)
            changes[_saved(path)] = PRIVATE if is_private else _saved(entry)
    return changes
