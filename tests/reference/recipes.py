"""The other recipes, written plainly from their descriptions, over a per-sample DataLoader."""

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.linear_model import Ridge
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from tests.reference.decoder import PlainDecoder


class PlainPatchMean(nn.Module):
    def __init__(self, training, width):
        super().__init__()
        flat = training.flatten(0, -2)[:200_000].float()
        self.register_buffer("mean", flat.mean(0))
        self.register_buffer("deviation", flat.std(0, correction=0))
        self.output = nn.Linear(flat.shape[1], width)

    def forward(self, x):
        return self.output((x - self.mean) / self.deviation)


class PlainPatchGrid(PlainPatchMean):
    def __init__(self, training, width):
        super().__init__(training, width)
        channels = training.shape[-1]
        self.adapter = nn.Sequential(
            *(nn.Conv2d(channels, 256, 1), nn.GroupNorm(32, 256), nn.GELU()),
            *(nn.Conv2d(256, 256, 3, padding=1), nn.GroupNorm(32, 256), nn.GELU()),
            *(nn.Conv2d(256, channels, 1), nn.GroupNorm(32, channels), nn.GELU()),
        )

    def forward(self, x):
        side = round(x.shape[1] ** 0.5)
        grid = ((x - self.mean) / self.deviation).mT.reshape(len(x), -1, side, side)
        return self.output((grid + self.adapter(grid)).mean((2, 3)))


class PlainBlurMix(nn.Module):
    def __init__(self, training, width):
        super().__init__()
        self.preference = nn.Parameter(torch.rand(training.shape[1:]))
        self.adapter = nn.Sequential(
            nn.Linear(width, 768), nn.ELU(), nn.Dropout(0.85), nn.Linear(768, width)
        )

    def forward(self, x):
        return self.adapter(torch.einsum("nbd,bd->nd", x, self.preference.softmax(0)))


class PlainSpatialFilters(nn.Module):
    def __init__(self, channels, times, width):
        super().__init__()
        self.filters, self.norm = nn.Conv2d(1, 25, (channels, 1), bias=False), nn.BatchNorm2d(25)
        self.temporal = nn.Sequential(
            *(nn.Linear(times, 200), nn.ELU(), nn.Dropout(0.25)),
            *(nn.Linear(200, 200), nn.ELU(), nn.Dropout(0.65)),
        )
        self.output = nn.Linear(25 * 200, width)

    def forward(self, x):
        sources = self.norm(F.conv2d(x[:, None], self.filters.weight.abs()))
        return self.output(self.temporal(sources).flatten(1))


TARGETS = {"patch_mean": PlainPatchMean, "patch_grid": PlainPatchGrid, "blur_mix": PlainBlurMix}


def plain_recipe(target, decoder, train, test, *, width, epochs, seed, device):
    """`train` and `test` are (signals, features). Returns the test similarities."""
    torch.manual_seed(seed)
    channels, times = train[0].shape[1:]
    is_mlp = decoder == "mlp"
    network = (
        PlainDecoder(channels * times, width)
        if is_mlp
        else PlainSpatialFilters(channels, times, width)
    )
    both = nn.ModuleList([network, head := TARGETS[target](train[1], width)]).to(device)
    schedule = {"lr": 1e-4, "weight_decay": 1e-4} if is_mlp else {"lr": 1e-3}
    optimiser = torch.optim.AdamW(both.parameters(), **schedule)
    for _ in range(epochs):
        for x, features in DataLoader(TensorDataset(*train), batch_size=1024, shuffle=True):
            scale = F.softplus(network.scale) if is_mlp else 1
            logits = scale * network(x.to(device)) @ F.normalize(head(features.to(device))).T
            truth = torch.arange(len(x), device=device)
            optimiser.zero_grad()
            ((F.cross_entropy(logits, truth) + F.cross_entropy(logits.T, truth)) / 2).backward()
            optimiser.step()
    with torch.no_grad():
        recorded, shown = (
            F.normalize(m(x.to(device))) for m, x in zip(both.eval(), test, strict=True)
        )
    return (recorded @ shown.T).cpu().numpy()


def plain_ridge(x, y, held_out, penalties):
    """scikit-learn's fit at the penalty that best retrieves the `held_out` rows' targets."""
    unit, gallery = x.var(0).mean() * len(x), y[held_out] - y.mean(0)
    gallery /= np.linalg.norm(gallery, axis=1, keepdims=True)

    def score(penalty):
        predicted = Ridge(penalty * unit).fit(x[~held_out], y[~held_out]).predict(x[held_out])
        similarity = (predicted - y.mean(0)) @ gallery.T
        return np.mean(1 / (similarity >= np.diag(similarity)[:, None]).sum(1))

    best = max(penalties, key=score)
    return Ridge(best * unit).fit(x, y), best
