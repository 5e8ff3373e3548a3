import assert from "node:assert/strict";
import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ANSWER, instantServer } from "../instant-server.js";
import { type Job, roundsAt } from "../job.js";
import { CLI, child, figureOf, inTurn, type Measured, measure, resultOf } from "../measure.js";
import { node22, promptfoo, promptfooEnv } from "../peers.js";

const CASES = 10_000;
const CONCURRENCY = "32";

function writeInputs(folder: string, cases: number, url: string): void {
  const rows = Array.from({ length: cases }, (_, index) => ({
    question: `Question ${index}: what is six times seven?`,
    answer: ANSWER,
  }));
  const write = (name: string, values: unknown[]) =>
    writeFileSync(join(folder, name), values.map((value) => `${JSON.stringify(value)}\n`).join(""));
  write("ours.jsonl", rows);
  write("grader.json", [
    {
      type: "string_check",
      name: "correct",
      operation: "eq",
      input: "{{ sample.output_text }}",
      reference: "{{ item.answer }}",
    },
  ]);
  write(
    "theirs.jsonl",
    rows.map((vars) => ({ vars })),
  );
  write("promptfooconfig.json", [
    {
      prompts: ["{{question}}"],
      providers: [{ id: "openai:chat:instant", config: { apiBaseUrl: `${url}/v1`, apiKey: "none" } }],
      defaultTest: { assert: [{ type: "equals", value: "{{answer}}" }] },
      tests: "file://theirs.jsonl",
    },
  ]);
}

/** Single-turn cases against an instant server, with the results saved. All contenders run on the same Node. */
export const evalJob: Job = async ({ folder, scale }) => {
  const [cases, node, server] = [CASES * scale, await node22(), await instantServer()];
  writeInputs(folder, cases, server.url);
  const fresh = () => mkdtempSync(join(folder, "state-"));
  const counted = async (command: string[], env?: NodeJS.ProcessEnv): Promise<Measured> => {
    const measured = await measure(command, folder, env);
    assert.equal(server.count(), cases, "Each case is one request.");
    return measured;
  };
  const rollgym = () =>
    counted(
      [
        ...[node, CLI, "eval", "--data", "ours.jsonl", "--grader", "grader.json", "--model", "openai/instant"],
        ...["--concurrency", CONCURRENCY, "--no-cache", "--min", "correct=1"],
      ],
      { ROLLGYM_HOME: fresh(), OPENAI_BASE_URL: `${server.url}/v1`, OPENAI_API_KEY: "none" },
    );
  const loop = async () => {
    const measured = await counted([node, ...child("fetch-loop").slice(1), server.url, String(cases), CONCURRENCY]);
    return { ...measured, seconds: resultOf<number>(measured) };
  };
  const peer = async () =>
    counted(
      [
        ...(await promptfoo()),
        "eval",
        "-j",
        CONCURRENCY,
        "--no-cache",
        "--no-table",
        "--no-progress-bar",
        "--no-share",
      ],
      promptfooEnv(fresh(), server.url),
    );
  try {
    const [ours = [], floor, theirs] = await inTurn(roundsAt(scale), scale === 1 ? [rollgym, loop, peer] : [rollgym]);
    return [
      figureOf("cpuSeconds", ours, "promptfoo", theirs),
      figureOf("seconds", ours, "fetch loop", floor),
      figureOf("megabytes", ours, "promptfoo", theirs),
    ];
  } finally {
    server.close();
  }
};
