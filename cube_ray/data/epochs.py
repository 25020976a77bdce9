"""Which image each MNE epoch showed: in THINGS-MEG, or in the user's own study."""

import posixpath
import re
from collections.abc import Sequence

import pandas as pd

from cube_ray.config import Dataset
from cube_ray.data.fif import EpochsFile, open_epochs
from cube_ray.data.pickles import BLOCK_BYTES
from cube_ray.data.recording import Recording, Row, Split, some
from cube_ray.errors import InputError, Problems
from cube_ray.files import File

SPLITS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "test": "test",
    "testing": "test",
}
THINGS_MEG_COLUMNS = {"trial_type", "things_category_nr", "image_path"}
_LATER_PART = re.compile(r"epo-\d+\.fif$|split-(?!0*1_)\d+_", re.IGNORECASE)


def describe_epochs(files: Sequence[File], dataset: Dataset) -> Recording:
    problems = Problems()
    parts = []
    for file in files:
        with problems.gather():
            parts.append(open_epochs(file))
    problems.raise_any()
    _check_parts(parts)
    is_things_meg = all(set(part.metadata.columns) >= THINGS_MEG_COLUMNS for part in parts)
    if is_things_meg:
        rows, notes = _things_meg_rows(pd.concat([part.metadata for part in parts]), files[0])
    else:
        rows, notes = [row for part in parts for row in _own_rows(part, dataset)], []
        if unnamed := rows.count(None):
            notes.append(f"{unnamed:,} trials name no image and were dropped.")
    return Recording(
        files=tuple(files),
        axes=tuple(part.axes for part in parts),
        rows=tuple(rows),
        working_memory=min(max(file.size for file in files), BLOCK_BYTES) * 12,
        standardised=is_things_meg,
        notes=tuple(notes),
    )


def read_column(metadata: pd.DataFrame | None, name: str) -> list[str | None] | None:
    """A column's cells as text, with None where empty; None if there is no such column."""
    if metadata is not None:
        for column in sorted(metadata.columns, key=lambda column: column != name):
            if str(column).strip().casefold() == name.casefold():
                return [_text(cell) for cell in metadata[column].tolist()]
    return None


def _text(cell: object) -> str | None:
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return None
    if isinstance(cell, float) and cell.is_integer():  # one empty cell makes a column float
        cell = int(cell)
    text = str(cell).strip()
    return None if text in ("", "n/a") else text  # BIDS writes n/a


def _check_parts(parts: Sequence[EpochsFile]) -> None:
    """MNE splits large recordings. A lost part would lose trials, and a stale one repeat them."""
    present = {part.file.location for part in parts}
    expected = {
        posixpath.join(posixpath.dirname(part.file.location), part.continued_in): part.file.name
        for part in parts
        if part.continued_in
    }
    problems = Problems()
    for location in sorted(expected.keys() - present):
        problems.add(
            f"{location} is missing: {expected[location]} continues in it. Keep all parts of a "
            "split recording together, under the names that they were saved with."
        )
    for location in sorted(present - expected.keys()):
        if _LATER_PART.search(posixpath.basename(location)):
            problems.add(
                f"{location} is a later part of a split recording, but no file here continues in "
                "it. Restore the earlier part, or remove this one if it is left from an older save."
            )
    problems.raise_any()


def _own_rows(part: EpochsFile, dataset: Dataset) -> list[Row | None]:
    columns = []
    for setting in ("image_column", "split_column", "concept_column"):
        name = getattr(dataset, setting)
        cells = read_column(part.metadata, name)
        is_required = setting == "image_column" or name != Dataset.model_fields[setting].default
        if cells is None and is_required:
            raise InputError(
                f"The metadata of {part.file.location} has no column `{name}`; it has "
                f"{some(map(str, part.metadata.columns), 20) or 'none'}. Add it to "
                f"`epochs.metadata`, or set `{setting}`."
            )
        columns.append(cells)
    images, splits, concepts = columns
    rows: list[Row | None] = []
    for index, image in enumerate(images or []):
        split = SPLITS.get((splits[index] or "").casefold()) if splits else None
        concept = concepts[index] if concepts else None
        if image and splits and not split:
            raise InputError(
                f"{part.file.location}: epoch {index} has `{splits[index] or ''}` in the column "
                f"`{dataset.split_column}`. Write train or test, or drop the epoch."
            )
        if image and concepts and not concept:
            raise InputError(
                f"{part.file.location}: epoch {index} has nothing in the column "
                f"`{dataset.concept_column}`. Name the concept of {image}."
            )
        rows.append(Row(image, split, concept) if image else None)
    return rows


def _things_meg_rows(metadata: pd.DataFrame, file: File) -> tuple[list[Row | None], list[str]]:
    kind, concept = metadata["trial_type"], metadata["things_category_nr"]
    if unknown := set(kind) - {"exp", "test", "catch"}:
        raise InputError(
            f"{file.location} has the trial type {some(sorted(map(str, unknown)))}, where "
            "THINGS-MEG has exp, test and catch. Drop those epochs."
        )
    is_test = kind == "test"
    is_leak = (kind == "exp") & concept.isin(concept[is_test])
    is_used = (kind != "catch") & ~is_leak
    rows = [
        Row(str(image), "test" if test else "train") if used else None
        for image, test, used in zip(metadata["image_path"], is_test, is_used, strict=True)
    ]
    note = (
        f"Dropped {(kind == 'catch').sum():,} catch trials, and {is_leak.sum():,} training "
        "trials of test concepts."
    )
    return rows, [note]
