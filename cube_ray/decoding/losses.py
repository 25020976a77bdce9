"""The two terms of the training loss."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def contrastive_loss(logits: Tensor) -> Tensor:
    """The mean of the row and column cross-entropies, where the diagonal holds the true pairs."""
    return _Contrastive.apply(logits)


class _Contrastive(torch.autograd.Function):
    """The gradient is written out, since autograd takes twice as many passes over the logits."""

    @staticmethod
    def forward(context: Any, logits: Tensor) -> Tensor:
        rows = logits.log_softmax(1)
        # A GPU is slow at a softmax down columns, and a CPU at transposing.
        columns = logits.T.log_softmax(1).T if logits.is_cuda else logits.log_softmax(0)
        context.save_for_backward(rows, columns)
        return (rows.diagonal() + columns.diagonal()).mean() / -2

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        rows, columns = context.saved_tensors
        excess = rows.exp().add_(columns.exp())
        excess.diagonal().sub_(2)
        return excess.mul_(gradients[0] / (2 * len(rows)))


def colour_loss(logits: Tensor, shares: Tensor) -> Tensor:
    """Binary cross-entropy against raters' shares, over the rows that have them (are not NaN)."""
    labelled = ~shares[:, 0].isnan()
    by_row = F.binary_cross_entropy_with_logits(logits, shares.nan_to_num(), reduction="none")
    return (by_row.mean(1) * labelled).sum() / labelled.sum().clamp(min=1)
