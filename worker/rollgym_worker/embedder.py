"""Sentence embeddings from a Hugging Face encoder, pooled as its sentence-transformers files say."""

import json
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers.utils import cached_file

from .errors import UsageError
from .hardware import choose_device
from .loading import explained, load_tokenizer, pretrained

BATCH_TOKENS = 4096
POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}


class Embedder:
    def __init__(self, name: str, device: str | None) -> None:
        with explained(name):
            model = pretrained(transformers.AutoModel, name, dtype=torch.float32)
            self._model = model.to(choose_device(device)).eval()
            self._tokenizer = load_tokenizer(name)
            self._modes = _pooling_modes(name)
            settings = _settings(name, "sentence_bert_config.json") or {}
        self._tokenizer.padding_side = "right"
        if self._tokenizer.pad_token is None:
            self._tokenizer.pad_token = self._tokenizer.eos_token
        positions = getattr(model.config, "max_position_embeddings", 512)
        self._longest = settings.get("max_seq_length") or min(self._tokenizer.model_max_length, positions)

    @torch.inference_mode()
    def embed(self, texts: list[str]) -> list[list[float]]:
        # Half a surrogate pair, as cutting a JavaScript string can leave, is refused by the tokenizer.
        texts = [text.encode("utf-8", "replace").decode() for text in texts]
        encoded = self._tokenizer(texts, truncation=True, max_length=self._longest)["input_ids"]
        encoded = [ids or [self._tokenizer.pad_token_id] for ids in encoded]
        order = sorted(range(len(texts)), key=lambda index: -len(encoded[index]))
        vectors: dict[int, list[float]] = {}
        while order:
            size = max(1, BATCH_TOKENS // len(encoded[order[0]]))
            batch, order = order[:size], order[size:]
            inputs = self._tokenizer.pad({"input_ids": [encoded[index] for index in batch]}, return_tensors="pt")
            inputs = inputs.to(self._model.device)
            hidden = self._model(**inputs).last_hidden_state
            pooled = torch.cat([_pool(mode, hidden, inputs["attention_mask"][..., None]) for mode in self._modes], -1)
            vectors |= zip(batch, torch.nn.functional.normalize(pooled).tolist(), strict=True)
        return [vectors[index] for index in range(len(texts))]


def _settings(name: str, file: str) -> Any:
    path = cached_file(
        name, file, _raise_exceptions_for_missing_entries=False, _raise_exceptions_for_connection_errors=False
    )
    return json.loads(Path(path).read_bytes()) if path else None


def _pooling_modes(name: str) -> list[str]:
    modes: list[str] = []
    for stage in _settings(name, "modules.json") or []:
        kind = stage["type"].rpartition(".")[2]
        if kind == "Pooling":
            config = _settings(name, f"{stage['path']}/config.json") or {}
            named = config.get("pooling_mode") or [mode for flag, mode in POOLING_FLAGS.items() if config.get(flag)]
            modes = [named] if isinstance(named, str) else named
        elif kind not in ("Transformer", "Normalize"):
            raise UsageError(f"{name} has a {kind} stage, which is not supported. Serve it over an embeddings API.")
    return modes or ["mean"]


def _pool(mode: str, hidden: Tensor, mask: Tensor) -> Tensor:
    match mode:
        case "cls":
            return hidden[:, 0]
        case "lasttoken":
            return hidden[torch.arange(len(hidden)), mask.sum((1, 2)) - 1]
        case "max":
            return hidden.masked_fill(mask == 0, -torch.inf).amax(1)
        case "mean" | "weightedmean":
            weights = mask if mode == "mean" else mask * mask.cumsum(1)
            return (hidden * weights).sum(1) / weights.sum(1)
        case "mean_sqrt_len_tokens":
            return (hidden * mask).sum(1) / mask.sum(1).sqrt()
        case _:
            raise UsageError(f'The pooling mode "{mode}" is not supported.')
