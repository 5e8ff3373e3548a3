import { readFileSync } from "node:fs";
import { hubFile } from "../../src/data/hub.js";

const ALIGNMENT = 32;
const [F32, BF16] = [0, 30];
const [UINT32, INT32, FLOAT32, STRING, ARRAY] = [4, 5, 6, 8, 9];
const [NORMAL_TOKEN, CONTROL_TOKEN] = [1, 3];
const NAMES = {
  "model.embed_tokens": "token_embd",
  "model.norm": "output_norm",
  "model.layers": "blk",
  input_layernorm: "attn_norm",
  post_attention_layernorm: "ffn_norm",
  "self_attn.q_proj": "attn_q",
  "self_attn.k_proj": "attn_k",
  "self_attn.v_proj": "attn_v",
  "self_attn.o_proj": "attn_output",
  "mlp.gate_proj": "ffn_gate",
  "mlp.up_proj": "ffn_up",
  "mlp.down_proj": "ffn_down",
};

const u32 = (value) => Buffer.from(Uint32Array.of(value).buffer);
const u64 = (value) => Buffer.from(BigUint64Array.of(BigInt(value)).buffer);
const text = (value) => Buffer.concat([u64(Buffer.byteLength(value)), Buffer.from(value)]);
const padded = (bytes) => Buffer.concat([bytes], Math.ceil(bytes.length / ALIGNMENT) * ALIGNMENT);

function typed(value) {
  if (typeof value === "string") return [u32(STRING), text(value)];
  if (value instanceof Float32Array) return [u32(FLOAT32), Buffer.from(value.buffer)];
  if (typeof value === "number") return [u32(UINT32), u32(value)];
  const [type, write] = typeof value[0] === "string" ? [STRING, text] : [INT32, u32];
  return [u32(ARRAY), u32(type), u64(value.length), Buffer.concat(value.map(write))];
}

/** SmolLM2's published bf16 weights in llama.cpp's file format. */
export async function smolLmAsGguf(): Promise<Buffer> {
  const read = async (path) =>
    readFileSync(await hubFile({ repo: "HuggingFaceTB/SmolLM2-135M-Instruct", kind: "model", path }));
  const [config, tokenizer, { chat_template }] = await Promise.all(
    ["config.json", "tokenizer.json", "tokenizer_config.json"].map(async (path) => JSON.parse(await read(path))),
  );
  const tokens = Object.keys(tokenizer.model.vocab).sort((a, b) => tokenizer.model.vocab[a] - tokenizer.model.vocab[b]);
  const controls = new Set(tokenizer.added_tokens.map(({ content }) => content));
  const metadata = Object.entries({
    "general.architecture": "llama",
    "llama.block_count": config.num_hidden_layers,
    "llama.context_length": config.max_position_embeddings,
    "llama.embedding_length": config.hidden_size,
    "llama.feed_forward_length": config.intermediate_size,
    "llama.attention.head_count": config.num_attention_heads,
    "llama.attention.head_count_kv": config.num_key_value_heads,
    "llama.attention.layer_norm_rms_epsilon": Float32Array.of(config.rms_norm_eps),
    "llama.rope.freq_base": Float32Array.of(config.rope_theta),
    "tokenizer.ggml.model": "gpt2",
    "tokenizer.ggml.pre": "smollm",
    "tokenizer.ggml.tokens": tokens,
    "tokenizer.ggml.token_type": tokens.map((token) => (controls.has(token) ? CONTROL_TOKEN : NORMAL_TOKEN)),
    "tokenizer.ggml.merges": tokenizer.model.merges.map((pair) => [pair].flat().join(" ")),
    "tokenizer.ggml.bos_token_id": config.bos_token_id,
    "tokenizer.ggml.eos_token_id": config.eos_token_id,
    "tokenizer.chat_template": chat_template,
  });
  const tensors = tensorsOf(await read("model.safetensors"), config.hidden_size / config.num_attention_heads);

  const header = [Buffer.from("GGUF"), u32(3), u64(tensors.length), u64(metadata.length)];
  for (const [key, value] of metadata) header.push(text(key), ...typed(value));
  let offset = 0;
  for (const { name, shape, type, bytes } of tensors) {
    header.push(text(name), u32(shape.length), ...shape.toReversed().map(u64), u32(type), u64(offset));
    offset += bytes.length;
  }
  return Buffer.concat([padded(Buffer.concat(header)), ...tensors.map(({ bytes }) => bytes)]);
}

function tensorsOf(file: Buffer, headSize: number) {
  const start = 8 + Number(file.readBigUInt64LE(0));
  const { __metadata__, ...index } = JSON.parse(file.toString("utf8", 8, start));
  return Object.entries(index).map(
    ([
      original,
      {
        shape,
        data_offsets: [from, to],
      },
    ]) => {
      const name = Object.entries(NAMES).reduce((renamed, [theirs, ours]) => renamed.replace(theirs, ours), original);
      const bytes = file.subarray(start + from, start + to);
      if (shape.length === 1) return { name, shape, type: F32, bytes: padded(widened(bytes)) };
      return {
        name,
        shape,
        type: BF16,
        bytes: padded(/attn_[qk]\./.test(name) ? paired(bytes, shape, headSize) : bytes),
      };
    },
  );
}

const widened = (bytes: Buffer) =>
  Buffer.from(Uint32Array.from({ length: bytes.length / 2 }, (_, i) => bytes.readUInt16LE(2 * i) << 16).buffer);

/** transformers rotates the two halves of a head against each other, and llama.cpp rotates neighbours. */
function paired(bytes: Buffer, [rows, columns]: number[], headSize: number) {
  const row = (index) => bytes.subarray(index * columns * 2, (index + 1) * columns * 2);
  const source = (index) => index - (index % headSize) + (index % 2) * (headSize / 2) + ((index % headSize) >> 1);
  return Buffer.concat(Array.from({ length: rows }, (_, index) => row(source(index))));
}
