# Trains a 360M model to search, read and answer on the Enron mail, on a CPU: a warm start on every training question,
# then RL. See docs/email.md.
task: email
model: hf/HuggingFaceTB/SmolLM2-360M-Instruct
tool_format: compact-bare
max_tokens: 80
temperature: 0.7
seed: 1

set:
  search: ranked
  style: brief
  # So many words hold most of the reference's facts for four training questions in five; 50 words, for three.
  words: 100
  demonstrator: informed

warm_episodes: 673
warm_epochs: 2
warm_learning_rate: 0.001

# The steps added nothing measurable, so `--steps 0` gives as good a model, and sooner.
steps: 60
groups_per_step: 8
rollouts_per_group: 6
concurrency: 48
# The search and the read are seldom in doubt, so this trains little but the answers.
baseline: turn
scale: none
learning_rate: 0.0002
warmup_steps: 4
val_size: 64
validate_every: 30
