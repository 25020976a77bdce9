"""From YAML and `--set` to checked settings, and back."""

import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError

from cube_ray.config.axes import combinations
from cube_ray.config.base import Settings, resolve_location
from cube_ray.config.changes import with_setting
from cube_ray.config.explaining import explain
from cube_ray.config.study import Study
from cube_ray.config.towers import is_own_architecture
from cube_ray.errors import InputError

LOCATION_KEYS = {"store", "recordings", "images", "colours", "checkpoint", "modules"}
UNSEEN = {"\t": "tabs", "\N{NO-BREAK SPACE}": "no-break spaces"}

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
    given = {"name": path.stem, "store": "store", "modules": "."} | given
    given, overrides = _anchor(given, os.path.dirname(path)), list(overrides)
    # A cluster names the store that all its nodes see. A bucket in the config is one too.
    if (store := os.environ.get("CUBE_RAY_STORE")) and "://" not in str(given["store"]):
        given["store"] = store
    study = build_settings(Study, given, overrides, source=str(path))
    _refuse_overruled(study, overrides)
    return study


def build_settings(
    kind: type[S], given: dict[str, Any], overrides: Iterable[str] = (), source: str = "--set"
) -> S:
    """Check `given`, after applying overrides such as `training.epochs=5`."""
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise InputError(f"--set {override}: write KEY=VALUE, as in training.epochs=5.")
        given = with_setting(given, key.strip(), _parse_yaml(text, f"--set {override}"))
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise InputError(*(f"{source}: {each}" for each in explain(error))) from None


def to_yaml(study: Study) -> str:
    """Every setting, defaults included, in a form that loads again."""
    settings, text = study.model_dump(mode="json"), io.StringIO()
    if study.axes or study.search or study.chosen:  # decoders may differ, and so their schedules
        settings["training"] = study.training.model_dump(mode="json", exclude_unset=True)
    YAML().dump(settings, text)
    return text.getvalue()


def _parse_yaml(content: bytes | str, source: str) -> Any:
    # YAML 1.2: `1e-4` is a number, `010` is ten, and a repeated key is an error.
    try:
        return YAML(typ="safe", pure=True).load(content)
    except (YAMLError, ValueError) as error:
        reason = getattr(error, "problem", None) or error
        mark = getattr(error, "problem_mark", None)
        where = f"{source}, line {mark.line + 1}" if mark else source
        text = content.encode() if isinstance(content, str) else content
        unseen = [name for sign, name in UNSEEN.items() if sign.encode() in text]
        hint = f". It has {' and '.join(unseen)}; use plain spaces" if unseen else ""
        raise InputError(f"{where} is not valid YAML: {reason}{hint}") from None


def _anchor(value: Any, folder: str, key: str = "") -> Any:
    if isinstance(value, dict) and key != "options":
        return {k: _anchor(each, folder, str(k).rpartition(".")[2]) for k, each in value.items()}
    if isinstance(value, list):
        return [_anchor(each, folder, key) for each in value]
    if not isinstance(value, str) or not value or "://" in value:
        return value
    is_file = key in LOCATION_KEYS or (key == "architecture" and is_own_architecture(value))
    return resolve_location(value, folder) if is_file else value


def _refuse_overruled(study: Study, overrides: Sequence[str]) -> None:
    """`--set` must never be without effect."""
    along_axes = [set(changes) for _, changes in combinations(study.axes)]
    overruled = set.intersection(*along_axes)
    for override in overrides:
        if (name := override.partition("=")[0].strip()) in overruled:
            raise InputError(
                f"--set {override} would have no effect: `axes` sets `{name}` for "
                "every decoder. Change it there."
            )
