"""The method as a plain float32 loop over a per-sample DataLoader: the benchmark's baseline."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Samples(Dataset):
    def __init__(self, signals, targets, colours):
        self.signals, self.targets, self.colours = signals, targets, colours
        self.levels = torch.full((len(signals),), len(targets) // 2).share_memory_()

    def __len__(self):
        return len(self.signals)

    def __getitem__(self, row):
        return row, self.signals[row], self.targets[int(self.levels[row]), row], self.colours[row]


class PlainDecoder(nn.Module):
    def __init__(self, inputs, width):
        super().__init__()
        self.first = nn.Linear(inputs, width)
        self.branch = nn.Sequential(nn.GELU(), nn.Linear(width, width), nn.Dropout(0.3))
        self.norm = nn.LayerNorm(width)
        self.scale = nn.Parameter(torch.tensor(np.log(1 / 0.07), dtype=torch.float32))
        self.projector = nn.Sequential(nn.Linear(width, 512), nn.ReLU(), nn.Linear(512, 13))

    def forward(self, signals):
        u = self.first(signals.flatten(1))
        return self.norm(u + self.branch(u))


def train_plainly(signals, targets, colours, *, epochs, seed, device, loaders=0):
    """Three sets of `targets` make an image decoder; one makes a colour decoder."""
    torch.manual_seed(seed)
    samples = Samples(signals, targets, colours)
    ahead = {"num_workers": loaders, "persistent_workers": True, "multiprocessing_context": "fork"}
    ahead = ahead | {"pin_memory": True} if loaders else {}
    loader = DataLoader(samples, batch_size=1024, shuffle=True, **ahead)
    model = PlainDecoder(signals[0].numel(), targets.shape[-1]).to(device)
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-4, weight_decay=1e-4)
    running = np.ones(len(signals))
    for _ in range(epochs):
        for rows, *batch in loader:
            x, target, shares = (part.to(device, non_blocking=True) for part in batch)
            z = model(x)
            logits = F.softplus(model.scale) * z @ target.T
            truth = torch.arange(len(z), device=device)
            loss = (F.cross_entropy(logits, truth) + F.cross_entropy(logits.T, truth)) / 2
            if len(targets) == 3:
                match = logits.diagonal().detach().cpu().numpy()
                score = running[rows] = 0.3 * match + 0.7 * running[rows]
                band = 1.96 * score.std(ddof=1)
                levels = 1 - (match > score.mean() + band) + (match < score.mean() - band)
                samples.levels[rows] = torch.from_numpy(levels)
            else:
                loss = loss + F.binary_cross_entropy_with_logits(model.projector(z), shares)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    return model.eval()


@torch.inference_mode()
def plain_similarity(model, signals, gallery):
    return (F.normalize(model(signals.to(model.scale.device))).cpu() @ gallery.T).numpy()
