"""Dropout. On a CPU, drawing torch's own mask takes as long as a layer's product in bfloat16."""

import torch
from torch import Tensor, nn

LEVELS = 1 << 16


class Dropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and x.is_cpu and self.p):
            return super().forward(x)
        # Each draw of 64 bits decides four values.
        bits = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(1 << 63), None)
        levels = bits.view(torch.int16)[: x.numel()].view(x.shape)
        dropped = int(self.p * LEVELS)
        kept = torch.ge(levels, dropped - LEVELS // 2, out=x.new_empty(x.shape))
        return (x * kept).mul_(LEVELS / (LEVELS - dropped))
