"""What all settings have in common."""

import difflib
import os
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from cube_ray.errors import InputError


def nearest(word: str, choices: Iterable[str]) -> str:
    """A hint that completes a message about a mistyped `word`."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    if close:
        return f"did you mean `{by_lower_case[close[0]]}`?"
    return f"choose from {', '.join(by_lower_case.values())}."


class _BadLocation(InputError, ValueError):
    """Bad input on a command line; to pydantic, a value to report under its setting."""


def resolve_location(location: str, start: str = "") -> str:
    if "://" in location:
        if not location.startswith("s3://"):
            raise _BadLocation(f"`{location}` is neither a path nor an s3:// address")
        return location.rstrip("/")
    return os.path.abspath(os.path.join(start, os.path.expanduser(location)))


def _distinct(values: Sequence[Hashable]) -> Sequence[Hashable]:
    if not values:
        raise ValueError("the list is empty; name at least one")
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"`{repeated[0]}` is listed twice; remove one")
    return values


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


T = TypeVar("T")
Several = Annotated[tuple[T, ...], BeforeValidator(_listed), AfterValidator(_distinct)]
Location = Annotated[str, Field(min_length=1), AfterValidator(resolve_location)]
# Names become folder names.
Name = Annotated[str, Field(pattern=r"^\w[\w.+-]*$", max_length=80, coerce_numbers_to_str=True)]
Count = Annotated[int, Field(strict=True, ge=1)]
Number = Annotated[float, Field(strict=True)]  # or `true` would be 1
Share = Annotated[Number, Field(ge=0, le=1)]
Seed = Annotated[int, Field(strict=True, ge=0, lt=2**31)]
Precision = Literal["auto", "float32", "bfloat16"]
Protocol = Literal["intra", "inter"]
Variant = Literal["image", "grey", "colour", "image2", "joined"]


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            unknown = [str(key) for key in given if key not in cls.model_fields]
            hints = [
                f"unknown setting `{key}`; {nearest(key, cls.model_fields)}" for key in unknown
            ]
            if hints:
                raise ValueError(" ".join(hints))
        return given
