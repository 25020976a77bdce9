"""Colour labels in a CSV or TSV file: shares for each image, or each rater's answers."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from cube_ray.colours import COLOURS
from cube_ray.config.base import nearest
from cube_ray.errors import InputError

MOST_TITLE_ROWS = 20
EMPTY = {"", "na", "n/a", "nan", "#n/a"}
SPREADSHEET_ERROR = r"#(div/0|ref|value|num|null)!|#name\?"
NO_NAME = re.compile("|".join([*EMPTY, SPREADSHEET_ERROR]), re.IGNORECASE)
FLAGS = {"0", "1", "0.0", "1.0", "true", "false", "yes", "no", "y", "n", "x"}
SYNONYMS = {
    "gray": "grey",
    **dict.fromkeys(("file", "filename", "file name", "image name", "image path", "img"), "image"),
    **dict.fromkeys(("participant", "subject", "observer", "rater id"), "rater"),
    **dict.fromkeys(("color", "colours", "colors", "answer"), "colour"),
}
Line = tuple[str, dict[str, str]]  # where it is, and its cells by column


class Label(NamedTuple):
    shares: np.ndarray  # float64 [13]
    answers: np.ndarray | None = None  # bool [raters, 13]


def read_colour_table(content: bytes, source: str) -> dict[str, Label]:
    """Labels by the table's own names for the images."""
    try:
        columns, lines = _parse(content.decode("utf-8-sig"), source)
    except UnicodeDecodeError:
        raise InputError(f"{source} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except csv.Error as error:
        raise InputError(f"{source} is not a CSV or TSV table: {error}.") from None
    if set(COLOURS) <= set(columns):
        return _from_marks(lines) if "rater" in columns else _from_shares(lines)
    if "colour" in columns:
        # If one of them names the rater, a person's two colours are not two people's answers.
        if "rater" not in columns and (others := set(columns) - {"image", "colour", ""}):
            raise InputError(
                f"{source} has no column `rater`. Give that name to the one that says who "
                f"answered; if each line is a whole answer, remove {', '.join(sorted(others))}."
            )
        _check_other_columns(columns, lines, source)
        return _from_names(lines)
    raise InputError(
        f"{source} has no column for {', '.join(each for each in COLOURS if each not in columns)}. "
        "Correct the header, or add a column of zeros for a colour that was never chosen."
    )


def _plain(text: str) -> str:
    """Without full-width forms, odd spaces and the characters that cannot be seen."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKC", text)
    return "".join(each for each in text if unicodedata.category(each) != "Cf").strip()


def _word(text: str) -> str:
    word = " ".join(_plain(text).casefold().replace("_", " ").split())
    return SYNONYMS.get(word, word)


def _parse(text: str, source: str) -> tuple[list[str], list[Line]]:
    """The header is the first row that names the images and a colour, under any separator."""
    for separator in ",\t;|":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True
        )
        for _, cells in zip(range(MOST_TITLE_ROWS), reader, strict=False):
            columns = [_word(cell) for cell in cells]
            if "image" in columns and {"colour", *COLOURS} & set(columns):
                rows = ((f"{source}, line {reader.line_num}", cells) for cells in reader)
                return columns, list(_lines(rows, columns, source))
    raise InputError(
        f"{source} has no header with the column `image` and either `colour` or the 13 colours "
        f"({', '.join(COLOURS)}), separated by commas, tabs or semicolons."
    )


def _lines(
    rows: Iterator[tuple[str, list[str]]], columns: list[str], source: str
) -> Iterator[Line]:
    for column in ("image", "rater", "colour", *COLOURS):
        if columns.count(column) > 1:
            raise InputError(f"{source} has two columns for `{column}`. Remove or rename one.")
    image = columns.index("image")
    raters: dict[str, str] = {}
    for where, cells in rows:
        cells = [cell.strip() for cell in cells] + [""] * (len(columns) - len(cells))
        if not any(cells) or _word(cells[image]) == "image":  # empty, or the header again
            continue
        if any(cells[len(columns) :]):
            raise InputError(
                f"{where} has more cells than the header. Put quotes around cells that hold the "
                "separator, such as decimal commas."
            )
        line = dict(zip(columns, cells, strict=False))
        if "rater" in line:
            line["rater"] = _plain(line["rater"])
            _check_spelling(line["rater"], raters, where)
        for column in ("image", "rater"):
            if column in line and NO_NAME.fullmatch(line[column]):
                raise InputError(f"{where} names no {column}. Fill it in, or remove the line.")
        yield where, line


def _check_spelling(rater: str, spellings: dict[str, str], where: str) -> None:
    """Counting one person as two would change the shares and the ceiling."""
    key = re.sub(r"(?<!\d)0+(?=\d)|[.,]0+$|\s", "", rater.casefold())
    if spellings.setdefault(key, rater) != rater:
        raise InputError(
            f"{where}: cannot tell whether the raters `{spellings[key]}` and `{rater}` are one "
            "person or two. Spell one person's name the same way in every line."
        )


def _from_shares(lines: list[Line]) -> dict[str, Label]:
    labels: dict[str, Label] = {}
    for where, cells in lines:
        if any(cells[colour] for colour in COLOURS):
            shares = np.array([_share(cells[colour], colour, where) for colour in COLOURS])
            if cells["image"] in labels:
                raise InputError(
                    f"{where} lists {cells['image']} again. Keep one line for each image, or add "
                    "a column `rater` if each line is one person's answer."
                )
            labels[cells["image"]] = Label(shares)
    return labels


def _share(cell: str, colour: str, where: str) -> float:
    number = re.fullmatch(r"\+?((?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d{1,3})?)\s*(%?)", _plain(cell))
    share = Decimal(number[1].replace(",", ".")) / (100 if number[2] else 1) if number else None
    if share is None or share > 1:
        raise InputError(
            f"{where} has `{cell}` for {colour}. Write the share of raters, from 0 to 1."
        )
    # A rounded third would fall below the threshold of 1/3. Real shares come as near as 0.327.
    return 1 / 3 if re.fullmatch(r"0\.33+", str(share.normalize())) else float(share)


def _from_marks(lines: list[Line]) -> dict[str, Label]:
    marks = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}
    answers: dict[str, dict[str, set[str]]] = defaultdict(dict)
    for where, cells in lines:
        if cells["rater"] in answers[cells["image"]]:
            raise InputError(f"{where}: {cells['rater']} rates {cells['image']} again. Keep one.")
        chosen = answers[cells["image"]][cells["rater"]] = set()
        for colour in COLOURS:
            mark = marks.get(cells[colour].casefold().replace(",", ".") or "0")
            if mark is None:
                raise InputError(
                    f"{where} has `{cells[colour]}` for {colour}. With a column `rater`, write 1 "
                    "for a chosen colour and 0 for the others."
                )
            chosen |= {colour} if mark else set()
    return _tally(answers)


def _check_other_columns(columns: list[str], lines: list[Line], source: str) -> None:
    """Beside `colour` they are ignored, so they must not be part of the answer."""
    for column in sorted(set(columns) - {"image", "rater", "colour", ""}):
        words = {_word(cells[column]) for _, cells in lines} - EMPTY
        if words and words <= set(COLOURS):
            raise InputError(
                f"{source} also has colours in the column `{column}`. Move them into `colour`, "
                "as in `red white`, or remove the column if they are not answers."
            )
        within_answer = defaultdict(set)
        for _, cells in lines:
            within_answer[cells["image"], cells["rater"]].add(_word(cells[column]))
        if words <= FLAGS and any(len(each) > 1 for each in within_answer.values()):
            raise InputError(
                f"{source}: the column `{column}` seems to say which colours were chosen, but "
                "every line counts as chosen. Keep only those lines, and remove the column."
            )


def _from_names(lines: list[Line]) -> dict[str, Label]:
    answers: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for where, cells in lines:
        for name in re.findall(r"[^\s,;|/+]+", _plain(cells["colour"])):
            if _word(name) not in COLOURS:
                raise InputError(f"{where}: `{name}` is not a colour; {nearest(name, COLOURS)}")
            answers[cells["image"]][cells.get("rater", where)].add(_word(name))
    return _tally(answers)


def _tally(answers: dict[str, dict[str, set[str]]]) -> dict[str, Label]:
    labels = {}
    for image, by_rater in answers.items():
        # A rater who chose nothing skipped the image.
        marks = [[each in chosen for each in COLOURS] for chosen in by_rater.values() if chosen]
        if marks:
            labels[image] = Label(np.mean(marks, axis=0), np.array(marks))
    return labels
