"""What differs between two manifests."""

from collections.abc import Mapping
from typing import Any


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as one, under dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= (
            flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


def differences(a: Mapping[str, Any], b: Mapping[str, Any]) -> list[tuple[str, Any, Any]]:
    """(dotted key, value in a, value in b), with None for what is absent."""
    left, right = flatten(a), flatten(b)
    rows = ((key, left.get(key), right.get(key)) for key in left | right)
    return [row for row in rows if row[1] != row[2]]


def spell_setting(value: Any) -> str:
    """A manifest's value for people."""
    if isinstance(value, list):
        return " ".join(map(spell_setting, value)) or "none"
    if isinstance(value, dict):
        return f"({', '.join(f'{key} {spell_setting(inner)}' for key, inner in value.items())})"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "none" if value is None else str(value)
