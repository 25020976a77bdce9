"""python -m benchmarks.rehearsal FOLDER: the paper's grid on SIMULATED data of the real size."""

import json
import os
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import cyclopts

from benchmarks import things_like
from benchmarks.stage_watch import by_name, in_all, show, watch_stages
from cube_ray import files
from cube_ray.cli.options import Overrides
from cube_ray.config.vision import PAPER_ENCODERS
from tests.cluster.s3 import CREDENTIALS, S3
from tests.tiny_models import tiny_encoder, tiny_sam

PROJECT = Path(__file__).parents[1]


def rehearse(
    folder: Path,
    /,
    *,
    like: Path | None = None,
    participants: int = 10,
    share: float = 1,
    s3: Annotated[bool, cyclopts.Parameter(name="--s3", negative=())] = False,
    overrides: Overrides = None,
) -> None:
    """Run jobs/full_grid.py with tiny vision models and one epoch, and then again. Linux only.

    Parameters
    ----------
    folder
        For the data and the store: 35 GB at full size. What it holds already is used again.
    like
        A `data` folder as configs/paper.yaml wants it, to take image names and colour labels from.
    participants
        Of EEG. MEG has one.
    share
        Of the training images.
    s3
        Keep the store in a moto server, and count the requests.
    """
    folder = folder.absolute()
    if not (folder / "settings.json").exists():
        _simulate(folder, like and like.absolute(), participants, share)
    server = S3() if s3 else None
    store = f"{server.bucket}/store" if server else str(folder / "store")
    if server:
        os.environ.update(server.settings | CREDENTIALS)
        files.filesystem(store).mkdir(server.bucket)
    settings = json.loads((folder / "settings.json").read_text()) | {"store": store}
    changes = [f"{name}={json.dumps(value)}" for name, value in settings.items()]
    options = [f"--set={each}" for each in (*changes, *(overrides or ()))]
    job = [sys.executable, str(PROJECT / "jobs/full_grid.py"), *options]
    plan = [sys.executable, "-m", "cube_ray", "plan", str(PROJECT / "configs/paper.yaml"), *options]

    for name, command in {
        "The run": job,
        "`plan`, all stored": plan,
        "`run`, all stored": job,
    }.items():
        stages = watch_stages(command)
        show([*(by_name(stages) if name == "The run" else ()), in_all(name, stages)])
        if server:
            print(f"S3 requests: {dict(Counter(method for method, _ in server.served))}")
            server.served.clear()
    stored = files.list_files(store)
    kinds = Counter(file.location[len(store) + 1 :].split("/")[0] for file in stored)
    print(f"The store: {sum(file.size for file in stored) / 1e9:.1f} GB in {len(stored):,} files")
    print(dict(kinds.most_common()))


def _simulate(folder: Path, like: Path | None, participants: int, share: float) -> None:
    data = folder / "data"
    eeg, meg = things_like.image_names(like, share)
    things_like.write_images(data, eeg, meg)
    things_like.write_colours(data, eeg, like)
    for number in range(1, participants + 1):
        things_like.write_eeg(data / f"eeg/sub-{number:02}", eeg)
    things_like.write_meg(data / "meg/sub-01", meg)
    places = {"things-eeg2": ("eeg", "images"), "things-meg": ("meg", "object_images")}
    colours = str(data / "colour_annotations")
    settings: dict[str, Any] = {
        f"datasets.{name}": {
            "recordings": f"{data}/{r}",
            "images": f"{data}/{i}",
            "colours": colours,
        }
        for name, (r, i) in places.items()
    }
    settings["encoders"] = [
        tiny_encoder(folder, name=name, width=16, seed=n) for n, name in enumerate(PAPER_ENCODERS)
    ]
    settings["segmentation"] = tiny_sam(folder)
    settings["training"] = {"epochs": 1, "batch_size": 256, "projector": [16]}
    (folder / "settings.json").write_text(json.dumps(settings))


if __name__ == "__main__":
    cyclopts.run(rehearse)
