# For when demonstrations are few: a short warm start of config.yaml's model, then on-policy distillation from a 1.7B.
#   rollgym train --config examples/enron/teacher.yaml --set train=train.jsonl
#   rollgym train --config examples/enron/distil.yaml --set train=train.jsonl --set test=questions/test.jsonl
# On one Zen 5 core in bf16, the teacher took 19 minutes and got 42% on validation. The student took 88 minutes and
# 10 GB, without the teacher's own test, which comes last and was not run.
task: email
model: hf/HuggingFaceTB/SmolLM2-360M-Instruct
teacher: run/enron-teacher
tool_format: compact-bare
max_tokens: 96
temperature: 0.8
seed: 1

set:
  search: ranked
  style: brief
  # So many words hold most of the reference's facts for four training questions in five; 50 words, for three.
  words: 100
  demonstrator: informed

warm_episodes: 64
warm_learning_rate: 0.001

# Validation may fall until the rate tapers.
steps: 80
groups_per_step: 6
rollouts_per_group: 1
learning_rate: 0.0005
warmup_steps: 4
val_size: 64
validate_every: 40

# Both models are in memory at once.
cache_tokens: 6000
reuse_megabytes: 300
micro_batch_tokens: 1024
