"""A frozen Hugging Face causal model, split into hidden states and logits, with any adapter switched in."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.pytorch_utils import Conv1D

from . import attention
from .errors import UsageError
from .fused import FusedDecoder, can_fuse, checkpointed
from .hardware import free_bytes
from .plan import Branch, Indices, Plan
from .projections import Pairs, Projection, Site, adaptable_modules, can_prepack, head_logits, shape_of


class Network:
    def __init__(self, name: str, model: Any, *, checkpointing: bool = False) -> None:
        self.name = name
        self.model = model
        self.device: torch.device = model.device
        self.dtype: torch.dtype = model.dtype
        self.config = model.config.get_text_config()
        self.parameters: int = model.num_parameters()
        self.vocabulary: int = model.get_input_embeddings().num_embeddings
        self.checkpointing = checkpointing
        self.cache_bytes_per_token = 0

        # Packed weights are a second copy, since the backward pass reads the plain ones.
        spare_memory = self.parameters * self.dtype.itemsize < free_bytes(self.device) / 4
        project = partial(Projection, dtype=self.dtype, prepack=spare_memory and can_prepack(self.device, self.dtype))
        modules = adaptable_modules(model)
        self.shapes = {path: shape_of(module) for path, module in modules.items()}
        self.projections: dict[Site, Projection] = {}
        self.fused: FusedDecoder | None = None
        self._pairs: Pairs = {}
        self._head = project([model.get_output_embeddings()])
        self._head_input = self._head_output = torch.empty(0)
        self._logits_of: Tensor | None = None
        model.get_output_embeddings().forward = self._intercept_head

        with torch.no_grad():
            probe = self._finished_logits(torch.ones(1, self._head.shape[1], device=self.device))
            self._head_is_last = torch.equal(probe, self._head_output[0])
            self.packs_trees = _has_only_full_attention(self.config) and (
                self._try_fusing(project) or self._try_tree_attention()
            )
        if self.fused:
            self.projections = self.fused.projections
            return
        self.projections = {(path,): project([module]) for path, module in modules.items()}
        for path, module in modules.items():
            module.forward = self.projections[path,]
        for module in model.modules():
            if checkpointing and isinstance(module, GradientCheckpointingLayer):
                module.forward = partial(checkpointed, module.forward)

    def use(self, pairs: Pairs) -> None:
        if pairs is not self._pairs:
            self._pairs = pairs
            for site, projection in self.projections.items():
                projection.pair = pairs.get(site)

    def check_tokens(self, tokens: list[int]) -> None:
        if not tokens:
            raise UsageError("A sequence has no tokens.")
        if min(tokens) < 0 or max(tokens) >= self.vocabulary:
            raise UsageError(f"A token id is outside the {self.vocabulary} of {self.name}. Is the tokenizer its own?")

    def tree_hidden(self, plan: Plan, rows: Indices) -> Tensor:
        """The last hidden states of the plan's tokens at these rows."""
        wanted = torch.from_numpy(rows).to(self.device)
        if self.fused:
            return self.fused.hidden(plan, wanted)
        self.model(input_ids=plan.tokens, position_ids=plan.positions, use_cache=False, plan=plan)
        return self._take_hidden()[0, wanted]

    def rows_hidden(self, tokens: Tensor, cache: Any = None, *, use_cache: bool = False) -> tuple[Tensor, Any]:
        """The same for rows of tokens, by the model's own attention and cache, which are right for any model."""
        output = self.model(input_ids=tokens, use_cache=use_cache, **({} if cache is None else {"cache": cache}))
        return self._take_hidden(), output.cache if use_cache else None

    def logits(self, hidden: Tensor) -> Tensor:
        return head_logits(self._head, hidden) if self._head_is_last else self._finished_logits(hidden)

    def _finished_logits(self, hidden: Tensor) -> Tensor:
        """Some models scale or cap their logits. A pass over one token reaches that code, whatever it is."""
        self._logits_of = hidden
        token = torch.zeros(1, 1, dtype=torch.long, device=self.device)
        extra = {}
        if self.config._attn_implementation == attention.NAME:
            extra["plan"] = Plan([Branch([0], np.arange(1))], self.device)
        try:
            return self.model(input_ids=token, use_cache=False, **extra).logits[0]
        finally:
            self._logits_of = None

    def _intercept_head(self, hidden: Tensor) -> Tensor:
        if self._logits_of is None:
            self._head_input = hidden
            return hidden.new_zeros(hidden.shape[0], 0, self._head.shape[0])
        logits = head_logits(self._head, self._logits_of)[None]
        self._head_output = logits.detach().clone()
        return logits

    def _take_hidden(self) -> Tensor:
        hidden, self._head_input = self._head_input, torch.empty(0)
        return hidden

    def _try_fusing(self, project: Callable[[list[Any]], Projection]) -> bool:
        if can_fuse(self.model):
            expected = self._probe_as_row()
            self.fused = FusedDecoder(self.model, project, checkpointing=self.checkpointing)
            if not self._probe_as_tree(expected):
                self.fused = None
        return self.fused is not None

    def _try_tree_attention(self) -> bool:
        expected, original = self._probe_as_row(), self.config._attn_implementation
        with suppress(TypeError, ValueError, RuntimeError, KeyError):
            self.model.set_attn_implementation(attention.NAME)
            if self._probe_as_tree(expected):
                _widen_residual(self.model)
                return True
        self.model.set_attn_implementation(original)
        return False

    def _probe_as_row(self) -> Tensor:
        return self.rows_hidden(torch.tensor([[11, 12, 15, 16]], device=self.device))[0][0, 2:].float()

    def _probe_as_tree(self, expected: Tensor) -> bool:
        """A fast path is taken only if a branch of a small tree gives what the model's own code gives for it."""
        layers: list[int] = []

        def measure(_: object, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
            layers.append(keys[0].nbytes + values[0].nbytes)
            return keys, values

        tree = [Branch([11, 12, 13, 14], np.arange(4)), Branch([15, 16], np.array([0, 1, 4, 5]))]
        error = self.tree_hidden(Plan(tree, self.device, measure), np.array([4, 5])).float() - expected
        self.cache_bytes_per_token = sum(layers)
        tolerance = 1e-3 if self.dtype == torch.float32 else 0.1
        return len(layers) == self.config.num_hidden_layers and bool(error.norm() <= tolerance * expected.norm())


def _has_only_full_attention(config: Any) -> bool:
    # These position encodings change with the longest sequence in the batch.
    if (getattr(config, "rope_parameters", None) or {}).get("rope_type") in ("dynamic", "longrope"):
        return False
    if kinds := getattr(config, "layer_types", None):
        return set(kinds) == {"full_attention"}
    return not getattr(config, "sliding_window", None) and not getattr(config, "attention_chunk_size", None)


def _widen_residual(model: Any) -> None:
    """Keeps the sum that runs through the layers in fp32, where most of bf16's error would otherwise build up."""
    others = [module for module in model.modules() if not isinstance(module, nn.Linear | nn.Embedding | Conv1D)]
    parameters = [parameter for module in others for parameter in module.parameters(recurse=False)]
    # Matrices outside projections, such as fused experts, would not take fp32 inputs.
    if all(parameter.dim() <= 1 for parameter in parameters):
        for parameter in parameters:
            parameter.data = parameter.data.float()
        model.get_input_embeddings().register_forward_hook(lambda _module, _inputs, output: output.float())
