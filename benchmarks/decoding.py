"""Decoders at the paper's size, against a float32 loop over a per-sample DataLoader."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from PIL import Image as Picture

from benchmarks.comparison import Comparison
from benchmarks.measuring import CORES, DEVICE, ON_GPU, command, side_by_side
from benchmarks.studies import Scratch, write_recordings
from cube_ray.config import Training, load_study
from cube_ray.config.vision import FOVEATED_VIEWS
from cube_ray.decoding.training import Trainer, TrainingSet
from cube_ray.devices import choose_dtype
from cube_ray.pipeline.participants import store_participant
from cube_ray.pipeline.plan import Plan, make_plan
from cube_ray.pipeline.trial_runner import TrialRunner
from cube_ray.store.tables import vectors_column
from tests.reference.decoder import plain_similarity, train_plainly

TRAIN, TEST, SHAPE, WIDTH = 16_540, 200, (17, 250), 1024
VIEWS = (*FOVEATED_VIEWS, "grey", "colour")
LATENTS, STRENGTH = 64, 0.006  # of the planted signal: accuracy is then far from 0 and from 1


def simulate_study(folder: Path) -> Scratch:
    """Signals and embeddings that share some latent variables. Images are only placeholders."""
    rng = np.random.default_rng(1)
    scratch = Scratch(folder, folder / "images")
    scratch.images.mkdir(parents=True)
    names = [f"concept{number:05}_01.png" for number in range(TEST + TRAIN)]
    for number, name in enumerate(names):
        Picture.new("RGB", (8, 8), number).save(scratch.images / name)
    latents = rng.standard_normal((len(names), LATENTS), np.float32)
    planted = STRENGTH * latents @ rng.standard_normal((LATENTS, SHAPE[0] * SHAPE[1]), np.float32)
    signals = write_recordings(folder / "eeg", names, TEST, SHAPE, planted.reshape(-1, *SHAPE))
    common = latents @ rng.standard_normal((LATENTS, WIDTH), np.float32)
    for view in VIEWS:
        vectors = common + 4 * rng.standard_normal(common.shape, np.float32)
        np.save(folder / view, vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    shares = (latents[:, :13] > 1) / 2
    np.save(folder / "signals", signals.astype(np.float32))
    np.save(folder / "shares", shares.astype(np.float32))
    (folder / "colours").mkdir()
    for split, rows in {"test": slice(TEST), "train": slice(TEST, None)}.items():
        labels = dict(zip(names[rows], shares[rows], strict=True))
        np.save(folder / "colours" / split, np.array(labels), allow_pickle=True)
    return scratch


def compare_decoding(
    scratch: Scratch, variants: Sequence[str], epochs: int, seeds: int, ray: bool
) -> Comparison:
    settings: dict[str, Any] = {"encoders": ["RN50"], "variants": variants, "colours": "colours"}
    settings |= {"training": {"epochs": epochs}, "seeds": list(range(seeds))}
    baseline = side_by_side([partial(_stock, scratch.folder, variants, epochs, seeds)])
    config = scratch.config(f"direct{len(variants)}", **settings)
    plan = _plan_with_embeddings(config)
    direct = side_by_side([partial(_ours, config)])
    whole = None
    if ray:
        config = scratch.config(f"command{len(variants)}", **settings)
        plan = _plan_with_embeddings(config)
        whole = command("run", str(config))

    ours: dict[str, list[float]] = {variant: [] for variant in variants}
    for condition, cells in plan.conditions.items():
        outputs = [plan.trials[cell].predictions.read()[0] for cell in cells]
        ours[condition.variant].append(_top1([each["similarity"] for each in outputs]))
    words = "; ".join(
        f"{variant} {_spread(ours[variant])} against {_spread(baseline.results[0][variant])}"
        for variant in variants
    )
    stage = f"Decoders for {', '.join(variants)}, {epochs} epochs"
    return Comparison(stage, "a seed", baseline, seeds, direct, whole, seeds, f"top-1, {words}")


def _plan_with_embeddings(config: Path) -> Plan:
    """Store all that comes before the decoders."""
    plan = make_plan(load_study(config))
    made_on = {"device": "none", "precision": "none"}
    rows = sorted(image.row for image in plan.materials["simulated"].images)
    for (_, view), work in plan.embeddings.items():
        vectors = np.load(config.parent / f"{view}.npy")
        for start in range(0, len(rows), 2048):
            column = vectors_column(vectors[start : start + 2048])
            work.table.write(rows[start : start + 2048], {"embedding": column}, made_on)
    if plan.segments:
        plan.segments.table.write(rows, {"labels": pa.array([b""] * len(rows))}, made_on)
    store_participant(plan.missing_participants[0])
    return plan


def _stock(folder: Path, variants: Sequence[str], epochs: int, seeds: int) -> Callable[[], dict]:
    def load(name: str) -> torch.Tensor:
        return torch.from_numpy(np.load(folder / f"{name}.npy"))

    def similarity(views: Sequence[str], seed: int, epochs: int) -> np.ndarray:
        signals, targets = load("signals"), torch.stack([load(view) for view in views])
        training = (signals[TEST:], targets[:, TEST:], load("shares")[TEST:])
        loaders = min(4, CORES) if ON_GPU else 0  # on a CPU they would only take cores away
        model = train_plainly(*training, epochs=epochs, seed=seed, device=DEVICE, loaders=loaders)
        return plain_similarity(model, signals[:TEST], targets[len(views) // 2, :TEST])

    def top1(variant: str, seed: int) -> float:
        parts = [FOVEATED_VIEWS] if variant == "image" else [FOVEATED_VIEWS, [variant]]
        return _top1([similarity(views, 2 * seed + n, epochs) for n, views in enumerate(parts)])

    if ON_GPU:
        similarity(FOVEATED_VIEWS, 0, 1)
    return lambda: {variant: [top1(variant, seed) for seed in range(seeds)] for variant in variants}


def _ours(config: Path) -> Callable[[], None]:
    plan = make_plan(load_study(config))
    runner = TrialRunner(plan.study, plan.materials)
    if ON_GPU:
        like = torch.empty(0, device=DEVICE, dtype=choose_dtype("auto", DEVICE))
        signals, targets = torch.randn(1024, *SHAPE).to(like), torch.randn(3, 1024, WIDTH).to(like)
        data = TrainingSet(signals, torch.arange(1024, device=DEVICE), targets, None)
        list(Trainer(data, Training(epochs=2), (0, 0)).epochs())

    def train() -> None:
        for trial in plan.missing_trials:
            runner.run(trial, lambda epoch, loss: None)

    return train


def _top1(similarities: Sequence[np.ndarray]) -> float:
    return float(np.mean(np.sum(similarities, 0).argmax(1) == np.arange(TEST)))


def _spread(scores: Sequence[float]) -> str:
    return f"{np.mean(scores):.1%}" + (f" (SD {np.std(scores, ddof=1):.1%})" if scores[1:] else "")
