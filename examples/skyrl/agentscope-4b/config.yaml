# AgentScope's email search example: Qwen3-4B with a 30B judge and Trinity's multi_step_grpo settings.
# We have not run it. See docs/scaling.md for how it differs.
task: email
model: hf/Qwen/Qwen3-4B-Instruct-2507
backend: skyrl
skyrl_url: http://127.0.0.1:8100
concurrency: 256

models:
  judge:
    model: Qwen/Qwen3-30B-A3B-Instruct-2507
    base_url: http://127.0.0.1:8200/v1
judge_model: judge

reward: agentscope
max_turns: 10
max_context: 20480
max_tokens: 4096
temperature: 1
eval_temperature: 0.6
warm_start: none

epochs: 1
groups_per_step: 64
rollouts_per_group: 8
baseline: group
scale: batch
loss: masked_reinforce
clip_low: 0.8
clip_high: 1.2
kl: 0
rank: 32
learning_rate: 0.00001
schedule: constant
clip_norm: 1
validate_every: 10
checkpoint_every: 10
