# The teacher of distil.yaml: a 1.7B model reads well already, and is shown the tools and the style of the answers.
task: email
name: enron-teacher
model: hf/HuggingFaceTB/SmolLM2-1.7B-Instruct
tool_format: compact-bare
max_tokens: 96
seed: 1

# Keep these as in distil.yaml, since the teacher scores the student's episodes.
set:
  search: ranked
  style: brief
  words: 100
  demonstrator: informed

warm_episodes: 96
steps: 0
# As the student's, so that both hold out the same questions.
val_size: 64
