"""Hashes of what determines a piece of work."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

Inputs = Mapping[str, Any]  # JSON values


def key_of(inputs: object) -> str:
    text = json.dumps(inputs, sort_keys=True, allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def differences(old: Inputs, new: Inputs, prefix: str = "") -> list[str]:
    """What changed, in words, such as `training.epochs: 30 -> 50`."""
    changes = []
    for name in {**old, **new}:
        before, after = json.loads(json.dumps([old.get(name), new.get(name)]))
        if isinstance(before, dict) and isinstance(after, dict):
            changes += differences(before, after, f"{prefix}{name}.")
        elif before != after:
            readable = max(len(str(before)), len(str(after))) < 20  # a hash says nothing
            changes.append(prefix + name + (f": {before} -> {after}" if readable else " changed"))
    return changes
