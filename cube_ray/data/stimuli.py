"""Draws simple scenes, with colour labels, to stand in for photographs."""

import io
import itertools
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from cube_ray.colours import COLOURS
from cube_ray.errors import InputError
from cube_ray.files import write_bytes

SIZE = 256
CANVAS = 2 * SIZE  # drawn large and shrunk, for smooth edges
IMAGES_PER_CONCEPT = 4
RATERS = 12  # shares are twelfths, so that some are exactly 1/3, as real ones are
OBJECT_SALIENCE = 6  # people name an object's colours before its background's

PAINTS = {
    "red": (206, 38, 42),
    "green": (58, 150, 66),
    "blue": (42, 92, 200),
    "yellow": (246, 214, 48),
    "purple": (124, 60, 164),
    "brown": (118, 76, 42),
    "pink": (244, 150, 188),
    "orange": (244, 136, 30),
    "turquoise": (52, 200, 196),
    "beige": (222, 202, 166),
    "white": (244, 244, 242),
    "black": (28, 28, 32),
    "grey": (134, 136, 140),
}
BACKDROPS = ("white", "beige", "grey", "black", "brown", "green", "blue")


def _polygon(sides: int) -> Callable[[np.ndarray], np.ndarray]:
    half = np.pi / sides
    return lambda angle: np.cos(half) / np.cos(angle % (2 * half) - half)


# Each outline is its radius at an angle.
SHAPES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "ball": lambda angle: np.full_like(angle, 0.9),
    "egg": lambda angle: 0.65 / np.hypot(0.65 * np.cos(angle), np.sin(angle)),
    "wedge": lambda angle: 1.15 * _polygon(3)(angle),
    "tile": _polygon(4),
    "nut": _polygon(6),
    "star": lambda angle: 0.5 / (0.45 + 0.6 * np.abs((angle * 5 / np.pi) % 2 - 1)),
    "flower": lambda angle: 0.55 + 0.45 * np.abs(np.cos(3 * angle)),
    "clover": lambda angle: 0.45 + 0.55 * np.abs(np.cos(1.5 * angle)),
    "cog": lambda angle: 0.85 + 0.12 * np.tanh(6 * np.sin(9 * angle)),
    "sun": lambda angle: 0.72 + 0.3 * np.abs((angle * 12 / np.pi) % 2 - 1),
    "peanut": lambda angle: 0.75 + 0.3 * np.cos(2 * angle),
    "cross": lambda angle: 0.74 + 0.26 * np.tanh(4 * np.cos(4 * angle)),
}


def draw_stimuli(folder: str, train: int, test: int, seed: int = 0) -> None:
    """Write `train` and `test` images to `folder/images`, and `folder/colour_annotations`.

    A concept is a shape in two colours. Each test image has a concept of its own.
    """
    rng = np.random.default_rng(seed)
    concepts = [(shape, *pair) for shape in SHAPES for pair in itertools.permutations(COLOURS, 2)]
    if min(train, test) < 1 or test + -(-train // IMAGES_PER_CONCEPT) > len(concepts):
        raise InputError(
            f"Cannot draw {train} training and {test} test images: there are {len(concepts)} "
            f"concepts, each for one test image or {IMAGES_PER_CONCEPT} training images."
        )
    unused = (concepts[index] for index in rng.permutation(len(concepts)))
    for split, subfolder, count, each in (
        ("test", "test_images", test, 1),
        ("train", "training_images", train, IMAGES_PER_CONCEPT),
    ):
        chosen = sorted(itertools.islice(unused, -(-count // each)))
        labels = {}
        for index in range(count):
            number, exemplar = divmod(index, each)
            concept = "-".join(chosen[number])
            name = f"{concept}_{exemplar + 1:02}.jpg"
            image, labels[name] = _draw_scene(chosen[number], rng)
            content = io.BytesIO()
            image.save(content, "JPEG", quality=92)
            path = f"{folder}/images/{subfolder}/{number + 1:05}_{concept}/{name}"
            write_bytes(path, content.getvalue())
        content = io.BytesIO()
        np.save(content, np.array(labels))
        write_bytes(f"{folder}/colour_annotations/{split}.npy", content.getvalue())


def _draw_scene(
    concept: tuple[str, ...], rng: np.random.Generator
) -> tuple[Image.Image, np.ndarray]:
    """An object before a wall and a floor, and the shares of its colours."""
    shape, body, centre = concept
    backdrops = [colour for colour in BACKDROPS if colour not in (body, centre)]
    wall, floor = rng.choice(backdrops, 2, replace=False)
    colours = (wall, floor, body, centre)
    regions = Image.new("P", (CANVAS, CANVAS), 0)
    pen = ImageDraw.Draw(regions)
    pen.rectangle((0, CANVAS * rng.uniform(0.62, 0.8), CANVAS, CANVAS), fill=1)
    middle = CANVAS * rng.uniform(0.42, 0.58, 2)
    radius = CANVAS * rng.uniform(0.28, 0.38)
    angles = np.linspace(0, 2 * np.pi, 360, endpoint=False)
    turned = angles + rng.uniform(0, 2 * np.pi)
    outline = SHAPES[shape](angles)[:, None] * np.stack([np.cos(turned), np.sin(turned)], axis=1)
    for region, size in ((2, radius), (3, radius * rng.uniform(0.25, 0.6))):
        pen.polygon((middle + size * outline).ravel().tolist(), fill=region)

    paints = np.array([PAINTS[colour] for colour in colours]) * rng.uniform(0.92, 1.04, (4, 1))
    regions.putpalette(paints.clip(0, 255).astype(np.uint8).tobytes())
    flat = np.asarray(regions.convert("RGB").reduce(2), np.float32)
    painted = np.asarray(regions)[::2, ::2]
    lit = flat * _lighting(painted >= 2, middle / CANVAS)[:, :, None]

    areas = np.bincount(painted.ravel(), minlength=4)
    salience = areas * np.array([1, 1, OBJECT_SALIENCE, 2 * OBJECT_SALIENCE])
    shares = np.zeros(len(COLOURS))
    for colour, weight in zip(colours, salience / salience.max(), strict=True):
        shares[COLOURS.index(colour)] = round(weight * RATERS) / RATERS
    return Image.fromarray(lit.clip(0, 255).astype(np.uint8)), shares


def _lighting(is_object: np.ndarray, middle: np.ndarray) -> np.ndarray:
    """Light from the upper left: a sheen on the object, and a soft shadow behind it."""
    y, x = np.mgrid[:SIZE, :SIZE].astype(np.float32) / SIZE
    silhouette = Image.fromarray(np.roll(is_object, (8, 6), (0, 1)).astype(np.uint8) * 255)
    shadow = np.asarray(silhouette.filter(ImageFilter.GaussianBlur(6))) / 255
    sheen = 1.1 - 0.55 * np.hypot(x - middle[0] + 0.12, y - middle[1] + 0.12)
    return np.where(is_object, sheen, (1.04 - 0.12 * y) * (1 - 0.35 * shadow))
