"""SAM's two-way transformer on the low-rank stream. Shapes are named in stream.py."""

from typing import NamedTuple

import torch
from segment_anything.modeling import MaskDecoder, Sam
from segment_anything.modeling.transformer import Attention, TwoWayAttentionBlock
from torch import Tensor, nn

from cube_ray.vision.sam.stream import (
    HEADS,
    SPARE_CELLS,
    Normaliser,
    Projection,
    Stream,
    against_table,
    append,
    by_head,
    centre,
    less_last,
    normalise,
    over_cells,
    plan_normaliser,
    pool,
    pool_table,
    project,
    project_keys,
    scores,
    untouched,
)

# A prompt's tokens: IoU, the single mask (which the generator never uses), three masks, the point
# and its padding.
IOU_TOKEN, MASK_TOKENS = slice(0, 1), slice(2, 5)


class ImageTables(NamedTuple):
    """All that the prompts of one image share."""

    # In the first layer no prompt has changed the image yet: plain projections [H, D, N].
    first_keys: Tensor
    first_values: Tensor
    first_queries: Tensor
    first_norm: Normaliser
    second_keys: Projection
    second_values: Projection
    second_queries: Projection
    second_norm: Normaliser
    final_keys: Projection
    final_values: Projection
    base: Tensor  # [C, N], of the final stream
    bias: Tensor  # [C, 1]


class Decoded(NamedTuple):
    iou: Tensor  # [P, 3], as predicted
    readouts: Tensor  # [P, 3, 32]: each mask's weights on the upscaled embedding
    stream: Stream


def point_tokens(sam: Sam, points: Tensor) -> Tensor:
    """The tokens [P, T, C] of points [P, 2] in the pixels of SAM's input."""
    labels = torch.ones(len(points), 1, dtype=torch.int, device=points.device)
    prompts, _ = sam.prompt_encoder((points[:, None], labels), None, None)
    outputs = torch.cat([sam.mask_decoder.iou_token.weight, sam.mask_decoder.mask_tokens.weight])
    return torch.cat([outputs.expand(len(points), -1, -1), prompts], 1)


def tabulate(sam: Sam, embedding: Tensor, dtype: torch.dtype) -> ImageTables:
    """Do once, for the embedding [C, grid, grid], all that does not depend on the prompt."""
    transformer = sam.mask_decoder.transformer
    first, second = transformer.layers
    read1, write1 = first.cross_attn_token_to_image, first.cross_attn_image_to_token
    read2, write2 = second.cross_attn_token_to_image, second.cross_attn_image_to_token
    read3 = transformer.final_attn_token_to_image
    positions = _as_cells(sam.prompt_encoder.get_dense_pe()[0])

    image = _as_cells(embedding) + sam.prompt_encoder.no_mask_embed.weight.T
    base0, nothing = image + write1.out_proj.bias[:, None], torch.zeros_like(write1.out_proj.bias)
    base1, bias1 = first.norm4.weight[:, None] * centre(base0, 0), first.norm4.bias[:, None]
    base2, bias2 = second.norm4.weight[:, None] * centre(base1, 0), second.norm4.bias[:, None]
    output1, output2 = write1.out_proj.weight.T, write2.out_proj.weight.T

    def plain(layer: nn.Linear, x: Tensor) -> Tensor:
        return by_head(layer.weight @ x + layer.bias[:, None]).to(dtype)

    return ImageTables(
        first_keys=by_head(read1.k_proj.weight @ centre(image + positions, 1)).to(dtype),
        first_values=plain(read1.v_proj, image),
        first_queries=plain(write1.q_proj, image + positions),
        first_norm=plan_normaliser(first.norm4, base0, nothing, [output1], dtype),
        second_keys=project_keys(read2.k_proj, base1, bias1 + positions, dtype),
        second_values=project(read2.v_proj, base1, bias1, dtype),
        second_queries=project(write2.q_proj, base1, bias1 + positions, dtype),
        second_norm=plan_normaliser(
            second.norm4,
            base1,
            first.norm4.bias + write2.out_proj.bias,
            [centre(output1, 1) * first.norm4.weight, output2],
            dtype,
        ),
        final_keys=project_keys(read3.k_proj, base2, bias2 + positions, dtype),
        final_values=project(read3.v_proj, base2, bias2, dtype),
        base=base2,
        bias=bias2,
    )


def decode(decoder: MaskDecoder, tables: ImageTables, prompts: Tensor) -> Decoded:
    """Run the transformer and its heads on the tokens [P, T, C] of a batch of prompts."""
    first, second = decoder.transformer.layers
    tokens, stream, values = first_layer(first, tables, prompts)
    tokens, stream = second_layer(second, tables, prompts, tokens, stream, values)
    tokens = final_attention(decoder, tables, prompts, tokens, stream)
    heads = decoder.output_hypernetworks_mlps
    readouts = [heads[mask](tokens[:, mask]) for mask in (1, 2, 3)]
    iou = decoder.iou_prediction_head(tokens[:, 0])[:, 1:]
    return Decoded(iou, torch.stack(readouts, 1), stream)


def first_layer(
    layer: TwoWayAttentionBlock, tables: ImageTables, prompts: Tensor
) -> tuple[Tensor, Stream, Tensor]:
    read, write = layer.cross_attn_token_to_image, layer.cross_attn_image_to_token
    tokens = layer.norm1(layer.self_attn(prompts, prompts, prompts))
    logits = against_table(_probes(read.q_proj, tokens + prompts), tables.first_keys)
    tokens = _absorb(layer, tokens, pool_table(over_cells(logits), tables.first_values))

    logits = against_table(_keys(write, tokens + prompts), tables.first_queries)
    values = _split_heads(write.v_proj(tokens))
    stream = untouched(len(prompts), tables.base, logits.dtype)
    stream = append(stream, logits, _vectors(write, values), tables.first_norm.constant)
    return tokens, normalise(stream, tables.first_norm, [values]), values


def second_layer(
    layer: TwoWayAttentionBlock,
    tables: ImageTables,
    prompts: Tensor,
    tokens: Tensor,
    stream: Stream,
    first_values: Tensor,
) -> tuple[Tensor, Stream]:
    read, write = layer.cross_attn_token_to_image, layer.cross_attn_image_to_token
    tokens = layer.norm1(tokens + layer.self_attn(tokens + prompts, tokens + prompts, tokens))
    logits = scores(stream, tables.second_keys, _probes(read.q_proj, tokens + prompts))
    tokens = _absorb(layer, tokens, pool(stream, tables.second_values, over_cells(logits)))

    logits = scores(stream, tables.second_queries, _keys(write, tokens + prompts))
    values = _split_heads(write.v_proj(tokens))
    stream = append(stream, logits, _vectors(write, values), tables.second_norm.constant)
    return tokens, normalise(stream, tables.second_norm, [first_values, values])


def final_attention(
    decoder: MaskDecoder, tables: ImageTables, prompts: Tensor, tokens: Tensor, stream: Stream
) -> Tensor:
    """The last look at the image, for the IoU token and the three mask tokens alone."""
    read = decoder.transformer.final_attn_token_to_image
    tokens, prompts = (
        torch.cat([t[:, IOU_TOKEN], t[:, MASK_TOKENS]], 1) for t in (tokens, prompts)
    )
    logits = scores(stream, tables.final_keys, _probes(read.q_proj, tokens + prompts))
    pooled = pool(stream, tables.final_values, over_cells(logits))
    return decoder.transformer.norm_final_attn(tokens + read.out_proj(_join_heads(pooled)))


def _as_cells(grid: Tensor) -> Tensor:
    cells = grid.flatten(1)
    return torch.cat([cells, cells[:, :SPARE_CELLS]], 1)


def _absorb(layer: TwoWayAttentionBlock, tokens: Tensor, pooled: Tensor) -> Tensor:
    """Add what the tokens read from the image to them, and apply the layer's MLP."""
    tokens = layer.norm2(tokens + layer.cross_attn_token_to_image.out_proj(_join_heads(pooled)))
    return layer.norm3(tokens + layer.mlp(tokens))


def _probes(layer: nn.Linear, tokens: Tensor) -> Tensor:
    """The tokens' side of an attention score, with the 1 / sqrt(D) already in it."""
    probes = _split_heads(layer(tokens))
    return probes / probes.shape[-1] ** 0.5


def _keys(attention: Attention, tokens: Tensor) -> Tensor:
    return less_last(_probes(attention.k_proj, tokens))


def _vectors(attention: Attention, values: Tensor) -> Tensor:
    """What each head of each token would add to a cell that attended to it alone: [P, H, T, C]."""
    rows = values.transpose(0, 1).flatten(1, 2) @ by_head(attention.out_proj.weight.T)
    return rows.unflatten(1, (len(values), -1)).transpose(0, 1)


def _split_heads(x: Tensor) -> Tensor:
    return x.unflatten(2, (HEADS, -1)).transpose(1, 2)


def _join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2).float()
