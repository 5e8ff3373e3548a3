import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { cliJson } from "../support/cli.js";
import { tempFolder } from "../support/folders.js";
import { hasShared, shared } from "../support/shared.js";
import { tinyModel } from "../support/tiny-model.js";
import { dataFolder } from "./support.js";

it("trains a real model on tau2 with capped turns and no second model", async () => {
  const cwd = tempFolder();
  const options = [
    `data=${hasShared ? shared("tau2") : dataFolder()}`,
    "user=scripted",
    "short=true",
    "tools=calculate",
  ];
  // A random model ends about half of its replies in time, which is all the difference that a group needs.
  const flags = `--reward partial --max-turns 2 --max-tokens 128 --steps 1 --groups-per-step 2 --val-size 1 --test-size 1`;
  const args = [...options.flatMap((option) => ["--set", option]), ...flags.split(" ")];
  const result = await cliJson(["train", "tau2/airline", "--model", `hf/${tinyModel()}`, ...args], { cwd });
  expect(result).toMatchObject({ steps: 1, test: { trained: { correct: { missing: 0 } } } });

  const events = readFileSync(join(cwd, ".rollgym/runs", result.run, "steps.jsonl"), "utf8")
    .trim()
    .split("\n");
  const steps = events.map((line) => JSON.parse(line)).filter(({ type }) => type === "step");
  expect(Math.max(...steps.map(({ metrics }) => metrics.gradNorm ?? 0))).toBeGreaterThan(0);
  for (const { metrics } of steps) expect(metrics.historyBreaks).toBe(0);
});
