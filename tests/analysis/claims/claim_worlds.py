"""Made-up machines on which the lab's real experiments and claims are planned and judged."""

from dataclasses import dataclass, field, replace

from bytelab.environments.catalogue import builtin
from bytelab.experiments import catalogue
from bytelab.install import lab
from bytelab_analysis.claims.definitions import load_claim_definitions, parse_definition
from bytelab_analysis.claims.evidence import could_be
from bytelab_analysis.claims.judge import judge_claims
from bytelab_analysis.claims.rules import Reference
from bytelab_analysis.model import WITH
from bytelab_analysis.perf import layout
from bytelab_analysis.rundir import load_run, write_plan
from bytelab_analysis.summary import Summary, matches
from synthetic import synthetic_run

DEFINITIONS = load_claim_definitions(lab.source_root().glob("workloads/*/claims.toml"))
CLAIMS = {each["id"]: parse_definition(each, "plan")[0] for each in DEFINITIONS}
EXPERIMENTS = catalogue.builtin()
ENVIRONMENTS = builtin()
FRAMES = {
    "copy": "rep_movs_alternative",
    "allocate": "alloc_pages",
    "lock": "__mutex_lock.constprop.0",
    "pin": "get_user_pages_fast",
    "psi": "psi_task_switch",
    "other": "current_time",
}


@dataclass(frozen=True)
class World:
    """Each table is keyed by a claim's reference to a cell, where a part of a cell's name will do.

    The last entry that fits a cell counts. A speed is in GiB/s, and 10 unless given.
    """

    speeds: dict = field(default_factory=dict)
    fields: dict = field(default_factory=dict)  # of its samples, such as facts or a status
    stacks: dict = field(default_factory=dict)  # samples for each of FRAMES
    hottest: dict = field(default_factory=dict)
    counts: dict = field(default_factory=dict)
    event: str = "cycles"


def references(ids=CLAIMS):
    rules = [rule for name in ids for rule in CLAIMS[name].all_rules]
    return list(dict.fromkeys(cell for rule in rules for case in rule.cases() for cell in case))


def refers_to(reference, cell):
    return reference.experiment == cell.experiment and could_be(cell.params, reference.params)


def judge_world(path, world, ids=CLAIMS, experiments=EXPERIMENTS, **run_options):
    """The judgements by id, of a run of just the cells that these claims need."""
    wanted = references(ids)
    narrowed = [
        replace(each, cells=[c for c in each.cells if any(refers_to(r, c[0]) for r in wanted)])
        for each in experiments
    ]

    def measure(cell, trial):
        added = [
            {key: value for key, value in reference.params.items() if key not in cell.params}
            for reference in wanted
            if refers_to(reference, cell)
        ]
        records = []
        for point in {str(point): point for point in added}.values():
            place = (cell.experiment, cell.params | point, trial.target)
            fields = _look_up(world.fields, *place) or {}
            if fields.get("status"):
                return fields
            records.append({"point": point, "gib": _look_up(world.speeds, *place) or 10} | fields)
        return records

    run = synthetic_run(path, [each for each in narrowed if each.cells], measure, **run_options)
    run.plan.claims = [each for each in DEFINITIONS if each["id"] in ids]
    run.plan.profile = bool(world.stacks or world.counts)
    write_plan(path, run.plan)
    for target in run.plan.targets:
        for cell in run.plan.cells:
            _write_profile(path / layout.FOLDER, world, cell, target)
    return {judgement.id: judgement for judgement in judge_claims(Summary(load_run(path)))}


def _look_up(table, experiment, params, target):
    places = {"", *target.split(WITH)}
    for text, value in reversed(table.items()):
        key = Reference.parse(text)
        here = key.experiment == experiment and {key.kernel, key.environment} <= places
        if here and matches(params, key.params):
            return value
    return None


def _write_profile(folder, world, cell, target):
    """Only for a cell that asks for it, as in a real run."""
    place = (cell.experiment, cell.params, target)
    recordings, counters = [], None
    if cell.profile and (stacks := _look_up(world.stacks, *place)):
        file = f"{layout.file_stem(cell.experiment, cell.name, target)}.folded"
        lines = [f"main;anon_pipe_write_[k];{FRAMES[k]}_[k] {n}" for k, n in stacks.items()]
        layout.write_lines(folder / file, lines)
        hottest, samples = _look_up(world.hottest, *place), sum(stacks.values())
        recordings = [layout.Recording(0, "writer", file, world.event, samples, hottest=hottest)]
    if cell.counters and (counts := _look_up(world.counts, *place)):
        why = "" if any(counts.values()) else "this machine has no PMU"
        counters = layout.Counters([layout.Count(*c) for c in counts.items()], why_no_hardware=why)
    if recordings or counters:
        layout.write_profile(
            folder,
            layout.CellProfile(
                cell.experiment, cell.name, target, cell.params, recordings, counters=counters
            ),
        )
