"""Attention over a plan's tiles, also offered to any model through transformers' attention interface."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers import AttentionInterface

from .plan import Plan

NAME = "rollgym_tree"
# With more keys than this to a query, keeping the attention weights would double a pass's memory.
MOST_KEPT_WEIGHTS = 800


def attend(plan: Plan, layer: object, query: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
    """Takes [tokens, heads, size], with fewer heads of keys and values, and gives [tokens, heads * size]."""
    spare = len(query) - plan.length
    if spare:
        query, keys, values = query[:-spare], keys[:-spare], values[:-spare]
    length, heads, size = query.shape
    groups = keys.shape[1]
    # On a CPU, fp32 attention is as fast as bf16, whose scores are too coarse.
    dtype = torch.float32 if query.is_cpu else values.dtype
    # Heads that share their keys become more queries of one head, so that the keys are read once.
    repeats = heads // groups
    queries = query.reshape(length, groups, repeats, size).transpose(0, 1).to(dtype).reshape(groups, -1, size)
    counts, masks = [count * repeats for count in plan.queries], plan.masks(repeats, dtype)
    keys = keys.to(values.dtype)
    if plan.store:
        keys, values = plan.store(layer, keys, values)
    if query.requires_grad and query.is_cpu and plan.keys_a_query <= MOST_KEPT_WEIGHTS:
        joined = _KeptWeights.apply(queries * scale, keys, values, counts, plan.keys, masks)
    else:
        outputs = [
            functional.scaled_dot_product_attention(
                part, _gather(keys, rows, dtype)[None], _gather(values, rows, dtype)[None], mask, scale=scale
            )
            for part, rows, mask in zip(queries[None].split(counts, 2), plan.keys, masks, strict=True)
        ]
        joined = (outputs[0] if len(outputs) == 1 else torch.cat(outputs, 2)).to(values.dtype)
    attended = joined.reshape(groups, length, -1).transpose(0, 1).reshape(length, -1)
    return functional.pad(attended, (0, 0, 0, spare)) if spare else attended


def _gather(states: Tensor, rows: Tensor, dtype: torch.dtype) -> Tensor:
    """One tile's keys or values at a time, which stay in the processor's cache until they are used."""
    return states.index_select(0, rows).to(dtype).transpose(0, 1)


class _KeptWeights(torch.autograd.Function):
    """Keeps the attention weights, so the backward pass is four products in the model's precision and no more."""

    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, values: Tensor, counts: list[int], tiles: list[Tensor], masks: Any
    ) -> Tensor:
        outputs, kept = [], []
        for part, rows, mask in zip(queries.split(counts, 1), tiles, masks, strict=True):
            weights = torch.baddbmm(mask, part, _gather(keys, rows, part.dtype).mT).softmax(-1)
            outputs.append((weights @ _gather(values, rows, part.dtype)).to(values.dtype))
            kept.append(weights.to(values.dtype))
        ctx.save_for_backward(queries.to(values.dtype), keys, values, *kept)
        ctx.counts, ctx.tiles = counts, tiles
        return torch.cat(outputs, 1)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        queries, keys, values, *kept = ctx.saved_tensors
        grad_queries = []
        grad_keys, grad_values = (torch.zeros(states.shape, dtype=torch.float32) for states in (keys, values))
        parts = zip(queries.split(ctx.counts, 1), grads[0].split(ctx.counts, 1), ctx.tiles, kept, strict=True)
        for part, grad, rows, weights in parts:
            grad_weights = grad @ _gather(values, rows, grad.dtype).mT
            grad_scores = torch._softmax_backward_data(grad_weights, weights, -1, weights.dtype)
            grad_queries.append(grad_scores @ _gather(keys, rows, grad.dtype))
            for total, product in ((grad_keys, grad_scores.mT @ part), (grad_values, weights.mT @ grad)):
                addend = product.transpose(0, 1).to(torch.float32, memory_format=torch.contiguous_format)
                total.view(len(total), -1).index_add_(0, rows, addend.flatten(1))
        return torch.cat(grad_queries, 1), grad_keys, grad_values, None, None, None


def _for_transformers(
    module: object, query: Tensor, key: Tensor, value: Tensor, attention_mask: None, *, plan: Plan, **options: Any
) -> tuple[Tensor, None]:
    if any(options.get(name) is not None for name in ("sliding_window", "softcap", "s_aux", "position_bias")):
        raise NotImplementedError("Tree attention is plain causal attention.")
    _, heads, length, size = query.shape
    query, key, value = (states[0].transpose(0, 1) for states in (query, key, value))
    return attend(plan, module, query, key, value, options.get("scaling") or size**-0.5).view(
        1, length, heads, -1
    ), None


AttentionInterface.register(NAME, _for_transformers)
