"""Parses hyperfine's JSON export, 1.x and 2.0. Standard library only: the executor uses it."""

import json
from dataclasses import dataclass
from typing import Any

_NS_PER_UNIT = {"second": 1e9, "millisecond": 1e6, "microsecond": 1e3, "nanosecond": 1}


@dataclass(frozen=True)
class HyperfineRun:
    ns: int
    exit_code: int | None  # None when a signal ended it


@dataclass(frozen=True)
class HyperfineResult:
    command: str
    parameters: dict[str, str]
    runs: list[HyperfineRun]


def parse_hyperfine(text: str) -> list[HyperfineResult]:
    """Reads an export's commands and runs. Anything but a whole export raises ValueError."""
    try:
        data = json.loads(text)
        version = data.get("schema_version", 1)
        if version not in (1, 2):
            raise ValueError(f"schema_version {version!r} is newer than this bytelab knows")
        return [_result(result) for result in data["results"]]
    except json.JSONDecodeError as error:
        raise ValueError(f"not whole JSON: line {error.lineno}: {error.msg}") from error
    except KeyError as error:
        raise ValueError(f"not hyperfine's export: {error} is missing or unknown") from error
    except (AttributeError, OverflowError, RecursionError, TypeError) as error:
        raise ValueError(f"not laid out as hyperfine's export ({error!r})") from error


def _result(result: dict[str, Any]) -> HyperfineResult:
    if "measurements" in result:
        runs = [
            _run(m["time_wall_clock"]["value"], m["time_wall_clock"]["unit"], m.get("exit_code"))
            for m in result["measurements"]
        ]
    else:
        codes = result.get("exit_codes") or [0] * len(result["times"])
        if len(codes) != len(result["times"]):
            raise ValueError("`times` and `exit_codes` differ in length")
        runs = [_run(t, "second", code) for t, code in zip(result["times"], codes, strict=True)]
    if not runs:
        raise ValueError(f"no runs of {result['command']!r}")
    parameters = {
        name: str(value["value"] if isinstance(value, dict) else value)
        for name, value in (result.get("parameters") or {}).items()
    }
    command = result.get("name") or result["command"]
    if not isinstance(command, str):
        raise ValueError("a result's `command` is not text")
    return HyperfineResult(command.strip() or "(empty)", parameters, runs)


def _run(time: float, unit: str, exit_code: int | None) -> HyperfineRun:
    if type(time) not in (int, float) or not 0 <= time * _NS_PER_UNIT[unit] < 1 << 63:
        raise ValueError(f"{repr(time)[:40]} is not a time")
    if exit_code is not None and type(exit_code) not in (int, float):
        raise ValueError(f"{repr(exit_code)[:40]} is not an exit code")
    return HyperfineRun(round(time * _NS_PER_UNIT[unit]), exit_code)
