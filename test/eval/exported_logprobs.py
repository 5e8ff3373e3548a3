"""Prints each token's log-probability under an exported adapter and a merged model, by transformers alone."""

import json
import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

adapter, merged, text = sys.argv[1:]
tokens = AutoTokenizer.from_pretrained(merged)(text)["input_ids"]


def logprobs(folder):
    with torch.no_grad():
        logits = AutoModelForCausalLM.from_pretrained(folder)(torch.tensor([tokens])).logits[0]
    return [0, *logits[:-1].log_softmax(-1)[range(len(tokens) - 1), tokens[1:]].tolist()]


print(json.dumps({"tokens": tokens, "adapter": logprobs(adapter), "merged": logprobs(merged)}))
