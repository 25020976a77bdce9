"""Where the public data sets are, how large they are, and on what terms they are offered."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Download:
    url: str
    path: str  # under the destination: the file, or the folder that an archive unpacks into
    size: int  # bytes, roughly
    sha256: str | None = None
    is_zip: bool = False
    participant: int | None = None  # None if it serves all of them


@dataclass(frozen=True)
class Collection:
    title: str
    terms: str
    setting: tuple[str, str]  # the data set's setting that it provides, and the folder for that
    downloads: tuple[Download, ...]


MB, GB = 10**6, 10**9
_UBP = (
    "https://huggingface.co/datasets/Haitao999/things-eeg/resolve/"
    "944f0d50e37e125eb6b7b98d14a41571c9ed0ef7/Preprocessed_data_250Hz_whiten"
)
_FIGSHARE = "https://plus.figshare.com/ndownloader/files"
_FIGSHARE_FILES = (
    *(33244238, 33247340, 33247355, 33247361, 33247376),
    *(34404491, 33247622, 33247652, 38916017, 33247694),
)
_OPENNEURO = "https://s3.amazonaws.com/openneuro.org/ds004212/derivatives/preprocessed"
_CUBE = (
    "https://raw.githubusercontent.com/ArashAkbarinia/CUBE/"
    "cabb3d4ca0672bee9fcd461931a1a7d146ae21ef/data/colour_annotations"
)

CATALOGUE: Mapping[str, Collection] = {
    "eeg": Collection(
        "THINGS-EEG2 (Gifford et al. 2022) at 250 Hz, preprocessed by Wu et al. 2025",
        "The recordings are CC BY 4.0.",
        ("recordings", "eeg"),
        tuple(
            Download(f"{_UBP}/sub-{n:02}/{name}", f"eeg/sub-{n:02}/{name}", size, participant=n)
            for n in range(1, 11)
            for name, size in (("train.pt", 2100 * MB), ("test.pt", 500 * MB))
        ),
    ),
    "raw-eeg": Collection(
        "THINGS-EEG2 (Gifford et al. 2022), raw",
        "CC BY 4.0.",
        ("recordings", "raw-eeg"),
        tuple(
            Download(f"{_FIGSHARE}/{file}", f"raw-eeg/sub-{n:02}", 10 * GB, None, True, n)
            for n, file in enumerate(_FIGSHARE_FILES, start=1)
        ),
    ),
    "meg": Collection(
        "THINGS-MEG (Hebart et al. 2023), preprocessed epochs",
        "CC0. Its images are not fetched: get images_THINGS.zip from https://osf.io/jum2f, whose "
        "password stands for your accepting their terms.",
        ("recordings", "meg"),
        tuple(
            Download(f"{_OPENNEURO}/{name}", f"meg/{name}", 2060 * MB, participant=n)
            for n in range(1, 5)
            for name in (f"preprocessed_P{n}-epo{part}.fif" for part in ("", "-1", "-2", "-3"))
        ),
    ),
    "images": Collection(
        "The THINGS images that THINGS-EEG2 showed",
        "For research only. They may not be redistributed, modified or not.",
        ("images", "images"),
        (
            Download(
                "https://osf.io/download/3v527/",
                "images/training_images",
                655 * MB,
                "dc9cc627141ba230641f729f84b80eb01f0a963d288c971eefcf76b4a7581f3a",
                is_zip=True,
            ),
            Download(
                "https://osf.io/download/znu7b/",
                "images/test_images",
                8 * MB,
                "57ed472cd88f68ccf88e9ecbadf3da91ac222d8548684d5680be95bcf47ec14a",
                is_zip=True,
            ),
            Download(
                "https://osf.io/download/qkgtf/",
                "images/image_metadata.npy",
                1 * MB,
                "681a75633c59a356a66ca19a277429c1d48a00a98405ff96e53ee0b9f00b397c",
            ),
        ),
    ),
    "colours": Collection(
        "Colours named by 133 people in A. Akbarinia's experiment",
        "Apache-2.0.",
        ("colours", "colour_annotations"),
        (
            Download(
                f"{_CUBE}/train.npy",
                "colour_annotations/train.npy",
                2_518_047,
                "d6b3e3349d52bb11897e7f60153b875bea06e016d9e027e9714104da7a6fb3e4",
            ),
            Download(
                f"{_CUBE}/test.npy",
                "colour_annotations/test.npy",
                30_754,
                "43ad34a4217a078a554c2af2ff89dcc3c65f65f2fe1954e8ae080a6207657e77",
            ),
        ),
    ),
}
