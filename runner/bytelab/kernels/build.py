"""Build a variant into the cache, unless the same source and options are there already."""

import fcntl
import hashlib
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bytelab.git import run_git
from bytelab.kernels import sources, store
from bytelab.kernels.catalogue import Kernel, find_kernel, parse_name, under_nix
from bytelab.kernels.kbuild import IMAGE, BuildError, compile_kernel
from bytelab.kernels.kconfig import format_options, lost_options, parse_options
from bytelab.kernels.needs import vet_own_config
from bytelab.kernels.ready import config_of, read_config
from bytelab.kernels.variants import Variant, find_variant
from bytelab_analysis.errors import InputError

Say = Callable[[str], None]

_TOOLS = ("make", "gcc", "flex", "bison", "bc", "zstd", "tar", "setpriv")


def build_kernel(name: str, source: Path | None, say: Say, config: Path | None = None) -> Kernel:
    """With a source or a configuration it gets a tag, so it never passes for the plain variant."""
    variant, tag = parse_name(name)
    if not (given := config or source) and (tag or under_nix()):
        return find_kernel(name)
    tag = tag or (_tag_for(given) if given else "")
    own = parse_options(read_config(config)) if config else None
    source = source or _packaged_source(name, variant.version)
    kernel, digest = _Recipe(variant, source, own, say).build(tag)
    if tag:
        store.tag_source(tag, digest)
    return kernel


def build_tree(variant_name: str, tree: Path, say: Say) -> Kernel:
    """For a tree that is about to change, as in a bisection. No tag is left in the cache."""
    return _Recipe(find_variant(variant_name), tree, None, say).build("tree")[0]


def build_commit(variant_name: str, repository: Path, commit: str, say: Say) -> Kernel:
    """Builds a commit of a repository, which is only read. No tag is left in the cache."""
    with tempfile.TemporaryDirectory() as folder:
        archive = run_git(repository, "archive", f"--output={folder}/linux.tar", commit)
        if archive.returncode:
            raise InputError(f"{repository}: git cannot read {commit}")
        (tree := Path(folder, "tree")).mkdir()
        return build_tree(variant_name, sources.unpack(Path(folder, "linux.tar"), tree), say)


def add_image(name: str, image: Path, say: Say, config: Path | None = None) -> Kernel:
    """A kernel that was built elsewhere. The variants that only boot it differently come along."""
    variant, tag = parse_name(name)
    if variant.own_options:
        raise InputError(f"{variant.name} needs a build of its own; give the image as stock@TAG")
    text, content = config_of(image, config), image.read_bytes()
    vet_own_config(parse_options(text), str(image), say)
    digest = hashlib.sha256(content + text.encode()).hexdigest()
    kernel = Kernel(variant, tag or _tag_for(image), store.build_dir(digest, {}), own_config=True)
    with _writing_to_the_store():
        store.publish(content, text.encode(), kernel.folder)
    store.tag_source(kernel.tag, digest)
    return kernel


@dataclass(frozen=True)
class _Recipe:
    variant: Variant
    source: Path
    own: Mapping[str, str] | None  # the user's configuration, in place of the lab's fragments
    say: Say

    @property
    def promised(self) -> Mapping[str, str]:
        return self.variant.guest_options if self.own is None else self.variant.own_options

    @property
    def options(self) -> Mapping[str, str]:
        return {**(self.own or {}), **self.promised}

    def build(self, tag: str) -> tuple[Kernel, str]:
        """The kernel, and the digest of what the user gave for it."""
        digest = of_source = sources.source_digest(self.source)
        if self.own is not None:
            digest = hashlib.sha256((of_source + format_options(self.own)).encode()).hexdigest()
        folder = store.build_dir(digest, self.promised)
        kernel = Kernel(self.variant, tag, folder, own_config=self.own is not None)
        if not folder.is_dir():
            _require_tools()
            with _exclusive(self.say):
                if not folder.is_dir():  # whoever held the lock may have built it
                    self.say(
                        f"Building {kernel.name} from {self.source}. "
                        f"This takes minutes; the log is {_log()}"
                    )
                    _log().write_text("")
                    if self.source.is_dir():
                        self._build_tree(of_source, folder)
                    else:
                        self._build_tarball(folder)
        return kernel, digest

    def _build_tarball(self, folder: Path) -> None:
        work = store.store_dir() / "unpacked"
        shutil.rmtree(work, ignore_errors=True)
        (work / "source").mkdir(parents=True)
        try:
            self._compile(sources.unpack(self.source, work / "source"), work / "objects", folder)
        finally:
            shutil.rmtree(work, ignore_errors=True)

    def _build_tree(self, digest: str, folder: Path) -> None:
        """Keep the objects, so that a patch rebuilds in the time that it takes to link."""
        work = store.store_dir() / "incremental"
        objects = work / f"objects-{store.options_digest(self.options)}"
        # A killed compiler can leave half an object file that make takes for up to date.
        unfinished = work / "unfinished"
        if unfinished.exists():
            shutil.rmtree(work)
        work.mkdir(exist_ok=True)
        unfinished.touch()
        try:
            if sources.mirror(self.source, work / "source") != digest:
                raise BuildError(f"{self.source} changed while it was being read; build again")
            self._compile(work / "source", objects, folder)
        except (BuildError, InputError):
            unfinished.unlink()
            raise
        unfinished.unlink()

    def _compile(self, tree: Path, objects: Path, folder: Path) -> None:
        compile_kernel(tree, objects, self.options, _log(), self._vet)
        store.publish((objects / IMAGE).read_bytes(), (objects / ".config").read_bytes(), folder)

    def _vet(self, final: Mapping[str, str]) -> None:
        if lost := lost_options(self.promised, final):
            raise BuildError(
                f"the final configuration lost options: {'; '.join(lost)}. Add what they depend "
                "on to a fragment in kernels/config, or use a source that has them"
            )
        if self.own is None:
            return
        # Some always differ: a .config also records the compiler that it was made with.
        if changed := lost_options(self.options, final):
            more = f", and {len(changed) - 8} more" if len(changed) > 8 else ""
            self.say(f"warning: Kconfig changed your options: {'; '.join(changed[:8])}{more}")
        vet_own_config(final, "the final configuration", self.say)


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
def _writing_to_the_store() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write to {store.store_dir()}: {error.strerror}; set XDG_CACHE_HOME"
        ) from error


@contextmanager
def _exclusive(say: Say) -> Iterator[None]:
    with _writing_to_the_store():
        store.store_dir().mkdir(parents=True, exist_ok=True)
        lock = (store.store_dir() / "lock").open("w")
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say("Waiting for another kernel build to finish.")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
