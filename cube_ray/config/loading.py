"""From YAML and `--set` to checked settings, and back."""

import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, YAMLError

from cube_ray.config.base import Settings, nearest, resolve_location
from cube_ray.config.study import Study
from cube_ray.errors import InputError

LOCATION_KEYS = {"store", "recordings", "images", "colours", "checkpoint"}

S = TypeVar("S", bound=Settings)


def load_study(path: str | Path, overrides: Iterable[str] = ()) -> Study:
    """Read a study. Relative paths start at the file; those in `overrides`, where we stand."""
    path = Path(path)
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from None
    given = _parse_yaml(content, str(path))
    if not isinstance(given, dict):
        raise InputError(f"{path} holds no settings. Start from the demo's study.yaml.")
    given = {"name": path.stem, "store": "store"} | given
    return build_settings(Study, _anchor(given, os.path.dirname(path)), overrides, source=str(path))


def build_settings(
    kind: type[S], given: dict[str, Any], overrides: Iterable[str] = (), source: str = "--set"
) -> S:
    """Check `given`, after applying overrides such as `training.epochs=5`."""
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise InputError(f"--set {override}: write KEY=VALUE, as in training.epochs=5.")
        given = _replace(given, key.strip().split("."), _parse_yaml(text, f"--set {override}"))
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise InputError(*(f"{source}: {_explain(each)}" for each in error.errors())) from None


def to_yaml(settings: Settings) -> str:
    """Every setting, defaults included, in a form that loads again."""
    yaml, text = YAML(), io.StringIO()
    yaml.dump(settings.model_dump(mode="json"), text)
    return text.getvalue()


def _parse_yaml(content: bytes | str, source: str) -> Any:
    # YAML 1.2: `1e-4` is a number, `010` is ten, and a repeated key is an error.
    try:
        return YAML(typ="safe", pure=True).load(content)
    except (YAMLError, ValueError) as error:
        reason = getattr(error, "problem", None) or error
        mark = getattr(error, "problem_mark", None)
        where = f"{source}, line {mark.line + 1}" if mark else source
        raise InputError(f"{where} is not valid YAML: {reason}") from None


def _anchor(value: Any, folder: str, key: object = None) -> Any:
    if isinstance(value, dict):
        return {name: _anchor(each, folder, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_anchor(each, folder) for each in value]
    if key in LOCATION_KEYS and isinstance(value, str) and value and "://" not in value:
        return resolve_location(value, folder)
    return value


def _replace(tree: Any, path: list[str], value: Any) -> Any:
    if not path:
        return value
    branch = tree if isinstance(tree, dict) else {}
    return branch | {path[0]: _replace(branch.get(path[0]), path[1:], value)}


def _explain(error: ErrorDetails) -> str:
    setting = ".".join(str(part) for part in error["loc"])
    given = error["input"]
    match error["type"]:
        case "value_error":
            reason = str(error["ctx"]["error"])
        case "missing":
            reason = "this setting is required"
        case "literal_error":
            choices = str(error["ctx"]["expected"]).split("'")[1::2]
            reason = f"`{given}` is not a choice; {nearest(str(given), choices)}"
        case "string_pattern_mismatch":
            reason = f"`{given}` cannot name a folder; use letters, digits, `.`, `_` and `-`"
        case "model_type" | "dict_type":
            reason = f"expected `key: value` settings, not `{given}`"
        case _:
            reason = f"{error['msg'].replace('Input should', 'should')}, not `{given}`"
    return f"{setting}: {reason}" if setting else reason
