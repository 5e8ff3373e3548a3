"""Folds an adapter into its base model's weights."""

from pathlib import Path

import torch
from safetensors import SafetensorError

from .adapter import read_adapter
from .errors import FatalError
from .loading import load_causal_model, load_tokenizer
from .projections import adaptable_modules, shape_of


def merge_adapter(name: str, adapter: str, folder: str) -> None:
    """The result is fp32: rounding to bf16 would drop most of what a lightly trained adapter adds."""
    # Importing PEFT takes seconds that no other request should pay.
    from peft import PeftModel

    model = load_causal_model(name, torch.device("cpu"), torch.float32)
    # PEFT only warns about an adapter that does not fit.
    read_adapter(Path(adapter), name, {path: shape_of(module) for path, module in adaptable_modules(model).items()})
    tokenizer = load_tokenizer(name)
    merged = PeftModel.from_pretrained(model, adapter, torch_device="cpu").merge_and_unload(safe_merge=True)
    try:
        merged.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    except (OSError, SafetensorError) as error:
        raise FatalError(f"The merged model could not be written to {folder}: {error}") from error
