"""Recognises how a folder of recordings is laid out, and whose each file is."""

import posixpath
import re
from collections import defaultdict
from typing import Literal

from cube_ray.data.listing import visible_files
from cube_ray.data.recording import some
from cube_ray.errors import InputError
from cube_ray.files import File

Layout = Literal["release", "raw", "epochs"]

_FILE_NAMES: dict[Layout, str] = {
    "release": r"(train|test)\.pt|preprocessed_eeg_(training|train|test)\.npy",
    "raw": r"raw_eeg_(training|train|test)\.npy",
    "epochs": r"(.*[-_])?epo(-\d+)?\.fif(\.gz)?",
}
_BIDS_NAME = re.compile(r"(?<![a-z0-9])sub-[a-z0-9]+", re.IGNORECASE)
# `sub-ctrl-01` is not a BIDS name: what follows `sub-ctrl` may number people, or one person's runs.
_NUMBERED_NAME = re.compile(r"(sub-[a-z]+(?=[-_])|sub-[a-z0-9]+(?=-))[-_]\d+", re.IGNORECASE)
_SESSION_FOLDERS = re.compile(
    r"^(((run|ses|session|block|day)[-_ ]?\d+|train|training|test|testing)/)+", re.IGNORECASE
)
_NOT_A_NAME = re.compile(
    r"(^|[-_])(epo(-\d+)?\.fif.*|(run|ses|session|block|part|split|day)[-_]?\d+"
    r"|(train|training|test)(?=[-_]))",
    re.IGNORECASE,
)


def find_recordings(location: str) -> tuple[Layout, dict[str, list[File]]]:
    """The layout, and each participant's files."""
    found: dict[Layout, dict[str, File]] = defaultdict(dict)
    for path, file in visible_files(location).items():
        for layout, pattern in _FILE_NAMES.items():
            if re.fullmatch(pattern, file.name, re.IGNORECASE):
                found[layout][path] = file
    if not found:
        raise InputError(
            f"There are no recordings in {location}. `recordings` should hold sub-XX/train.pt, "
            "sub-XX/preprocessed_eeg_training.npy, sub-XX/ses-XX/raw_eeg_training.npy or MNE "
            "files named like sub-XX-epo.fif."
        )
    if len(found) > 1:
        examples = " and ".join(next(iter(files)) for files in found.values())
        raise InputError(
            f"{location} holds more than one kind of recording, such as {examples}. Point "
            "`recordings` at the folder of one kind."
        )
    [(layout, files)] = found.items()
    names = _name_epochs(files) if layout == "epochs" else _name_by_folder(files, layout)
    participants = defaultdict(list)
    for path, file in files.items():
        participants[re.sub(r"[^\w.+-]", "_", names[path])].append(file)
    spellings: dict[str, str] = {}
    for name in participants:
        other = spellings.setdefault(re.sub(r"(?<!\d)0+(?=\d)", "", name.casefold()), name)
        if other != name:
            raise InputError(
                f"Cannot tell whether {other} and {name} in {location} are one participant or "
                "two. Spell one person's name the same way in all their files."
            )
    return layout, dict(sorted(participants.items()))


def in_pairs(files: list[File], layout: Layout) -> list[File]:
    """Each session's training file, then its test file. A release has one such pair."""
    sessions = defaultdict(list)
    for file in files:
        folder = posixpath.dirname(file.location)
        sessions[posixpath.basename(folder) if layout == "raw" else ""].append(file)
    ordered = []
    for _, members in sorted(sessions.items()):
        train = [file for file in members if "train" in file.name.lower()]
        test = [file for file in members if file not in train]
        for split, same in (("training", train), ("test", test)):
            if not same:
                raise InputError(f"{members[0].location} has no {split} file beside it. Add it.")
            if len(same) > 1:
                raise InputError(
                    f"{same[0].location} and {same[1].location} are two versions of one "
                    "participant's recordings. Point `recordings` at one, or move the other."
                )
        ordered += train + test
    return ordered


def _name_by_folder(files: dict[str, File], layout: Layout) -> dict[str, str]:
    names = {}
    for path, file in files.items():
        *_, above, folder, _ = f"/{file.location}".split("/")
        is_session = layout == "raw" and not _BIDS_NAME.fullmatch(folder)
        names[path] = (above if is_session else folder).removesuffix("__63_channels")
    return names


def _name_epochs(files: dict[str, File]) -> dict[str, str]:
    names = {}
    stems_in_folder, numbered = defaultdict(set), defaultdict(set)
    for path, file in files.items():
        own_folder = posixpath.basename(posixpath.dirname(file.location))
        stem = _NOT_A_NAME.sub("", file.name).strip("-_")
        below_sessions = _SESSION_FOLDERS.sub("", path)
        if things := re.fullmatch(r"preprocessed_P(\d+)", stem):
            names[path] = f"sub-{int(things[1]):02}"
        elif labels := _BIDS_NAME.findall(f"{own_folder}/{path}"):
            names[path] = labels[-1]
            for match in _NUMBERED_NAME.finditer(f"{own_folder}/{path}"):
                numbered[match[1]].add(match[0])
        elif "/" in below_sessions:
            names[path] = below_sessions.partition("/")[0]
            stems_in_folder[names[path]].add(stem)
        else:
            names[path] = stem or posixpath.basename(file.location.removesuffix(f"/{path}"))
    for longer in numbered.values():
        if len(longer) > 1:
            raise InputError(
                f"Cannot tell whether {some(sorted(longer))} are one participant or several. "
                "Write people as sub-ctrl01 and sub-ctrl02, and runs as sub-01_run-2."
            )
    for folder, stems in stems_in_folder.items():
        if len(stems) > 1:
            raise InputError(
                f"Cannot tell whether {some(sorted(stems))} in the folder `{folder}` are one "
                "participant or several. Put sub-XX in the name of each file or of its folder."
            )
    return names
