import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Job, precisionFlags } from "../job.js";
import { CLI, measure } from "../measure.js";

const MODEL = "hf/HuggingFaceTB/SmolLM2-1.7B-Instruct";
const FP32_MEGABYTES = 1711 * 4;
/** Prompts of about 300 tokens that part at once. So many fill the cache of keys and values. */
const CASES = 12;

/** The peak memory of an evaluation of the largest model that a laptop is meant to run. */
export const largeJob: Job = async ({ folder, scale, precision }) => {
  const rows = Array.from({ length: CASES * scale }, (_, row) => {
    const numbers = Array.from({ length: 60 }, (_, at) => 100 + ((row * 67 + at * 13) % 900));
    return { question: `${numbers.join(",")}. Which number came first?`, answer: String(numbers[0]) };
  });
  writeFileSync(join(folder, "rows.jsonl"), rows.map((row) => `${JSON.stringify(row)}\n`).join(""));
  const grader = {
    type: "string_check",
    name: "correct",
    operation: "like",
    input: "{{ sample.output_text }}",
    reference: "{{ item.answer }}",
  };
  writeFileSync(join(folder, "grader.json"), JSON.stringify(grader));
  const inputs = ["--data", "rows.jsonl", "--grader", "grader.json", "--model", MODEL];
  const flags = ["--max-tokens", "16", "--device", "cpu", ...precisionFlags(precision)];
  const { megabytes } = await measure([process.execPath, CLI, "eval", ...inputs, ...flags], folder);
  return [{ what: "peak memory", unit: "MB", ours: megabytes, peer: { name: "fp32 weights", value: FP32_MEGABYTES } }];
};
