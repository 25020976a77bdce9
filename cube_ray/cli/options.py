"""Options that several commands share."""

from typing import Annotated

from cyclopts import Parameter

Overrides = Annotated[
    list[str] | None,
    Parameter(
        name="--set",
        negative=(),
        json_list=False,
        help="Change a setting, as in `--set training.epochs=5`. May be repeated.",
    ),
]
