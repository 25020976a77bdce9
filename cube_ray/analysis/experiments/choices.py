"""The settings that were chosen for each fold, on validation."""

from collections.abc import Sequence

import pandas as pd

from cube_ray.analysis.exhibits import Section, Table
from cube_ray.analysis.recipes import setting_text
from cube_ray.analysis.wording import label_column
from cube_ray.config.axes import Labels, in_words
from cube_ray.config.changes import flattened
from cube_ray.config.search import Choice


def choices_by_arm(
    chosen: Sequence[Choice], dataset: str, results: pd.DataFrame, arms: Sequence[Labels]
) -> dict[Labels, list[Choice]]:
    """Those that bear on `results`: a config may keep choices for folds that it no longer runs."""
    folds = set(results.groupby(["protocol", "participant"]).groups)
    by_values: dict[frozenset, list[Choice]] = {frozenset(labels): [] for labels in arms}
    for choice in chosen:
        if choice.dataset == dataset and (choice.protocol, choice.participant) in folds:
            by_values.get(frozenset(choice.arm.items()), []).append(choice)
    return {labels: by_values[frozenset(labels)] for labels in arms}


def choices_section(choices: dict[Labels, list[Choice]]) -> Section:
    data = pd.DataFrame(
        ({"arm": in_words(labels)} if labels else {})
        | {"protocol": choice.protocol, "participant": choice.participant}
        | {name: setting_text(value) for name, value in flattened(choice.settings).items()}
        for labels, of_arm in choices.items()
        for choice in of_arm
    )
    table = Table(
        name="choices",
        title="Settings chosen on validation",
        caption=(
            "What `cube-ray tune` chose for each fold, on held-out training concepts. These "
            "settings take the place of the config's in every result of that fold."
        ),
        data=data,
        columns=[label_column(key if "." in key else key.capitalize(), key) for key in data],
    )
    return Section("Choices", [], [table])
