"""What a run's cells executed of a kernel patch, as gate.json and the JSON export hold it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Execution:
    function: str
    experiment: str
    cell: str
    times: int  # that the function's changed code ran in a typical round


@dataclass(frozen=True)
class Patch:
    changed: list[str]  # the functions whose compiled code differs
    executed: list[Execution] = field(default_factory=list)  # by function, the most times first
    unreached: list[str] = field(default_factory=list)  # no cell ran their changed code
    entered: list[str] = field(default_factory=list)  # those of the unreached whose other code ran
    identical: bool = False  # the two kernel images are the same

    @property
    def why_unmeasured(self) -> str:
        """Says why no cell ran changed code, and is empty if one did."""
        if self.executed:
            return ""
        if self.identical:
            return "the two kernels are identical, so the patch changes nothing that is built"
        if not self.changed:
            return "no function differs, so the kernels differ in data alone"
        if len(self.changed) == 1:
            return f"no cell ran the changed code of {self.changed[0]}"
        return f"no cell ran the changed code of any of its {len(self.changed):,} functions"
