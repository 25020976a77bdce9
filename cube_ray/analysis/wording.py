"""How numbers are written, in cells and in sentences."""

from collections.abc import Callable

import pandas as pd

from cube_ray.analysis.exhibits import Column, Row
from cube_ray.config.axes import Labels, in_words

DASH = "\N{EN DASH}"
MINUS = "\N{MINUS SIGN}"

Format = Callable[[float], str]


def decimal(value: float, places: int = 2, sign: str = "") -> str:
    return DASH if pd.isna(value) else f"{value:{sign}z.{places}f}".replace("-", MINUS)


def percent(fraction: float) -> str:
    return decimal(100 * fraction, 1)


def points(difference: float) -> str:
    return decimal(100 * difference, 1, "+")


def score(value: float, sign: str = "") -> str:
    """Without a leading zero, as befits a number that cannot exceed 1."""
    return decimal(value, 3, sign).replace("0.", ".")


def score_change(difference: float) -> str:
    return score(difference, "+")


def milliseconds(seconds: float) -> str:
    return decimal(1000 * seconds, 1).removesuffix(".0")


def p_value(p: float) -> str:
    return "<.001" if p < 0.001 else score(p)


def with_interval(row: Row, key: str, style: Format, unit: str = "") -> str:
    """`row[key]`, followed by `key_low` and `key_high` if there is an interval."""
    if pd.isna(row[key]):
        return DASH
    if pd.isna(row[f"{key}_low"]):
        return style(row[key]) + unit
    return f"{style(row[key])}{unit} [{style(row[f'{key}_low'])}, {style(row[f'{key}_high'])}]"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def sentences(*parts: str) -> str:
    return " ".join(part for part in parts if part)


def printable(text: str) -> str:
    """On one line, with control characters spelled out: they steer terminals and break SVG."""
    line = " ".join(text.split())
    if line.isprintable():
        return line
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)


def arm(labels: Labels) -> str:
    return printable(in_words(labels))


def label_column(heading: str, key: str) -> Column:
    def text(row: Row) -> str:
        return "" if pd.isna(row[key]) else printable(str(row[key]))

    return Column(heading, text, numeric=False)


def label_columns(*keys: str) -> list[Column]:
    return [label_column(key.capitalize(), key) for key in keys]


def number_column(heading: str, key: str, style: Format, group: str = "") -> Column:
    return Column(heading, lambda row: style(row[key]), group)


def interval_column(heading: str, key: str, style: Format, group: str = "") -> Column:
    return Column(heading, lambda row: with_interval(row, key, style), group)
