"""`cube-ray segment` and `cube-ray embed`."""

import io
import shutil

import numpy as np
import pandas as pd
from PIL import Image

from cube_ray.cli import main
from cube_ray.config import Encoder
from cube_ray.vision.clip_weights import load_clip
from tests.pipeline.conftest import cube_ray
from tests.reference.encoder import plain_embeddings, plain_view
from tests.reference.sam import plain_painting

SMALL_SAM = ["--set=segmentation.model=vit_b", "--set=input_size=256", "--set=points_per_side=4"]


def save(photographs, folder):
    folder.mkdir()
    for name, pixels in photographs.items():
        Image.fromarray(pixels).save(folder / f"{name}.png")
    return folder


def read(folder):
    return pd.concat(map(pd.read_parquet, folder.glob("**/*.parquet"))).set_index("image")


def test_segment(photographs, tmp_path, capsys):
    arguments = [
        "segment",
        str(save(photographs, tmp_path / "in")),
        str(tmp_path / "out"),
        *SMALL_SAM,
    ]
    run = cube_ray(*arguments)
    assert run.returncode == 0, run.stderr
    table = read(tmp_path / "out")
    assert sorted(table.index) == ["astronaut.png", "chelsea.png", "coffee.png"]
    labels, painted = (
        Image.open(io.BytesIO(table.loc["coffee.png", c])) for c in ("labels", "painted")
    )
    assert labels.mode == "I;16"
    assert len(np.unique(labels)) > 1
    assert np.array_equal(painted, plain_painting(photographs["coffee"], np.array(labels)))

    assert main(arguments) == 0
    assert "0 to compute" in capsys.readouterr().out
    assert main([*arguments, "--set=fill=median"]) == 2
    assert "fill: mean -> median" in capsys.readouterr().err


def test_embed_follows_content_whatever_the_names_and_order(photographs, tmp_path):
    images = save(photographs, tmp_path / "in")
    arguments = ["embed", images, tmp_path / "out", "--encoder", "RN50", "--view", "plain"]
    assert cube_ray(*arguments).returncode == 0
    first = read(tmp_path / "out")["embedding"]
    model = load_clip(Encoder(name="RN50", architecture="RN50", weights="openai"))
    view = plain_view(Image.open(images / "coffee.png"), None, "plain")
    assert plain_embeddings(model, [view])[0] @ first["coffee.png"] >= 0.998

    for number, shard in enumerate(list((tmp_path / "out").iterdir())):
        shutil.copy(shard, shard.with_stem(f"{number:020}"))  # as another run might leave
    (images / "coffee.png").rename(images / "a.png")
    shutil.copy(images / "astronaut.png", images / "chelsea.png")
    assert "3 images, 2 to compute" in cube_ray(*arguments).stdout
    second = read(tmp_path / "out")["embedding"]
    assert len(second) == 3
    for name, source in {"a": "coffee", "chelsea": "astronaut", "astronaut": "astronaut"}.items():
        np.testing.assert_allclose(second[f"{name}.png"], first[f"{source}.png"], atol=1e-6)

    backup = shutil.copytree(tmp_path / "out", tmp_path / "out/backup")
    saved = {file: file.read_bytes() for file in backup.iterdir()}
    (images / "a.png").rename(images / "b.png")
    refused = cube_ray(*arguments)
    assert refused.returncode == 2
    assert f"{backup}/" in refused.stderr
    assert {file: file.read_bytes() for file in backup.iterdir()} == saved
