"""Reads chat cases as JSON from stdin, and writes the ids that transformers gives for each."""

import json
import sys

from transformers import AutoTokenizer

results = {}
for name, job in json.load(sys.stdin.buffer).items():
    tokenizer = AutoTokenizer.from_pretrained(job["folder"])
    results[name] = [
        tokenizer.apply_chat_template(**case, date_string="26 Jul 2024", tokenize=True, return_dict=False)
        for case in job["cases"]
    ]
json.dump(results, sys.stdout)
