"""What the encoders made of the images, before a learned target is applied to it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

Shapes = tuple[tuple[int, ...], ...]  # of one image's row, in each table of a view


@dataclass(frozen=True)
class Features:
    """Tables [images, ...], which may be mapped from disk: only a batch is ever copied."""

    tables: Sequence[Sequence[Tensor]]  # for each view; three views use the blur prior
    device: torch.device

    def __len__(self) -> int:
        return len(self.tables)

    @property
    def shapes(self) -> Shapes:
        return tuple(tuple(table.shape[1:]) for table in self.tables[0])

    def take(self, images: Tensor, views: Tensor | None = None) -> list[Tensor]:
        """Each table's rows for `images`, on the device. By default, from the middle view."""
        if views is None:
            return [self._rows(table, images) for table in self.tables[len(self) // 2]]
        taken = self.take(images)
        for view in set(range(len(self))) - {len(self) // 2}:
            places = (views == view).nonzero()[:, 0]  # few: most samples stay in the middle
            for rows, table in zip(taken, self.tables[view], strict=True):
                rows[places] = self._rows(table, images[places])
        return taken

    def _rows(self, table: Tensor, images: Tensor) -> Tensor:
        return table.index_select(0, images.to(table.device)).to(self.device)
