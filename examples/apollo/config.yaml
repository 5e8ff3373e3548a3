# Trains a 135M model to search the Apollo 13 mission report, in minutes on a CPU. See docs/documents.md.
task: corpus
model: hf/HuggingFaceTB/SmolLM2-135M-Instruct
tool_format: compact-bare
max_tokens: 32
max_turns: 2
seed: 1

set:
  style: brief
  results: 1

# The default reward pays for right answers only, and this model gives too few to learn from.
reward: shaped

warm_episodes: 80
warm_learning_rate: 0.001

steps: 6
groups_per_step: 4
rollouts_per_group: 6
learning_rate: 0.0002
baseline: turn
val_size: 20
