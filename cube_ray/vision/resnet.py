"""CLIP's ResNet for inference: the stock function in fewer passes over memory."""

from typing import Any

import torch
from open_clip.modified_resnet import AttentionPool2d, Bottleneck, ModifiedResNet
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from cube_ray.vision.kernels import convolve_and_rectify


class FoldedResNet(nn.Module):
    """Batch norms are folded into the convolutions, and ReLUs run inside them."""

    def __init__(self, stock: ModifiedResNet) -> None:
        super().__init__()
        self.stem, self.pool, self.attention = _folded(stock), stock.avgpool, stock.attnpool
        stages = (stock.layer1, stock.layer2, stock.layer3, stock.layer4)
        self.stages = nn.Sequential(*(nn.Sequential(*map(FoldedBlock, stage)) for stage in stages))

    def forward(self, x: Tensor) -> Tensor:
        return attend_from_mean(self.attention, self.stages(self._enter(x)))

    def stage_outputs(self, x: Tensor, count: int) -> list[Tensor]:
        """Of the first `count` stages. The later ones are not run."""
        outputs = [self._enter(x)]
        for stage in self.stages[:count]:
            outputs.append(stage(outputs[-1]))
        return outputs[1:]

    def _enter(self, x: Tensor) -> Tensor:
        for convolution in self.stem:
            x = convolve_and_rectify(x, convolution)
        return self.pool(x)


class FoldedBlock(nn.Module):
    def __init__(self, stock: Bottleneck) -> None:
        super().__init__()
        self.convolutions, self.pool = _folded(stock), stock.avgpool
        self.shortcut = fuse_conv_bn_eval(*stock.downsample[1:]) if stock.downsample else None

    def forward(self, x: Tensor) -> Tensor:
        narrow, spread, widen = self.convolutions
        y = self.pool(convolve_and_rectify(convolve_and_rectify(x, narrow), spread))
        return convolve_and_rectify(y, widen, self.shortcut(self.pool(x)) if self.shortcut else x)


def attend_from_mean(pool: AttentionPool2d, features: Tensor) -> Tensor:
    """Stock attends from all 50 tokens and keeps the first. With one query, keys and values
    need no projecting: their matrices move to the query's side."""
    tokens = features.flatten(2).mT
    tokens = torch.cat([tokens.mean(1, keepdim=True), tokens], 1) + pool.positional_embedding
    heads = (pool.num_heads, -1)
    query = pool.q_proj(tokens[:, 0]).unflatten(1, heads)
    probes = torch.einsum("bhd,hdc->bhc", query, pool.k_proj.weight.unflatten(0, heads))
    # The keys' bias adds the same to every score, which softmax ignores.
    attention = (probes.float() @ tokens.float().mT / query.shape[-1] ** 0.5).softmax(-1)
    pooled = attention.to(tokens.dtype) @ tokens
    values = torch.einsum("bhc,hdc->bhd", pooled, pool.v_proj.weight.unflatten(0, heads))
    return pool.c_proj(values.flatten(1) + pool.v_proj.bias)


def _folded(stock: ModifiedResNet | Bottleneck) -> Any:
    pairs = ((stock.conv1, stock.bn1), (stock.conv2, stock.bn2), (stock.conv3, stock.bn3))
    return nn.ModuleList(fuse_conv_bn_eval(*pair) for pair in pairs)
