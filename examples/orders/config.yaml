# Every command reads this file. A flag wins over it: --trials 3, --learning-rate 0.0001.

# What `train` trains, and what `eval` runs where no other model is named. This one needs no key and no GPU.
base_model: hf/HuggingFaceTB/SmolLM2-135M-Instruct

# The models to evaluate. Keys go in .env.
# model: [openai/<name>, anthropic/<name>]

steps: 8
