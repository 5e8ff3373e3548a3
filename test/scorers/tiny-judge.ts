import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { tempFolder } from "../support/folders.js";
import { tinyModel } from "../support/tiny-model.js";

/** A letter that the prompt of `judge()` does not have. */
export const RARE_LETTER = "Q";

// The hidden dimensions that the judging circuit takes for itself.
const [QUOTE, COLON, RARE, SAW_RARE, VERDICT] = [0, 1, 2, 3, 4];
const TAKEN = 5;
const END_OF_TURN = 2;

/**
 * The tiny random model with a judge wired into its weights. Once JSON is begun it writes a verdict, which is a pass
 * where its prompt holds `RARE_LETTER`. To anything else it still replies at random, and it can be trained.
 */
export function tinyJudge(): string {
  const folder = tempFolder();
  cpSync(tinyModel(), folder, { recursive: true });

  // Its last three tokens become the pieces of a verdict, whose opening is written for a local model.
  const tokenizer = JSON.parse(readFileSync(join(folder, "tokenizer.json"), "utf8"));
  const { vocab, merges } = tokenizer.model;
  const [key, pass, fail] = ['reasoning":', '"wired","pass":true}', '"wired","pass":false}'].map((piece) => {
    const old = merges.pop().join("");
    const id = vocab[old];
    delete vocab[old];
    vocab[piece] = id;
    return id;
  });
  writeFileSync(join(folder, "tokenizer.json"), JSON.stringify(tokenizer));

  const file = readFileSync(join(folder, "model.safetensors"));
  const start = 8 + Number(file.readBigUInt64LE(0));
  const header = JSON.parse(file.subarray(8, start).toString());
  const rows = (name: string) => {
    const { shape, data_offsets } = header[`${name}.weight`];
    const all = new Float32Array(file.buffer, file.byteOffset + start + data_offsets[0], shape[0] * shape[1]);
    return Array.from({ length: shape[0] }, (_, row) => all.subarray(row * shape[1], (row + 1) * shape[1]));
  };
  const [embedding, head] = [rows("model.embed_tokens"), rows("lm_head")];
  for (const row of [...embedding, ...head]) row.fill(0, 0, TAKEN);
  for (const part of ["0.self_attn.o_proj", "0.mlp.down_proj", "1.self_attn.o_proj", "1.mlp.down_proj"]) {
    for (const row of rows(`model.layers.${part}`).slice(0, TAKEN)) row.fill(0);
  }
  embedding[vocab['"']][QUOTE] = 8;
  for (const token of [key, vocab[":"]]) embedding[token][COLON] = 8;
  embedding[vocab[RARE_LETTER]][RARE] = 4;
  // It takes the place of one of the model's favourite words, so that the first groups hold some.
  head[vocab[RARE_LETTER]].set(head[vocab.find]);
  head[vocab.find].fill(0);
  for (const verdict of [pass, fail]) embedding[verdict][VERDICT] = 8;
  // With no queries, the first head attends evenly to the whole prompt.
  for (const row of rows("model.layers.0.self_attn.q_proj").slice(0, 16)) row.fill(0);
  rows("model.layers.0.self_attn.v_proj")[0].fill(0)[RARE] = 1;
  rows("model.layers.0.self_attn.o_proj")[SAW_RARE][0] = 500;
  // No larger than other weights of the head, or the first updates would turn every reply into a verdict.
  Object.assign(head[pass].fill(0), { [COLON]: 1, [SAW_RARE]: 1 });
  head[fail].fill(0)[COLON] = 1.2;
  head[key].fill(0)[QUOTE] = 1.2;
  head[END_OF_TURN][VERDICT] = 2;
  writeFileSync(join(folder, "model.safetensors"), file);
  return folder;
}
