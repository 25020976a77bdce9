"""One participant at the paper's size, whose signals and vectors share some latent variables."""

import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from benchmarks.studies import NOWHERE, Scratch, write_labels, write_placeholders, write_recordings
from cube_ray.config import load_study
from cube_ray.config.towers import tower_of
from cube_ray.pipeline.participants import store_participant
from cube_ray.pipeline.plan import Plan, make_plan
from cube_ray.pipeline.sources import Source
from cube_ray.store.tables import vectors_column

TRAIN, TEST, SHAPE, WIDTH = 16_540, 200, (17, 250), 1024
LATENTS, STRENGTH = 64, 0.006  # of the planted signal: accuracy is then far from 0 and from 1
SHARD = 1024


def simulate_study(folder: Path) -> Scratch:
    rng = np.random.default_rng(1)
    scratch = Scratch(folder, folder / "images")
    names = write_placeholders(scratch.images, TEST + TRAIN)
    latents = rng.standard_normal((len(names), LATENTS), np.float32)
    planted = STRENGTH * latents @ rng.standard_normal((LATENTS, SHAPE[0] * SHAPE[1]), np.float32)
    signals = write_recordings(folder / "eeg", names, TEST, SHAPE, planted.reshape(-1, *SHAPE))
    shares = (latents[:, :13] > 1) / 2
    for name, array in {"latents": latents, "signals": signals, "shares": shares}.items():
        np.save(folder / name, array.astype(np.float32))
    write_labels(folder / "colours", names, TEST, shares)
    return scratch


def load(folder: Path, name: str) -> torch.Tensor:
    """Test rows first."""
    return torch.from_numpy(np.load(folder / f"{name}.npy"))


def plan_with_vectors(config: Path) -> Plan:
    """Store all that comes before the decoders."""
    plan = make_plan(load_study(config))
    rows = sorted(image.row for image in plan.materials[0].images)
    for work in plan.groundwork.embeddings:
        file = config.parent / f"{work.of.source.name}.npy"
        if not file.exists():
            np.save(file, _simulate(work.of.source, np.load(config.parent / "latents.npy")))
        vectors = np.load(file, mmap_mode="r")
        for start in range(0, len(rows), SHARD):
            column = vectors_column(vectors[start : start + SHARD])
            work.of.table.write(rows[start : start + SHARD], {"embedding": column}, NOWHERE)
    for segments in plan.groundwork.segments:
        segments.of.table.write(rows, {"labels": pa.array([b""] * len(rows))}, NOWHERE)
    store_participant(plan.groundwork.missing_members[0])
    return plan


def _simulate(source: Source, latents: np.ndarray) -> np.ndarray:
    tower, (layer, is_grid) = tower_of(source.encoder.architecture), source.readout
    patches, width = tower.layer(layer) if layer else (1, tower.width)
    rng = np.random.default_rng(zlib.crc32(source.name.encode()))
    vectors = latents @ np.random.default_rng(2).standard_normal((LATENTS, width), np.float32)
    vectors += 4 * rng.standard_normal(vectors.shape, np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    if not is_grid:
        return vectors
    grids = np.empty((len(vectors), patches, width), np.float16)
    for patch in range(patches):
        grids[:, patch] = vectors * np.float32(rng.uniform(0.5, 1.5))
    return grids
