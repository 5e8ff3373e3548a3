"""TRL's side of a GRPO step, on the workload that `bench/workload.ts` describes."""

import json
import sys
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

from datasets import Dataset
from peft import LoraConfig
from trl import GRPOConfig, GRPOTrainer

WORKLOAD = json.loads(Path("workload.json").read_text())
starts: list[float] = []
sampled: list[int] = []


def roll_out(prompts: list[str], trainer: Any) -> dict[str, Any]:
    """As TRL's own loop over tool calls does: one batch for each turn, of the episodes that are still going."""
    episodes = WORKLOAD["steps"][len(starts)]
    starts.append(time.perf_counter())
    tokens: list[list[int]] = [[] for _ in episodes]
    masks: list[list[int]] = [[] for _ in episodes]
    for number in range(max(len(episode["turns"]) for episode in episodes)):
        turns = {row: each["turns"][number] for row, each in enumerate(episodes) if number < len(each["turns"])}
        longest = max(len(turn["reply"]) for turn in turns.values())
        trainer.generation_config.min_new_tokens = trainer.generation_config.max_new_tokens = longest
        histories = [tokens[row] + turn["context"] for row, turn in turns.items()]
        replies = trainer._generate_single_turn(histories, None, {}, 1)[0]
        for (row, turn), drawn in zip(turns.items(), replies, strict=True):
            reply = turn["reply"] if WORKLOAD["replay"] else drawn
            tokens[row] += turn["context"] + reply
            masks[row] += [0] * len(turn["context"]) + [1] * len(reply)
    sampled.append(sum(map(sum, masks)))
    cuts = [len(episode["turns"][0]["context"]) for episode in episodes]
    return {
        "prompt_ids": [row[:cut] for row, cut in zip(tokens, cuts, strict=True)],
        "completion_ids": [row[cut:] for row, cut in zip(tokens, cuts, strict=True)],
        "env_mask": [row[cut:] for row, cut in zip(masks, cuts, strict=True)],
        "logprobs": None,
        "given": [episode["reward"] for episode in episodes],
    }


def reward(given: list[float], **_: Any) -> list[float]:
    return given


def main(micro_batch: int) -> None:
    steps, episodes = len(WORKLOAD["steps"]), len(WORKLOAD["steps"][0])
    bf16 = WORKLOAD["precision"] == "bf16"
    trainer = GRPOTrainer(
        model=WORKLOAD["model"],
        reward_funcs=reward,
        rollout_func=roll_out,
        train_dataset=Dataset.from_dict({"prompt": ["unused"] * steps * episodes}),
        peft_config=LoraConfig(r=WORKLOAD["rank"], lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM"),
        args=GRPOConfig(
            model_init_kwargs={"dtype": "bfloat16" if bf16 else "float32"},
            use_cpu=True,
            bf16=bf16,
            activation_checkpointing=False,
            per_device_train_batch_size=micro_batch,
            gradient_accumulation_steps=episodes // micro_batch,
            num_generations=WORKLOAD["rolloutsPerGroup"],
            max_steps=steps,
            learning_rate=1e-5,
            beta=0,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        ),
    )
    trainer.train()
    seconds = [end - start for start, end in pairwise([*starts, time.perf_counter()])]
    print(json.dumps({"seconds": seconds, "tokens": sampled}))


if __name__ == "__main__":
    main(int(sys.argv[1]))
