"""What a gate adds to a bundle, and its replay. These are for any plan whose kind is `gate`.

For the replay that calls them:

- `check_gate` raises an InputError for a run that no option can replay, such as a gate without a
  verdict. `refuse_bisection` does so for a bisection.
- The targets are `base` and `head`, both builds or both kernels. `--cwd` names the clone, so the
  cells of builds keep their `@{tree}` folder. Paths under `<tree>` in a footprint come from the
  commits, and are neither checked nor carried as files.
- A gate cannot be resumed, so its replay gets no hint to do so.
- `show_gate_replay` comes after the comparison of the two runs. Its status is the replay's.
"""

from collections.abc import Callable
from pathlib import Path

from bytelab.bundles.parts import Findings, Packing
from bytelab.kernels.catalogue import Kernel
from bytelab_analysis.model import Plan
from bytelab_analysis.rundir import Run


def pack_gate(run: Run, folder: Path, earlier: Path | None) -> Packing:
    return Packing()


def check_gate(run: Run, bundle: Path | None, repository: Path) -> Findings:
    return Findings()


def refuse_bisection(run: Run) -> None:
    """Raises an InputError for a bisection, which names the gate that checks its culprit."""


def replay_gate(
    run: Run,
    plan: Plan,
    bundle: Path | None,
    repository: Path,
    kernels: dict[str, Kernel],
    out: Path,
    attach: Callable[[Path], None],
) -> Run:
    raise NotImplementedError


def show_gate_replay(original: Run, again: Run) -> int:
    """Prints the new outcome, and then both side by side. Returns the new gate's exit status."""
    raise NotImplementedError
