"""Build a variant into the cache, unless the same source and options are there already."""

import fcntl
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from bytelab.kernels import sources, store
from bytelab.kernels.catalogue import Kernel, find_kernel, parse_name, under_nix
from bytelab.kernels.kbuild import BuildError, compile_kernel
from bytelab_analysis.errors import InputError

_TOOLS = ("make", "gcc", "flex", "bison", "bc", "zstd", "tar", "setpriv")


def build_kernel(name: str, source: Path | None, say: Callable[[str], None]) -> Kernel:
    """A kernel from `source` always gets a tag, so it never passes for the plain variant."""
    variant, tag = parse_name(name)
    if source is None and (tag or under_nix()):
        return find_kernel(name)
    if source is None:
        source = _packaged_source(name, variant.version)
    else:
        tag = tag or _tag_for(source)
    digest = sources.source_digest(source)
    kernel = Kernel(variant, tag, store.build_dir(digest, variant.guest_options))
    if not kernel.folder.is_dir():
        _require_tools()
        with _exclusive(say):
            if not kernel.folder.is_dir():  # whoever held the lock may have built it
                say(f"Building {name} from {source}. This takes minutes; the log is {_log()}")
                _log().write_text("")
                if source.is_dir():
                    _build_tree(source, digest, variant.guest_options, kernel.folder)
                else:
                    _build_tarball(source, variant.guest_options, kernel.folder)
    if tag:
        store.tag_source(tag, digest)
    return kernel


def _build_tarball(tarball: Path, options: Mapping[str, str], folder: Path) -> None:
    work = store.store_dir() / "unpacked"
    shutil.rmtree(work, ignore_errors=True)
    (work / "source").mkdir(parents=True)
    try:
        compile_kernel(sources.unpack(tarball, work / "source"), work / "objects", options, _log())
        store.publish(work / "objects", folder)
    finally:
        shutil.rmtree(work, ignore_errors=True)


def _build_tree(tree: Path, digest: str, options: Mapping[str, str], folder: Path) -> None:
    """Keep the objects, so that a patch rebuilds in the time that it takes to link."""
    work = store.store_dir() / "incremental"
    objects = work / f"objects-{store.options_digest(options)}"
    # A killed compiler can leave half an object file that make takes for up to date.
    unfinished = work / "unfinished"
    if unfinished.exists():
        shutil.rmtree(work)
    work.mkdir(exist_ok=True)
    unfinished.touch()
    try:
        sources.mirror(tree, work / "source")
        if sources.source_digest(work / "source") != digest:
            raise BuildError(f"{tree} changed while it was being read; build again")
        compile_kernel(work / "source", objects, options, _log())
    except BuildError:
        unfinished.unlink()
        raise
    unfinished.unlink()
    store.publish(objects, folder)


def _packaged_source(name: str, version: str) -> Path:
    source = sources.packaged_source(version)
    if not source.is_file():
        raise InputError(
            f"no source for kernel '{name}': install Debian's linux-source-{version} package, "
            "or give a tarball or tree with --source"
        )
    return source


def _tag_for(source: Path) -> str:
    stem = re.sub(r"\.(tar(\.\w+)?|t[gx]z)$", "", source.resolve().name)
    return re.sub(r"[^\w.-]+", "-", stem, flags=re.ASCII).strip(".-")[:40] or "source"


def _require_tools() -> None:
    if missing := [tool for tool in _TOOLS if not shutil.which(tool)]:
        raise InputError(
            f"building a kernel needs {', '.join(missing)}; "
            "install the packages listed in ci/packages/vm.txt"
        )
    if re.search(r"[\s:]", str(store.store_dir())):
        raise InputError(
            f"the kernel's makefiles cannot work in {store.store_dir()}; "
            "set XDG_CACHE_HOME to a path without spaces or colons"
        )


def _log() -> Path:
    return store.store_dir() / "build.log"


@contextmanager
def _exclusive(say: Callable[[str], None]) -> Iterator[None]:
    try:
        store.store_dir().mkdir(parents=True, exist_ok=True)
        lock = (store.store_dir() / "lock").open("w")
    except OSError as error:
        raise InputError(
            f"cannot write to {store.store_dir()}: {error.strerror}; set XDG_CACHE_HOME"
        ) from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say("Waiting for another kernel build to finish.")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
