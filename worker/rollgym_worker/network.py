"""A frozen Hugging Face causal model, split into hidden states and logits, with any adapter switched in."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.pytorch_utils import Conv1D

from . import attention
from .attention import Branch, Plan
from .errors import UsageError
from .hardware import free_bytes
from .projections import Pair, Projection, adaptable_modules, can_prepack, head_logits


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
        prepack = spare_memory and can_prepack(self.device, self.dtype)
        head = model.get_output_embeddings()
        self._head = Projection(head, self.dtype, prepack=prepack)
        self.projections: dict[str, Projection] = {}
        for path, module in adaptable_modules(model).items():
            module.forward = self.projections[path] = Projection(module, self.dtype, prepack=prepack)
        self.shapes = {path: projection.shape for path, projection in self.projections.items()}
        for module in model.modules():
            if checkpointing and isinstance(module, GradientCheckpointingLayer):
                module.forward = partial(_checkpointed, module.forward)

        self._pairs: dict[str, Pair] = {}
        self._head_input = self._head_output = torch.empty(0)
        self._logits_of: Tensor | None = None
        head.forward = self._intercept_head
        with torch.no_grad():
            probe = self._finished_logits(torch.ones(1, self._head.shape[1], device=self.device))
            self._head_is_last = torch.equal(probe, self._head_output[0])
            self.packs_trees = self._try_tree_attention()

    def use(self, pairs: dict[str, Pair]) -> None:
        if pairs is not self._pairs:
            self._pairs = pairs
            for path, projection in self.projections.items():
                projection.pair = pairs.get(path)

    def check_tokens(self, tokens: list[int]) -> None:
        if not tokens:
            raise UsageError("A sequence has no tokens.")
        if min(tokens) < 0 or max(tokens) >= self.vocabulary:
            raise UsageError(f"A token id is outside the {self.vocabulary} of {self.name}. Is the tokenizer its own?")

    def tree_hidden(self, plan: Plan) -> Tensor:
        """The last hidden state of each of the plan's tokens."""
        self.model(input_ids=plan.tokens, position_ids=plan.positions, use_cache=False, plan=plan)
        return self._take_hidden()[0]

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

    def _try_tree_attention(self) -> bool:
        """Switches to it if the model's settings allow it and a small tree then gives what plain rows give."""
        if not _has_only_full_attention(self.config):
            return False
        layers: list[int] = []

        def measure(_: object, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
            layers.append(keys[0].nbytes + values[0].nbytes)
            return keys, values

        tree = [Branch([11, 12, 13, 14], np.arange(4)), Branch([15, 16], np.array([0, 1, 4, 5]))]
        expected = self.rows_hidden(torch.tensor([[11, 12, 15, 16]], device=self.device))[0][0, 2:].float()
        original = self.config._attn_implementation
        try:
            self.model.set_attn_implementation(attention.NAME)
            actual = self.tree_hidden(Plan(tree, self.device, measure))[4:].float()
            tolerance = 1e-3 if self.dtype == torch.float32 else 0.1
            works = len(layers) == self.config.num_hidden_layers
            works = works and bool((actual - expected).norm() <= tolerance * expected.norm())
        except (TypeError, ValueError, RuntimeError, KeyError):
            works = False
        if not works:
            self.model.set_attn_implementation(original)
            return False
        self.cache_bytes_per_token = sum(layers)
        _widen_residual(self.model)
        return True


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


def _checkpointed(forward: Any, *args: Any, **options: Any) -> Any:
    # transformers' own switch works only in training mode, which would also turn dropout on.
    if not torch.is_grad_enabled():
        return forward(*args, **options)
    return checkpoint(partial(forward, **options), *args, use_reentrant=False, preserve_rng_state=False)
