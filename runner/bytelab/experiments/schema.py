"""What an experiments.toml may say (docs/experiments.md)."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from bytelab_analysis.model import Better, Delivery, Params, Tier, Timer, Value

MAX_WARMUP = 100_000

Name = Annotated[str, Meta(pattern=r"^\w[\w.+-]*$", max_length=80)]
# `true` selects every cell; a list selects those that have all the parameters of one of its tables.
Selection = bool | list[Params]
# A value for each value of one parameter: { language = { c = "", python = ".py" } }
Choice = Annotated[dict[str, Params], Meta(min_length=1, max_length=1)]


class PatternSpec(Struct):
    pattern: str
    unit: str = ""
    better: Better | None = None


class MetricSpec(Struct):
    better: Better
    unit: Annotated[str, Meta(max_length=40)] = ""


class Settings(Struct, kw_only=True):
    """What an experiment sets for all its cells, and a named cell may set for itself."""

    command: str | None = None
    check: str | None = None
    prepare: str | None = None
    shell: bool | None = None
    timer: Timer | None = None
    placement: str | None = None
    min_cpus: int | str | None = None
    duration_ms: Annotated[int, Meta(gt=0)] | None = None
    bytes: int | str | None = None
    timeout_s: Annotated[float, Meta(gt=0, le=86_400)] | None = None
    profile: Selection | None = None
    counters: Selection | None = None
    delivery: Delivery | None = None
    ceiling: str | None = None
    reference: bool | None = None
    tier: Tier | None = None
    turn_ms: Annotated[float, Meta(ge=0, le=10_000)] | None = None
    settle_ms: Annotated[float, Meta(ge=0, le=60_000)] | None = None
    before_each: str | None = None
    cleanup: str | None = None
    warmup: Annotated[int, Meta(ge=0, le=MAX_WARMUP)] | None = None
    cold: list[str] | None = None
    stdin: str | None = None
    stdout: Literal["null", "pipe"] | None = None
    ignore_failure: bool | None = None
    copies: bool | None = None
    score: str | PatternSpec | None = None
    # A cell's tables are laid over its experiment's.
    matrix: dict[str, Annotated[list[Value], Meta(min_length=1)]] = {}
    vars: dict[str, Value | Choice] = {}
    env: Params = {}


class CellSpec(Settings, kw_only=True):
    name: Annotated[str, Meta(min_length=1, max_length=200)]


class ExperimentSpec(Settings, kw_only=True):
    name: Name
    title: str = ""
    description: str = ""
    baseline: str | Params = {}
    chain: bool = False
    x: str = ""
    metric: str = "throughput"
    search: Annotated[int, Meta(ge=0)] = 0
    headline: bool = False
    kernel_gate: bool = False
    show: list[str] = []
    exclude: list[Params] = []
    cell: list[CellSpec] = []
    also: list[str] = []
    labels: dict[str, str] = {}
    advice: dict[str, str] = {}
    metrics: dict[str, MetricSpec] = {}
    languages: dict[str, Annotated[dict[str, str], Meta(min_length=2)]] = {}


class EnvironmentSpec(Struct, kw_only=True):
    description: str = ""
    env: Params = {}
    preload: str | list[str] = ""
    libc: str = ""
    cc: str = ""
    cflags: str = ""
    python: str = ""


class ExperimentFile(Struct):
    experiment: list[ExperimentSpec] = []
    environment: dict[str, EnvironmentSpec] = {}
