"""The processes that train one decoder. Each embeds its share of a batch, and all see the whole."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @classmethod
    def of_process_group(cls) -> "Team":
        return cls(dist.get_rank(), dist.get_world_size())

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, embed: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
        """`embed(rows)`, divided between the members, so that all have every negative."""
        if self.size == 1:
            return embed(rows)
        start, stop = (len(rows) * rank // self.size for rank in (self.rank, self.rank + 1))
        # A member with no row still needs gradients, of zero, to take part in the average.
        own = embed(rows[start : max(stop, start + 1)])[: stop - start]
        return _Gather.apply(own, start, len(rows), self.size)

    def average_gradients(self, parameters: Iterable[nn.Parameter]) -> None:
        if self.size > 1:
            gradients = [each.grad for each in parameters if each.grad is not None]
            flat = torch.cat([gradient.flatten() for gradient in gradients])
            dist.all_reduce(flat)
            means = flat.div_(self.size).split([each.numel() for each in gradients])
            for gradient, mean in zip(gradients, means, strict=True):
                gradient.copy_(mean.view(gradient.shape))

    def agree(self, find: Callable[[], T]) -> T:
        """What the leader finds. The store may change while each member looks for itself."""
        found: list[Any] = [find() if self.leads else None]
        if self.size > 1:
            dist.broadcast_object_list(found)
        return found[0]


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, own: Tensor, start: int, rows: int, members: int) -> Tensor:
        context.place, context.members = slice(start, start + len(own)), members
        whole = own.new_zeros(rows, own.shape[1], dtype=torch.float32)
        whole[context.place] = own
        dist.all_reduce(whole)  # a sum of zeros and one share: exact, and shares may be uneven
        return whole.to(own.dtype)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        # All members have the same loss, so the sum of their gradients needs no exchange.
        return gradients[0][context.place] * context.members, None, None, None


ALONE = Team()
