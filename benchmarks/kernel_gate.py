"""Whether `gate --kernel` finds 3% more work on the path of each core experiment, and how soon.

TREE is a git repository of Linux 6.5 or later, and is only read. In a clone of it, each commit
starts one function with a loop. The last does so in a system call that no cell makes.
"""

import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

from bytelab_analysis.counts import changes
from bytelab_analysis.results.metrics import KERNEL_INSTRUCTIONS
from bytelab_analysis.revisions.gate import load_gate
from bytelab_analysis.rundir import Run, load_run
from bytelab_analysis.summary import Summary

ADDED = 0.03
# For each experiment: a cell, and a function that it calls once an operation, with its file.
PATHS = {
    "kernel-faults": ("anonymous,threads=1", "handle_mm_fault", "mm/memory.c"),
    "kernel-mmap": ("mmap,threads=1", "do_mmap", "mm/mmap.c"),
    "kernel-fork": ("fork,threads=1", "kernel_clone", "kernel/fork.c"),
    "kernel-futex": ("wake,threads=1", "futex_wake", "kernel/futex/waitwake.c"),
    "kernel-epoll": ("event,threads=4", "do_epoll_wait", "fs/eventpoll.c"),
    "kernel-path": ("open,threads=1", "do_filp_open", "fs/namei.c"),
    "kernel-socket": ("unix-message,threads=1", "unix_stream_sendmsg", "net/unix/af_unix.c"),
}
UNUSED = ("ksys_readahead", "mm/readahead.c")
LOOP = 'asm volatile("mov ${steps}, %%ecx; 1: dec %%ecx; jnz 1b" ::: "ecx", "cc");'


def git(tree: Path, *words: str | Path) -> str:
    command = ["git", "-c", "user.name=bytelab", "-c", "user.email=", "-C", tree, *words]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit_loop(clone: Path, base: str, function: str, file: str, instructions: float) -> None:
    git(clone, "checkout", "--quiet", "--detach", base)
    loop = LOOP.format(steps=round(instructions / 2))
    start = re.compile(rf"^\w[^;\n]*\b{function}\([^;{{]*\n\{{\n", re.MULTILINE)
    text, found = start.subn(lambda head: f"{head[0]}{loop}\n", (clone / file).read_text(), 1)
    if not found:
        raise click.ClickException(f"{file} does not define {function}")
    (clone / file).write_text(text)
    git(clone, "commit", "--quiet", "--message", f"Add a loop to {function}", file)


def gate(clone: Path, base: str, out: Path) -> Run:
    """Builds first, so that the time is that from two built kernels."""
    lab = [sys.executable, "-m", "bytelab"]
    build = [*lab, "kernel", "build", "stock@benchmark", "--source", str(clone)]
    subprocess.run(build, check=True, capture_output=True)
    words = ["gate", base, "HEAD", "--kernel=stock", f"--source={clone}", f"--out={out}"]
    began, used = time.monotonic(), cpu_s()
    status = subprocess.run([*lab, *words], capture_output=True).returncode
    took = f"{time.monotonic() - began:.0f} s, {cpu_s() - used:.0f} s of CPU"
    outcome = load_gate(run := load_run(out))
    print(f"{out.name}: exit {status} in {took}. {outcome.headline if outcome else ''}", flush=True)
    return run


def cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def is_found(run: Run, experiment: str) -> bool:
    cell, function, _ = PATHS[experiment]
    [found] = [c for c in changes(Summary(run)) if (c.experiment, c.cell) == (experiment, cell)]
    verdict, first = found.comparisons[0].verdict, found.functions[0].name
    print(f"  {cell}: {found.total.share:+.1%}, {verdict}; {first} comes first", flush=True)
    return verdict == "slower" and first == function


@click.command(help=__doc__)
@click.argument("tree", type=click.Path(exists=True, path_type=Path))
@click.option("--keep", type=click.Path(path_type=Path), help="A folder for the runs.")
def main(tree: Path, keep: Path | None) -> None:
    base = git(tree, "rev-parse", "HEAD")
    with tempfile.TemporaryDirectory() as folder:
        clone, runs = Path(folder, "linux"), keep or Path(folder)
        git(tree, "clone", "--quiet", "--shared", ".", clone)
        commit_loop(clone, base, *UNUSED, 100)
        unused = Summary(gate(clone, base, runs / "unused"))
        passed = [not any(each.exercised for each in changes(unused))]
        for experiment, (cell, function, file) in PATHS.items():
            [result] = [r for r in unused.select(experiment, target="base") if r.name == cell]
            usual = min(result.values(KERNEL_INSTRUCTIONS).values())
            commit_loop(clone, base, function, file, ADDED * usual)
            passed.append(is_found(gate(clone, base, runs / experiment), experiment))
    print(f"{sum(passed)} of {len(passed)} as they should be")
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
