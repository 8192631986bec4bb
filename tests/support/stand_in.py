"""Lays out the packages of ci/nixpkgs-stand-in/ in a private Nix store.

As under Nix on another distribution, the glibc, the Python and the shell are not the host's. Their
programs name a loader of their own, which finds a library by an rpath or not at all.
"""

import json
import os
import platform
import re
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

from scratch import ROOT, programs, run

STAND_IN = ROOT / "ci/nixpkgs-stand-in"
UNPACKED = Path(sys.prefix, "stand-in").resolve()  # by ci/setup/stand-in.sh
USR = UNPACKED / "root/usr"
LIB = USR / f"lib/{platform.machine()}-linux-gnu"

COREUTILS = """basename cat chmod cp cut date dd dirname du echo env expr false head id install
    ln ls mkdir mktemp mv nproc printf pwd readlink realpath rm rmdir seq sleep sort stat tail tee
    test timeout touch tr true uname uniq wc yes"""
PRIVATE_PROGRAMS = {
    "bash": "bash",
    "coreutils": COREUTILS,
    "hyperfine": "hyperfine",
    "pv": "pv",
    "python3": "",
}
PYTHON_MAIN = """int Py_BytesMain(int, char **);
int main(int argc, char **argv) { return Py_BytesMain(argc, argv); }"""
PRIVATE_LIBRARIES = {  # a library goes to the first package that matches it
    "glibc": r"ld-linux.*|lib(c|m|mvec|dl|pthread|resolv|rt|util)\.so\.\d",
    "libgcc": r"lib(atomic|gcc_s|stdc\+\+)\.so.*",
    "jemalloc": r"libjemalloc\.so.*",
    "mimalloc": r"libmimalloc\.so.*",
    "libraries": r".*\.so\.[\d.]+",
}
HOSTS_PROGRAMS = {
    "binutils-unwrapped": "addr2line c++filt objdump",
    "cargo": "cargo",
    "clang": "",
    "e2fsprogs": "mke2fs",
    "gitMinimal": "git",
    "inferno": "inferno-collapse-perf inferno-diff-folded inferno-flamegraph",
    "liburing": "",
    "musl": f"musl-gcc {platform.machine()}-linux-gnu-gcc",
    "perf": "perf",
    "qemu_test": "",
    "rustc": "rustc",
    "stdenv": "ar as awk cmp diff egrep find grep ld make nm ranlib sed xargs",
    "sysbench": "sysbench",
    "util-linux": "lscpu setpriv taskset",
}


def make_stand_in(folder: Path, store: Path) -> Path:
    """Returns the flake that takes the place of nixpkgs."""
    assert UNPACKED.is_dir(), "run `make test-nix`, which provides the stand-in's system"
    loader, rpath = _lay_out_private_system(store)
    for package, names in HOSTS_PROGRAMS.items():
        programs(store / package / "bin", names.split())
    qemu = Path(sys.prefix, "machine-x86_64/qemu-system-x86_64").resolve()
    (store / "qemu_test/bin" / qemu.name).symlink_to(qemu)
    for package, name, compiler in (("stdenv", "cc", "gcc"), ("clang", "clang", "clang")):
        known = {"compiler": shutil.which(compiler), "sysroot": USR.parent}
        known |= {"loader": loader, "rpath": rpath}
        variables = "".join(f"{key}={shlex.quote(str(value))}\n" for key, value in known.items())
        programs(store / package / "bin", fake={name: variables + (STAND_IN / "cc.sh").read_text()})
    _link_python(store / "python3", store / "stdenv/bin/cc")
    host = {
        "libraries": str(UNPACKED / "libraries"),
        "system": f"{platform.machine()}-linux",
        "folder": str(store),
        "packages": [*PRIVATE_PROGRAMS, *PRIVATE_LIBRARIES, *HOSTS_PROGRAMS],
        "python": os.path.realpath(sys.executable),
        "sitePackages": sysconfig.get_path("purelib"),
        "environment": {
            "CARGO_HOME": os.environ.get("CARGO_HOME", str(Path.home() / ".cargo")),
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
            "CARGO_NET_OFFLINE": "true",
        },
    }
    shutil.copytree(STAND_IN, folder)
    (folder / "host.json").write_text(json.dumps(host))
    return folder


def _lay_out_private_system(store: Path) -> tuple[Path, str]:
    """Returns its loader, and the rpath that leads to its libraries."""
    for library in LIB.iterdir():
        owners = (
            name for name, its in PRIVATE_LIBRARIES.items() if re.fullmatch(its, library.name)
        )
        if owner := next(owners, None):
            (store / owner / "lib").mkdir(parents=True, exist_ok=True)
            shutil.copy(library, store / owner / "lib", follow_symlinks=False)
    (store / "mimalloc/lib/libmimalloc.so").symlink_to("libmimalloc.so.3")
    for package, names in PRIVATE_PROGRAMS.items():
        (store / package / "bin").mkdir(parents=True)
        for name in names.split():
            shutil.copy(USR / "bin" / name, store / package / "bin")

    (loader,) = store.glob("glibc/lib/ld-linux*")
    hosts_places = rb"(?<=\0)/(etc/ld\.so\.cache|(usr/)?lib/([\w-]+/)?)(?=\0)"
    loader.write_bytes(re.sub(hosts_places, lambda m: b"/nil" + m[0][4:], loader.read_bytes()))

    rpath = ":".join(str(store / name / "lib") for name in PRIVATE_LIBRARIES)
    patchelf = [UNPACKED / "patchelf", "--set-rpath", rpath]
    libraries = (path for path in store.glob("*/lib/*.so.*") if path.parent != loader.parent)
    run(*patchelf, *(path for path in libraries if not path.is_symlink()))
    patchelf += ["--set-interpreter", loader]
    run(*patchelf, *(path for name in PRIVATE_PROGRAMS for path in store.glob(f"{name}/bin/*")))
    (store / "bash/bin/sh").symlink_to("bash")
    return loader, rpath


def _link_python(prefix: Path, cc: Path) -> None:
    """Like nixpkgs', it is a small program around libpython. Its modules inherit its rpath."""
    shutil.copytree(USR / "lib/python3.13", prefix / "lib/python3.13", symlinks=True)
    (prefix / "main.c").write_text(PYTHON_MAIN)
    library = [LIB / "libpython3.13.so.1", "-Wl,--disable-new-dtags"]
    run(cc, "-o", prefix / "bin/python3.13", prefix / "main.c", *library)
    (prefix / "bin/python3").symlink_to("python3.13")
