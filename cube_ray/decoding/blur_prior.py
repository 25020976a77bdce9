"""UBP's blur prior: a sample that matches its image unusually well is shown a sharper one next."""

from statistics import NormalDist

import torch
from torch import Tensor, nn

SHARPER, MIDDLE, BLURRIER = 0, 1, 2  # kernels 45, 51 and 57
BAND = NormalDist().inv_cdf(0.975)
NEW_SCORE_WEIGHT = 0.3


class BlurPrior(nn.Module):
    levels: Tensor
    scores: Tensor

    def __init__(self, samples: int) -> None:
        super().__init__()
        self.register_buffer("levels", torch.full((samples,), MIDDLE))
        self.register_buffer("scores", torch.ones(samples))

    def update(self, rows: Tensor, matches: Tensor) -> None:
        """`matches` holds the logit of each of the samples `rows` with its own image."""
        scores = torch.lerp(self.scores[rows], matches, NEW_SCORE_WEIGHT)
        self.scores[rows] = scores
        if len(rows) == 1:  # no spread to judge by
            self.levels.index_fill_(0, rows, MIDDLE)
            return
        deviation, mean = torch.std_mean(scores)
        above, below = matches > mean + BAND * deviation, matches < mean - BAND * deviation
        self.levels[rows] = torch.where(above, SHARPER, torch.where(below, BLURRIER, MIDDLE))
