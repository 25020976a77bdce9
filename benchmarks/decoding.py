"""Decoders at the paper's size, against float32 loops over a per-sample DataLoader."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.comparison import Comparison
from benchmarks.measuring import CORES, DEVICE, ON_GPU, Contender, command, side_by_side
from benchmarks.planted import SHAPE, TEST, WIDTH, load, plan_with_vectors
from benchmarks.studies import Scratch
from cube_ray.config import Training, load_study
from cube_ray.config.recipe import RidgeOptions
from cube_ray.config.vision import FOVEATED_VIEWS
from cube_ray.decoding.training import Trainer
from cube_ray.decoding.training_set import TrainingSet
from cube_ray.devices import choose_dtype
from cube_ray.pipeline.plan import make_plan
from cube_ray.pipeline.trial_data import TrialData
from cube_ray.pipeline.trial_runner import run_trial
from cube_ray.store.node_cache import drop_vectors
from tests.reference.decoder import plain_similarity, train_plainly
from tests.reference.recipes import plain_recipe, plain_ridge

Settings = dict[str, Any]
Scores = dict[str, list[float]]  # top-1 of each variant, for each seed
RECIPES: dict[str, Settings] = {
    "decoder": {"variants": ["image"]},
    "ablation": {"variants": ["image", "grey", "colour"]},
    "ridge": {"decoder": {"kind": "ridge"}},
    "middle-layer": {"target": {"kind": "patch_mean", "layer": 3}},
    "blur-mix": {"target": {"kind": "blur_mix"}, "decoder": {"kind": "spatial_filters"}},
    # The smallest grid of the paper's encoders: the baseline holds it, and a batch, in memory.
    "patch-grid": {
        "encoders": ["ViT-B-32"],
        "target": {"kind": "patch_grid", "layer": 6},
        "decoder": {"kind": "spatial_filters"},
    },
}


def compare_decoding(
    scratch: Scratch, stage: str, epochs: int, seeds: int, ray: bool
) -> Comparison:
    seeds = 1 if stage == "ridge" else seeds
    settings: Settings = {"encoders": ["RN50"], "variants": ["image"], "colours": "colours"}
    settings |= RECIPES[stage] | {"training": {"epochs": epochs}, "seeds": list(range(seeds))}
    config = scratch.config(f"direct-{stage}", **settings)
    plan = plan_with_vectors(config)
    stock: Contender = partial(
        _stock_cube if stage in ("decoder", "ablation") else _stock_other, config
    )
    baseline = side_by_side(f"Timing the baseline's {stage}", [stock])
    direct = side_by_side(f"Timing our {stage}", [partial(_ours, config)])
    drop_vectors()
    whole = None
    if ray:
        config = scratch.config(f"command-{stage}", **settings)
        plan = plan_with_vectors(config)
        whole = command("run", str(config))

    ours: Scores = {variant: [] for variant in settings["variants"]}
    for condition, cells in plan.conditions.items():
        outputs = [plan.trials[cell].predictions.read()[0] for cell in cells]
        ours[condition.variant].append(_top1([each["similarity"] for each in outputs]))
    theirs = baseline.results[0]
    words = "; ".join(f"{v} {_spread(ours[v])} against {_spread(theirs[v])}" for v in ours)
    title = stage if stage == "ridge" else f"{stage}, {epochs} epochs"
    return Comparison(title, "a seed", baseline, seeds, direct, whole, seeds, f"top-1, {words}")


def _stock_cube(config: Path) -> Callable[[], Scores]:
    study, folder = load_study(config), config.parent

    def similarity(views: Sequence[str], seed: int, epochs: int) -> np.ndarray:
        signals = load(folder, "signals")
        targets = torch.stack([load(folder, f"RN50_{view}") for view in views])
        training = (signals[TEST:], targets[:, TEST:], load(folder, "shares")[TEST:])
        loaders = min(4, CORES) if ON_GPU else 0  # on a CPU they would only take cores away
        model = train_plainly(*training, epochs=epochs, seed=seed, device=DEVICE, loaders=loaders)
        return plain_similarity(model, signals[:TEST], targets[len(views) // 2, :TEST])

    def top1(variant: str, seed: int) -> float:
        parts = [FOVEATED_VIEWS] if variant == "image" else [FOVEATED_VIEWS, [variant]]
        epochs = study.training.epochs
        return _top1([similarity(views, 2 * seed + n, epochs) for n, views in enumerate(parts)])

    if ON_GPU:
        similarity(FOVEATED_VIEWS, 0, 1)
    return lambda: {v: [top1(v, seed) for seed in study.seeds] for v in study.variants}


def _stock_other(config: Path) -> Callable[[], Scores]:
    study = load_study(config)
    trial = next(iter(make_plan(study).trials.values()))

    def top1(seed: int) -> float:
        signals = load(config.parent, "signals")
        tables = [load(config.parent, each.source.name) for each in trial.gallery]
        features = torch.stack(tables, 1) if tables[1:] else tables[0]
        if trial.held_out:
            x, y = signals.flatten(1).numpy(), features.numpy()
            model, _ = plain_ridge(
                x[TEST:], y[TEST:], trial.held_out.samples, RidgeOptions().penalties
            )
            gallery = y[:TEST] - y[TEST:].mean(0)
            gallery /= np.linalg.norm(gallery, axis=1, keepdims=True)
            return _top1([(model.predict(x[:TEST]) - y[TEST:].mean(0)) @ gallery.T])
        splits = [(signals[rows], features[rows]) for rows in (slice(TEST, None), slice(TEST))]
        options = {"width": WIDTH, "epochs": study.training.epochs, "seed": seed, "device": DEVICE}
        return _top1([plain_recipe(study.target.kind, study.decoder.kind, *splits, **options)])

    return lambda: {"image": [top1(seed) for seed in study.seeds]}


def _ours(config: Path) -> Callable[[], None]:
    plan, data = make_plan(load_study(config)), TrialData()
    if ON_GPU:
        like = torch.empty(0, device=DEVICE, dtype=choose_dtype("auto", DEVICE))
        signals, targets = torch.randn(1024, *SHAPE).to(like), torch.randn(3, 1024, WIDTH).to(like)
        warm_up = TrainingSet(signals, torch.arange(1024, device=DEVICE), targets, None)
        list(Trainer(warm_up, Training(epochs=2), (0, 0)).epochs())

    def train() -> None:
        for trial in plan.missing_trials:
            run_trial(trial, data)

    return train


def _top1(similarities: Sequence[np.ndarray]) -> float:
    return float(np.mean(np.sum(similarities, 0).argmax(1) == np.arange(TEST)))


def _spread(scores: Sequence[float]) -> str:
    return f"{np.mean(scores):.1%}" + (f" (SD {np.std(scores, ddof=1):.1%})" if scores[1:] else "")
