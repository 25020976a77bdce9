"""SAM's image encoder: the stock arithmetic, without its padding work and its huge score matrix."""

import torch
import torch.nn.functional as F
from segment_anything.modeling import ImageEncoderViT
from segment_anything.modeling.image_encoder import Attention, Block, get_rel_pos
from torch import Tensor, nn

from cube_ray.vision.fusion import fusible, fusing
from cube_ray.vision.kernels import linear

# A query's bias towards each row, and each column, of keys.
BY_ROW, BY_COLUMN = "whyxc,ykc->whyxk", "whyxc,xkc->whyxk"
FULL_GRID = 64  # smaller inputs are for trying things out, and not worth compiling for
CPU_QUERY_ROWS = 4  # rows of the grid whose position biases fit the cache together


def prepare_encoder(encoder: ImageEncoderViT, dtype: torch.dtype) -> None:
    """Lower the precision of the matrix products alone, and look up relative positions once."""
    for block in encoder.blocks:
        side = block.window_size or encoder.pos_embed.shape[1]
        attention = block.attn
        for name, table in (("rows", attention.rel_pos_h), ("columns", attention.rel_pos_w)):
            attention.register_buffer(name, get_rel_pos(side, side, table.data), persistent=False)
        attention.to(dtype)
        block.mlp.to(dtype)


def encode_image(encoder: ImageEncoderViT, pixels: Tensor) -> Tensor:
    """Normalised pixels [3, size, size] to the embedding [256, grid, grid]."""
    # cuDNN's default, TensorFloat-32, would make a GPU's masks differ from a CPU's.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        x = (encoder.patch_embed(pixels[None]) + encoder.pos_embed)[0].contiguous()
        with fusing(x.is_cuda and len(x) == FULL_GRID):  # a CPU's time is all in the products
            for block in encoder.blocks:
                x = apply_block(block, x)
        return encoder.neck(x.permute(2, 0, 1)[None])[0]


@fusible
def apply_block(block: Block, x: Tensor) -> Tensor:
    """One transformer block on x [grid, grid, width]."""
    attention, mlp = block.attn, block.mlp
    qkv = _apply(attention.qkv, block.norm1(x))
    if block.window_size:
        attended = _attend_in_windows(attention, qkv, block.window_size)
    else:
        attended = _attend(attention, qkv[None])[0]
    x = x + _apply(attention.proj, attended)
    return x + _apply(mlp.lin2, linear(block.norm2(x), mlp.lin1.weight, mlp.lin1.bias, "gelu"))


def _apply(layer: nn.Linear, x: Tensor) -> Tensor:
    return linear(x, layer.weight, layer.bias)


def _attend_in_windows(attention: Attention, qkv: Tensor, side: int) -> Tensor:
    grid = len(qkv)
    count = -(-grid // side)
    # Stock pads with zeros and then projects; the projection of zero is the bias.
    padded = attention.qkv.bias.repeat(count * side, count * side, 1)
    padded[:grid, :grid] = qkv
    windows = padded.view(count, side, count, side, -1).transpose(1, 2).flatten(0, 1)
    attended = _attend(attention, windows).unflatten(0, (count, count)).transpose(1, 2)
    return attended.reshape(count * side, count * side, -1)[:grid, :grid]


def _attend(attention: Attention, qkv: Tensor) -> Tensor:
    """Attention within each window of qkv [windows, side, side, 3 * width]."""
    windows, side = qkv.shape[:2]
    # Each [windows, heads, side * side, channels].
    q, k, v = qkv.reshape(windows, side * side, 3, attention.num_heads, -1).permute(2, 0, 3, 1, 4)
    row_bias, column_bias = (
        torch.einsum(product, q.unflatten(2, (side, side)), table).flatten(2, 3).contiguous()
        for product, table in ((BY_ROW, attention.rows), (BY_COLUMN, attention.columns))
    )
    step = CPU_QUERY_ROWS * side if q.is_cpu and windows == 1 else side * side
    parts = []
    for start in range(0, side * side, step):
        queries = slice(start, start + step)
        bias = row_bias[:, :, queries, :, None] + column_bias[:, :, queries, None, :]
        parts.append(F.scaled_dot_product_attention(q[:, :, queries], k, v, bias.flatten(3)))
    return torch.cat(parts, 2).transpose(1, 2).reshape(windows, side, side, -1)
