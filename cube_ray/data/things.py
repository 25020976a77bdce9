"""Facts about the THINGS images and the two data sets recorded with them."""

import posixpath
import re
from collections.abc import Iterable

EEG_CHANNELS = (  # in the order of the 250 Hz releases
    *("Fp1", "Fp2", "AF7", "AF3", "AFz", "AF4", "AF8", "F7", "F5", "F3", "F1", "F2", "F4", "F6"),
    *("F8", "FT9", "FT7", "FC5", "FC3", "FC1", "FCz", "FC2", "FC4", "FC6", "FT8", "FT10", "T7"),
    *("C5", "C3", "C1", "Cz", "C2", "C4", "C6", "T8", "TP9", "TP7", "CP5", "CP3", "CP1", "CPz"),
    *("CP2", "CP4", "CP6", "TP8", "TP10", "P7", "P5", "P3", "P1", "Pz", "P2", "P4", "P6", "P8"),
    *("PO7", "PO3", "POz", "PO4", "PO8", "O1", "Oz", "O2"),
)
PAPER_CHANNELS = EEG_CHANNELS[-17:]
PAPER_WINDOW = (0.0, 1.0)
EEG_TRAINING_IMAGES = 16_540

SPLIT_FOLDERS = {"training_images": "train", "train_images": "train", "test_images": "test"}
SMALL_COPIES = "Image_set_Resize"  # UBP's 224-pixel copies, under the originals' names


def concept_of(image: str) -> str:
    return image.rpartition("/")[2].rpartition("_")[0]


def names_its_concept(path: str) -> bool:
    """As in `aardvark_01b.jpg` and `00001_aardvark/aardvark_1.jpg`, but not `image_01.jpg`."""
    return bool(re.search(r"(._\d\d[a-z]|/\d{5}_([^/]+)/\2_[^/]+)\.\w+$", path))


def in_event_order(images: Iterable[str]) -> list[str]:
    """By concept, then name. A plain sort puts `ice-cream_cone_01b` before `ice_01b`."""
    return sorted(images, key=lambda image: (concept_of(image), image.rpartition("/")[2], image))


def is_small_copy(path: str) -> bool:
    return f"/{SMALL_COPIES}/" in f"/{path}"


def is_things_path(path: str) -> bool:
    """Whether the folders of `path` are THINGS's, which add nothing to the file name."""
    folder = posixpath.basename(posixpath.dirname(path))
    is_concept = re.sub(r"^\d{5}_", "", folder) == concept_of(path)
    return is_concept or folder in (*SPLIT_FOLDERS, "images_test_meg")
