"""pydantic's errors, in words that name the setting and the remedy."""

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from cube_ray.config.base import nearest


def explain(error: ValidationError) -> list[str]:
    """One sentence for each wrong setting, though pydantic has one for each form it could take."""
    by_setting: dict[str, str] = {}
    for each in error.errors():
        setting = ".".join(str(part) for part in each["loc"] if not _is_form(str(part)))
        by_setting.setdefault(setting, _reason(each))
    return [f"{setting}: {reason}" if setting else reason for setting, reason in by_setting.items()]


def _is_form(part: str) -> bool:
    return part in ("int", "float", "list", "range") or "[" in part or "constrained-" in part


def _reason(error: ErrorDetails) -> str:
    given = error["input"]
    match error["type"]:
        case "value_error":
            return str(error["ctx"]["error"])
        case "missing":
            return "this setting is required"
        case _ if given is None:
            return "it is empty; give it a value, or remove it"
        case "int_type" | "float_type" | "bool_type" if isinstance(given, str):
            kind = "true or false" if error["type"] == "bool_type" else "a number"
            return f"`{given}` is read as text; write {kind}, without quotes"
        case "literal_error":
            choices = str(error["ctx"]["expected"]).split("'")[1::2]
            return f"`{given}` is not a choice; {nearest(str(given), choices)}"
        case "string_pattern_mismatch":
            return f"`{given}` cannot name a folder; use letters, digits, `.`, `_` and `-`"
        case "model_type" | "dict_type":
            has_kind = error["loc"][-1:] in (("decoder",), ("target",))
            example = f"; write `{{kind: {given}}}`" if has_kind else ""
            return f"expected `key: value` settings, not `{given}`{example}"
        case _:
            return f"{error['msg'].replace('Input should', 'should')}, not `{given}`"
