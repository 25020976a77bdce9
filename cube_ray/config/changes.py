"""Changing settings by their dotted names, before they are checked."""

from collections.abc import Mapping
from typing import Any

DOTTED_INSIDE = ("axes", "search.space")  # their keys are themselves dotted names


def with_setting(tree: Any, name: str, value: Any) -> Any:
    """A copy of `tree` in which the setting `name` is `value`."""
    for section in DOTTED_INSIDE:
        if name.startswith(f"{section}."):
            return _replace(tree, [*section.split("."), name.removeprefix(f"{section}.")], value)
    return _replace(tree, name.split("."), value)


def flattened(changes: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """`{target: {layer: 3}}` as `{target.layer: 3}`, so that it leaves its neighbours alone."""
    flat: dict[str, Any] = {}
    for key, value in changes.items():
        name = f"{prefix}{key}"
        is_section = isinstance(value, dict) and value and name not in DOTTED_INSIDE
        flat |= flattened(value, f"{name}.") if is_section else {name: value}
    return flat


def overlap(first: str, second: str) -> bool:
    """Whether two names are one setting, or a section and a setting in it."""
    shorter, longer = sorted((f"{first}.", f"{second}."), key=len)
    return longer.startswith(shorter)


def _replace(tree: Any, path: list[str], value: Any) -> Any:
    if not path:
        return value
    branch = tree if isinstance(tree, dict) else {}
    return branch | {path[0]: _replace(branch.get(path[0]), path[1:], value)}
