"""LoRA adapters, and PEFT's files for them."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from .errors import UsageError
from .network import Network
from .projections import Pairs

ALPHA = 32.0
CONFIG_FILE = "adapter_config.json"
WEIGHTS_FILE = "adapter_model.safetensors"
PREFIX = "base_model.model."
# PEFT's options that change the arithmetic.
UNSUPPORTED = ("use_dora", "rank_pattern", "alpha_pattern", "modules_to_save", "alora_invocation_tokens")


@dataclass
class Adapter:
    rank: int
    alpha: float
    # In fp32, under PEFT's names.
    tensors: dict[str, Tensor]

    def working_pairs(self, network: Network) -> Pairs:
        """A copy in the network's precision and layout, with the scale folded in. Later updates leave it as it is."""
        pairs = {}
        for site, projection in network.projections.items():
            if any(_names(path)[0] in self.tensors for path in site):
                rank, (outputs, inputs) = self.rank * len(site), projection.shape
                down = torch.zeros(rank, inputs, device=network.device, dtype=network.dtype)
                pairs[site] = (down, down.new_zeros(outputs, rank))
        for name, block, scale in self.blocks(pairs, network):
            block.copy_(self.tensors[name] * scale)
        return pairs

    def blocks(self, pairs: Pairs, network: Network) -> Iterator[tuple[str, Tensor, float]]:
        """Where each tensor lies in such pairs, and its scale there: A's are stacked, and B's run down a diagonal."""
        for site, (downs, ups) in pairs.items():
            rows = ups.split(network.projections[site].widths)
            for index, (down, up) in enumerate(map(_names, site)):
                if down in self.tensors:
                    ranks = slice(index * self.rank, (index + 1) * self.rank)
                    yield down, downs[ranks], 1.0
                    yield up, rows[index][:, ranks], self.alpha / self.rank


def new_adapter(shapes: dict[str, tuple[int, int]], rank: int, seed: int) -> Adapter:
    """Starts as PEFT's does: A is uniform, and B is zero, so the model is unchanged."""
    generator = torch.Generator().manual_seed(int(seed) % 2**63)
    tensors = {}
    for path, (outputs, inputs) in shapes.items():
        down, up = _names(path)
        tensors[down] = torch.empty(rank, inputs).uniform_(-(inputs**-0.5), inputs**-0.5, generator=generator)
        tensors[up] = torch.zeros(outputs, rank)
    return Adapter(rank, ALPHA, tensors)


def read_adapter(folder: Path, model: str, shapes: dict[str, tuple[int, int]]) -> Adapter:
    try:
        config = json.loads((folder / CONFIG_FILE).read_bytes())
        rank, alpha = int(config["r"]), float(config["lora_alpha"])
        tensors = load_file(folder / WEIGHTS_FILE)
    except (OSError, ValueError, KeyError, TypeError, OverflowError, RecursionError, SafetensorError) as error:
        raise UsageError(
            f"{folder} does not hold a readable LoRA adapter ({type(error).__name__}: {error})."
        ) from error
    if used := [option for option in UNSUPPORTED if config.get(option)]:
        raise UsageError(f"The adapter in {folder} uses {used[0]}, and only plain LoRA is supported.")
    expected: dict[str, tuple[int, int]] = {}
    for path, (outputs, inputs) in shapes.items():
        down, up = _names(path)
        if down in tensors or up in tensors:
            expected |= {down: (rank, inputs), up: (outputs, rank)}
    if not tensors or expected != {name: tuple(tensor.shape) for name, tensor in tensors.items()}:
        base = config.get("base_model_name_or_path")
        raise UsageError(f"The adapter in {folder} does not fit {model}. It was made for {base}.")
    if config.get("use_rslora"):
        alpha *= math.sqrt(rank)
    return Adapter(rank, alpha, {name: tensors[name].to(torch.float32, copy=True) for name in expected})


def write_adapter(adapter: Adapter, folder: Path, network: Network) -> None:
    paths = {path for path in network.shapes if _names(path)[0] in adapter.tensors}
    short = {path.rpartition(".")[2] for path in paths}
    matched = {path for path, _ in network.model.named_modules() if path.rpartition(".")[2] in short}
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": network.name,
        "r": adapter.rank,
        "lora_alpha": int(adapter.alpha) if adapter.alpha.is_integer() else adapter.alpha,
        "lora_dropout": 0.0,
        "bias": "none",
        "target_modules": sorted(short if matched == paths else paths),
        "inference_mode": True,
    }
    save_file({name: tensor.cpu() for name, tensor in adapter.tensors.items()}, folder / WEIGHTS_FILE, {"format": "pt"})
    (folder / CONFIG_FILE).write_text(json.dumps(config, indent=2) + "\n")


def _names(path: str) -> tuple[str, str]:
    return f"{PREFIX}{path}.lora_A.weight", f"{PREFIX}{path}.lora_B.weight"
