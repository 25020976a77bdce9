"""The two terms of the training loss."""

import torch.nn.functional as F
from torch import Tensor


def contrastive_loss(logits: Tensor) -> Tensor:
    """The mean of the row and column cross-entropies, where the diagonal holds the true pairs."""
    return -(logits.log_softmax(1).diagonal() + logits.T.log_softmax(1).diagonal()).mean() / 2


def colour_loss(logits: Tensor, shares: Tensor) -> Tensor:
    """Binary cross-entropy against raters' shares, over the rows that have them (are not NaN)."""
    labelled = ~shares[:, 0].isnan()
    by_row = F.binary_cross_entropy_with_logits(logits, shares.nan_to_num(), reduction="none")
    return (by_row.mean(1) * labelled).sum() / labelled.sum().clamp(min=1)
