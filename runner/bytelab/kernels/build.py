"""Build a variant into the cache, unless the same source and options are there already."""

import fcntl
import hashlib
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from bytelab.install.flake import under_nix
from bytelab.kernels import snapshot, sources, store
from bytelab.kernels.bases import trace_source
from bytelab.kernels.catalogue import Kernel, find_kernel, parse_name, require_x86
from bytelab.kernels.kbuild import BuildError, Kbuild, compiler, tools, why_unrepeatable
from bytelab.kernels.kconfig import format_options, lost_options, parse_options
from bytelab.kernels.mirror import mirror
from bytelab.kernels.needs import vet_own_config
from bytelab.kernels.ready import config_of, read_config
from bytelab.kernels.recipe import RECIPE, Recipe, as_files, read_recipe
from bytelab.kernels.recovery import recovering
from bytelab.kernels.snapshot import Snapshot
from bytelab.kernels.variants import Variant, find_variant
from bytelab_analysis.errors import InputError
from bytelab_analysis.files.atomic import replacing
from bytelab_analysis.files.digests import file_sha256

Say = Callable[[str], None]

_TOOLS = ("make", "gcc", "objcopy", "flex", "bison", "bc", "zstd", "tar", "setpriv", "git")


def build_kernel(name: str, source: Path | None, say: Say, config: Path | None = None) -> Kernel:
    """With a source or a configuration it gets a tag, so it never passes for the plain variant."""
    require_x86()
    variant, tag = parse_name(name)
    if not (given := config or source) and (tag or under_nix()):
        return find_kernel(name)
    tag = tag or (_tag_for(given) if given else "")
    own = parse_options(read_config(config)) if config else None
    source = source or _packaged_source(name, variant.version)
    content = snapshot.of_tree(source) if source.is_dir() else source
    kernel, digest = Build(variant, content, own, say).build(tag, str(source))
    if tag:
        store.tag_source(tag, digest)
    return kernel


def build_tree(variant_name: str, tree: Path, say: Say) -> Kernel:
    """Builds a tree as it is now, uncommitted changes included. No tag is left in the cache."""
    wanted = Build(find_variant(variant_name), snapshot.of_tree(tree), None, say)
    return wanted.build("tree", str(tree))[0]


def build_commit(variant_name: str, repository: Path, commit: str, say: Say) -> Kernel:
    """Builds a commit of a repository, which is only read. No tag is left in the cache."""
    wanted = Build(find_variant(variant_name), snapshot.of_commit(repository, commit), None, say)
    return wanted.build(_as_tag(commit)[:12], str(repository))[0]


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
        store.publish({"bzImage": content, "config": text.encode()}, kernel.folder)
    store.tag_source(kernel.tag, digest)
    return kernel


@dataclass(frozen=True)
class Build:
    variant: Variant
    source: Snapshot | Path  # a tree or a tarball
    own: Mapping[str, str] | None  # the user's configuration, in place of the lab's fragments
    say: Say
    traced: tuple[Recipe, bytes] | None = None  # the source's base and diff, if they are known

    @property
    def promised(self) -> Mapping[str, str]:
        return self.variant.guest_options if self.own is None else self.variant.own_options

    @property
    def options(self) -> Mapping[str, str]:
        return {**(self.own or {}), **self.promised}

    def build(self, tag: str, origin: str) -> tuple[Kernel, str]:
        """The kernel, and the digest of what the user gave for it."""
        source = self.source
        digest = source.digest if isinstance(source, Snapshot) else file_sha256(source)
        if self.own is not None:
            digest = hashlib.sha256((digest + format_options(self.own)).encode()).hexdigest()
        folder = store.build_dir(digest, self.promised)
        kernel = Kernel(self.variant, tag, folder, own_config=self.own is not None)
        if self._is_built(folder):
            self._trace_again(folder)
        else:
            _require_tools()
            with _exclusive(self.say) as lock:
                if not self._is_built(folder):  # whoever held the lock may have built it
                    self.say(
                        f"Building {kernel.name} from {origin}. "
                        f"This can take minutes; the log is {_log()}"
                    )
                    _log().write_text("")
                    if isinstance(source, Snapshot):
                        self._build_tree(source, folder, lock)
                    else:
                        self._build_tarball(source, folder, lock)
        return kernel, digest

    def _is_built(self, folder: Path) -> bool:
        """A tree's build is compared with the next, so it needs its code and today's compiler.

        One without a recipe is built again, too. A tarball's is not, since that takes minutes.
        """
        if not isinstance(self.source, Snapshot):
            return folder.is_dir()
        if not ((folder / store.CODE).is_file() and (folder / RECIPE).is_file()):
            return False
        used = parse_options((folder / "config").read_text()).get("CONFIG_CC_VERSION_TEXT")
        return not used or compiler() in (used, None)

    def _trace_again(self, folder: Path) -> None:
        """The same content may have been built from a copy that did not show its base."""
        known = read_recipe(folder / RECIPE)
        if not known:
            self.say(f"note: this build has no recipe for bundles; for one, delete {folder}")
        elif isinstance(self.source, Snapshot) and not (known.base and known.base.is_public):
            with suppress(OSError, InputError):  # the cache may be read-only
                traced, diff = self.traced or trace_source(self.source)
                final = parse_options((folder / "config").read_text())
                files = self._recipe(traced, diff, final, known.tools) if traced.base else {}
                for name, content in files.items():
                    with replacing(folder / name) as draft:
                        draft.write_bytes(content)

    def _recipe(
        self, traced: Recipe, diff: bytes, final: Mapping[str, str], used: dict[str, str]
    ) -> dict[str, bytes]:
        gaps = list(dict.fromkeys(traced.gaps + why_unrepeatable(final)))
        return as_files(replace(traced, options=dict(self.options), tools=used, gaps=gaps), diff)

    def _compile(self, kbuild: Kbuild) -> dict[str, bytes]:
        """Returns the files of the build's folder."""
        traced, diff = self.traced or trace_source(self.source)
        # Kbuild notices another compiler, but would keep what another assembler or linker made.
        used, stamp = tools(), kbuild.objects / "tools.txt"
        if stamp.is_file() and stamp.read_text() not in ("", repr(used)):
            shutil.rmtree(kbuild.objects)
        final = kbuild.configure()
        stamp.write_text(repr(used))
        self._vet(final)
        return kbuild.compile() | self._recipe(traced, diff, final, used)

    def _build_tarball(self, tarball: Path, folder: Path, lock: int) -> None:
        """Keep the objects until the build finishes. tar restores the times that make compares."""
        work = store.store_dir() / "unpacked"
        objects = work / f"objects-{folder.name}"
        shutil.rmtree(work / "source" if objects.is_dir() else work, ignore_errors=True)
        (work / "source").mkdir(parents=True)
        try:
            with recovering(work):
                tree = sources.unpack(tarball, work / "source")
                kbuild = Kbuild(tree, objects, _log(), lock, self.options)
                store.publish(self._compile(kbuild), folder)
        finally:
            shutil.rmtree(work if folder.is_dir() else work / "source", ignore_errors=True)

    def _build_tree(self, tree: Snapshot, folder: Path, lock: int) -> None:
        """Keep the objects, so that a patch rebuilds in the time that it takes to link."""
        work = store.store_dir() / "incremental"
        objects = work / f"objects-{store.options_digest(self.options)}"
        kbuild = Kbuild(work / "source", objects, _log(), lock, self.options)
        mirror(tree, kbuild.tree)
        with recovering(work):
            files = self._compile(kbuild)
        files |= {store.CODE: kbuild.code(), store.WANTED: format_options(self.options).encode()}
        store.publish(files, folder, replace=True)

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
    return _as_tag(re.sub(r"\.(tar(\.\w+)?|t[gx]z)$", "", source.resolve().name))


def _as_tag(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII).strip(".-")[:40] or "source"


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
def _exclusive(say: Say) -> Iterator[int]:
    """Yields the lock's descriptor. After a failure, the lock lasts until its last heir ends."""
    with _writing_to_the_store():
        store.store_dir().mkdir(parents=True, exist_ok=True)
        lock = (store.store_dir() / "lock").open("w")
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say("Waiting for another kernel build to finish.")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield lock.fileno()
        fcntl.flock(lock, fcntl.LOCK_UN)  # a compiler cache's daemon may have inherited it
