"""The images that are timed."""

from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image as Picture

from cube_ray import files
from cube_ray.data.listing import find_images
from cube_ray.pipeline.inventory import Image, Inventory

BUNDLED = ("astronaut", "chelsea", "rocket", "coffee")


def choose_photographs(source: Path | None, count: int, folder: Path) -> list[Image]:
    """Copy `count` images, evenly spaced through `source`, or crops of scikit-image's."""
    folder.mkdir(parents=True)
    if source:
        found = list(find_images(str(source.absolute())).values())
        for number, place in enumerate(np.linspace(0, len(found), count + 2, dtype=int)[1:-1]):
            content = files.read_bytes(found[place].location)
            (folder / f"{number:05}_{found[place].name}").write_bytes(content)
    else:
        pictures = [getattr(skimage.data, name)() for name in BUNDLED]
        for number in range(count):
            shift, which = divmod(number, len(BUNDLED))
            crop = Picture.fromarray(pictures[which][shift // 64 :, shift % 64 :])
            crop.resize((500, 500)).save(folder / f"{number:05}.jpg", quality=90)
    return list(Inventory(None).images(find_images(str(folder))).values())
