"""The files of programs that are not watched: the agent, the lab's workloads, and a few tools.

Nothing here needs ptrace or runs a user's program.
"""

import functools
import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from bytelab.execute.processes.resolver import which
from bytelab.install import lab
from bytelab.privacy import tokens
from bytelab.symbols.interpreters import interpreter, interpreters
from bytelab.targets.guest.disks import python_command
from bytelab_analysis.model import Cell

# The interpreter itself: `sys.executable` may be a wrapper, which would need files of its own.
PYTHON = Path("/proc/self/exe").resolve()
ALWAYS_EMPTY = frozenset(map(Path, ("/", "/tmp", "/var/tmp", "/run")))
_LOADER = re.compile(r"ld-(linux|musl).*")
_RUN_AGENT = "import bytelab.targets.guest.inside.counting, bytelab.execute.set_up.cold"
# Asking for help takes a workload through its imports, and does none of its work.
# Python looks for a script's modules beside the real file, and Nix joins packages by links.
_RUN_WORKLOAD = """import contextlib, io, runpy, site
sys.dont_write_bytecode = True
sys.path.insert(0, {folder!a})
sys.argv = [{script!a}, "--help"]
with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
    runpy.run_path({script!a}, run_name="__main__")"""
# The loader has each library's name as it was opened, where /proc/self/maps has lost the links.
_LIST_LOADED = """
import ctypes, os
for module in list(sys.modules.values()):
    for name in ("__file__", "__cached__"):
        print(getattr(module, name, None) or "")
@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_char_p))
def show(library):
    print(os.fsdecode(library[1] or b""))
    return 0
ctypes.CDLL(None).dl_iterate_phdr(show, None)"""


@functools.cache
def agent_files() -> frozenset[Path]:
    """This interpreter, what it loads to be the agent, and the programs that the agent runs."""
    landmarks = [Path(os.__file__), Path(os.__file__).with_name("lib-dynload")]  # of its prefix
    helpers = [lab.bin_dir() / "count-stage", *lab.bin_dir().glob("bytelab-keeper?")]
    found = {*landmarks, *ALWAYS_EMPTY, Path("/etc/ld.so.cache"), *_loaded_by(_RUN_AGENT)}
    found |= files_to_start([PYTHON, Path("/bin/sh"), *helpers])
    return frozenset(path for path in found if path.exists())


def stage_files(cell: Cell, search_path: str) -> set[Path]:
    """For the program of each stage of each pipeline. The lab's own cells need nothing else."""
    names = {tokens.at_home(stage[0]) for pipeline in cell.pipelines.values() for stage in pipeline}
    found = (which(name, search_path, tokens.at_home(cell.cwd)) for name in names)
    programs = [Path(path) for path in found if path]
    files = files_to_start(programs, search_path)
    if any(path.suffix == ".py" and path.parent == lab.bin_dir() for path in programs):
        files |= _python_workload_files()
    return files


def files_to_start(programs: Iterable[Path], search_path: str = "") -> set[Path]:
    """The programs, with their interpreters and shared libraries."""
    found: set[Path] = set()
    pending = list(programs)
    while pending:
        if (program := pending.pop()) in found:
            continue
        found.add(program)
        pending += map(Path, interpreters(str(program)))
        first, *arguments = interpreter(str(program)) or [""]
        if Path(first).name == "env":
            pending += [Path(path) for word in arguments if (path := which(word, search_path))]
        elif first.startswith("/") and _LOADER.fullmatch(Path(first).name):
            found |= _libraries(program, first)
    return {path for path in found if path.exists()}


@functools.cache
def _python_workload_files() -> frozenset[Path]:
    found: set[Path] = set()
    for script in lab.bin_dir().glob("*.py"):
        folder = script.resolve().parent
        loaded = _loaded_by(_RUN_WORKLOAD.format(folder=str(folder), script=str(script)))
        bytecode = folder / "__pycache__"  # it comes and goes with runs on the host
        found |= {path for path in loaded if path.parent != bytecode}
    return frozenset(found)


def _loaded_by(code: str) -> set[Path]:
    """The modules and libraries that this interpreter has loaded once it has run `code`."""
    command = python_command(str(PYTHON), code + _LIST_LOADED)
    listing = subprocess.run(command, capture_output=True, check=True, env={}).stdout
    paths = (Path(os.fsdecode(line)) for line in listing.splitlines() if line.startswith(b"/"))
    return {path for path in paths if path.exists()}


@functools.cache
def _libraries(program: Path, loader: str) -> frozenset[Path]:
    """The program's own loader lists them, as for `ldd`, without starting it."""
    try:
        listing = subprocess.run([loader, "--list", program], capture_output=True, env={}).stdout
    except OSError:
        return frozenset()
    names = re.findall(rb"(?:^\s*|=> )(/.*?)(?= \(0x| =>)", listing, re.MULTILINE)
    return frozenset(Path(os.fsdecode(name)) for name in names)
