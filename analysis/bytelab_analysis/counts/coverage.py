"""Which cells ran the code that a kernel patch changed, and what nothing ran."""

from dataclasses import dataclass

from bytelab_analysis.summary import Summary


@dataclass(frozen=True)
class Coverage:
    changed: list[str]  # the functions that differ, as /proc/kallsyms names them
    # How often a function's changed code ran in a typical round, by experiment and cell.
    by_function: dict[str, dict[tuple[str, str], int]]
    unreached: list[str]  # no cell ran their changed code
    entered: list[str]  # those of the unreached whose unchanged code ran


def coverage(summary: Summary, target: str = "") -> Coverage | None:
    """Of `target`, or else the second kernel, against the first. None unless a patch was traced."""
    target = target or next(iter(summary.base_targets), "")
    if not (base := summary.base_targets.get(target)):
        return None
    changed = summary.changed_functions(target)
    # The target's results come last, so the base's figure remains only for code that was removed.
    results = [r for side in (base, target) for r in summary.results if r.target == side]
    if changed is None or all(r.reached is None for r in results if r.target == target):
        return None
    cells: dict[str, dict[tuple[str, str], int]] = {name: {} for name in changed}
    seen = set()
    for result in results:
        for name, times in (result.reached or {}).items():
            seen.add(name)
            if times and name in cells:
                cells[name][result.experiment, result.name] = times
    unreached = [name for name in changed if not cells[name]]
    return Coverage(
        changed=changed,
        by_function={name: reached for name, reached in cells.items() if reached},
        unreached=unreached,
        entered=[name for name in unreached if name in seen],
    )
