# The teacher of config.yaml: a 1.7B model reads well already, and is shown the tools and the style of the answers.
# It also gives the warm start with no teacher that docs/email.md lists, with
#   --name warm --model hf/HuggingFaceTB/SmolLM2-360M-Instruct --warm-episodes 280 --warm-learning-rate 0.001 \
#   --max-tokens 48 --val-size 32
task: email
name: enron-teacher
model: hf/HuggingFaceTB/SmolLM2-1.7B-Instruct
tool_format: compact-bare
max_tokens: 96
seed: 1

# Keep these as in config.yaml, since the teacher scores the student's episodes.
set:
  search: ranked
  style: brief
  words: 100
  demonstrator: informed

warm_episodes: 96
steps: 0
# As the student's, so that both hold out the same questions.
val_size: 64
