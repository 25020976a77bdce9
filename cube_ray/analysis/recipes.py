"""How a study's recipe departs from the paper's, in words."""

import json
from collections.abc import Sequence
from typing import Any

from cube_ray.analysis import wording
from cube_ray.config import Study
from cube_ray.config.changes import flattened
from cube_ray.config.search import Choice

HOW_IT_RUNS = {"precision", "workers"}  # these change the arithmetic, and not the method


def setting_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def describe(studies: Sequence[Study], choices: Sequence[Choice], where: str = "") -> str:
    """The departures of target and decoder that all `studies` share, and what was chosen."""
    chosen = list(dict.fromkeys(name for each in choices for name in flattened(each.settings)))
    first, *others = map(_departures, studies)
    shared = {
        name: value
        for name, value in first.items()
        if all(other.get(name) == value for other in others)
        and not any(f"{name}.".startswith(f"{each}.") for each in chosen)
    }
    parts = [_listed(shared)] if shared else []
    parts += [f"{', '.join(chosen)} chosen for each fold on validation{where}"] if chosen else []
    lead = "Not CUBE's recipe" if shared or not where else "Not all CUBE's recipe"
    return wording.printable(f"{lead}: {'; '.join(parts)}.") if parts else ""


def describe_schedule(study: Study) -> str:
    changed = study.training.model_dump(mode="json", exclude_defaults=True, exclude=HOW_IT_RUNS)
    if not changed:
        return ""
    return f"Our schedule is not the paper's: {_listed(flattened({'training': changed}))}."


def on_loss(studies: Sequence[Study]) -> str:
    """For exhibits that speak of training with and without the contrastive loss."""
    if all(not study.decoder.is_ridge for study in studies):
        return ""
    return (
        "Ridge regression has no contrastive loss: for it, the words say only whether it is "
        "fitted to the target as well as to the colours."
    )


def _departures(study: Study) -> dict[str, Any]:
    target = study.target.model_dump(mode="json", exclude_defaults=True)
    if study.target.is_fixed and study.target.is_foveated:
        target.pop("view", None)  # the paper's, spelled out
    sections = {"target": target, "decoder": study.decoder.model_dump(exclude_defaults=True)}
    return flattened({name: changed for name, changed in sections.items() if changed})


def _listed(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name} = {setting_text(value)}" for name, value in settings.items())
