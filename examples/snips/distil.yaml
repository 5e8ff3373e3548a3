# The warm start of config.yaml, then on-policy distillation from a model that saw ten times the labels.
#   rollgym train --config examples/snips/config.yaml --set data=<folder> --name teacher \
#     --warm-episodes 2800 --warm-batch 16 --steps 0
#   rollgym train --config examples/snips/distil.yaml --set data=<folder>
task: task.ts
model: hf/HuggingFaceTB/SmolLM2-135M-Instruct
tool_format: compact-bare
teacher: run/teacher

warm_episodes: 280
warm_learning_rate: 1.0e-3

steps: 180
groups_per_step: 16
rollouts_per_group: 1
# As in a warm start. The student first gets worse at this rate, and the guard may warn.
learning_rate: 1.0e-3
val_size: 140
validate_every: 60
test_size: 350
