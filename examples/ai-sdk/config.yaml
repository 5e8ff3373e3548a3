# Sized for about two minutes of one CPU core.
task: task.ts
base_model: hf/HuggingFaceTB/SmolLM2-135M-Instruct
max_tokens: 12
warm_episodes: 48
warm_learning_rate: 0.001
steps: 16
groups_per_step: 6
learning_rate: 0.0003
baseline: turn
validate_every: 8
