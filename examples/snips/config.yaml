# One call to one of seven tools, learned from 280 demonstrations and then from the reward. See docs/training.md.
#   rollgym train --config examples/snips/config.yaml --set data=<folder>
# The same warm start, and then RL with the default settings:
#   rollgym train examples/snips/task.ts --set data=<folder> --model hf/HuggingFaceTB/SmolLM2-135M-Instruct \
#     --tool-format compact-bare --warm-episodes 280 --warm-learning-rate 0.001 --seed 1 --steps 900 \
#     --validate-every 100 --val-size 140 --test-size 350
task: task.ts
model: hf/HuggingFaceTB/SmolLM2-135M-Instruct
tool_format: compact-bare

# A weak start, which shows what the reward adds. `--warm-epochs 4 --steps 0` gives a better model, and sooner.
warm_episodes: 280
warm_learning_rate: 1.0e-3

steps: 300
groups_per_step: 16
rollouts_per_group: 6
concurrency: 96
learning_rate: 3.0e-4
# The rate, this weight and the credit for refused calls were tried together, so their shares of the gain are unknown.
kl: 0.03
warmup_steps: 4
scale: none
val_size: 140
validate_every: 50
test_size: 350
