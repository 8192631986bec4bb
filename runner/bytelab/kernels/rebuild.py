"""Builds a kernel again from its recipe. The result gets no name in the cache."""

import os
import tempfile
from pathlib import Path

from bytelab.git import run_git
from bytelab.kernels import snapshot, sources, store
from bytelab.kernels.build import Build, Say
from bytelab.kernels.catalogue import Kernel
from bytelab.kernels.diff import apply_diff
from bytelab.kernels.mirror import write_out
from bytelab.kernels.recipe import Base, Recipe
from bytelab.kernels.snapshot import Snapshot
from bytelab.kernels.variants import Variant
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.digests import file_sha256
from bytelab_analysis.files.text import printable


def local_source(base: Base, given: list[Path]) -> Path | None:
    """A clone that has the base's commit, or its tarball, if this machine has either."""
    usual = [Path.cwd(), sources.packaged_source(base.package.removeprefix("linux-source-"))]
    usual.append(Path(os.path.basename(base.tarball.replace("\0", ""))))
    for path in (*given, *usual):
        if base.commit and os.path.isdir(path) and snapshot.commit_id(path, base.commit):
            return path
        if not base.commit and os.path.isfile(path) and file_sha256(path) == base.sha256:
            return path
    return None


def rebuild(variant: Variant, recipe: Recipe, diff: bytes, given: list[Path], say: Say) -> Kernel:
    """The diff can change the makefiles, so this runs whatever its author likes."""
    assert recipe.base
    source, about = local_source(recipe.base, given), printable(str(recipe.base))
    if not (source or recipe.base.url):
        raise InputError(f"this machine lacks {about}; name a copy of it with --source")
    store.store_dir().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="patched.", dir=store.store_dir()) as temporary:
        say(f"Unpacking {about}.")
        tree = Path(temporary, "tree")
        tree.mkdir()
        if source and not recipe.base.commit:
            tree = sources.unpack(source, tree)
        else:
            clone = source or _fetched(recipe.base, Path(temporary))
            base = snapshot.of_commit(clone, recipe.base.commit)
            write_out(base, base.files, tree)
        if diff:
            apply_diff(diff, tree)
        files = snapshot.hash_folder(tree, "sha1")
        own = None if recipe.options == variant.guest_options else recipe.options
        traced = Recipe(recipe.base, recipe.commit), diff
        wanted = Build(variant, Snapshot(tree, files, frozenset(files)), own, say, traced)
        return wanted.build("replay", "its base and diff")[0]


def _fetched(base: Base, folder: Path) -> Path:
    env = {**os.environ, "GIT_TERMINAL_PROMPT": "0"}
    steps = (["init", "--quiet"], ["fetch", "--quiet", "--depth=1", base.url, base.commit])
    if any(run_git(folder, *words, env=env).returncode for words in steps):
        raise InputError(f"cannot fetch {base}; name a clone that has it with --source")
    return folder
