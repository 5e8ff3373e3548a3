// How long the viewer takes to show a run's first page, and the server's peak memory, as the run grows.
// Run with `npx jiti bench/viewer.ts` after `npm run build`. It needs `chromium` on PATH, and Linux for the memory.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { ScoredRollout } from "../src/core/scorer.js";
import { evalResult } from "../src/eval/evaluate.js";
import { createRun, type RunWriter } from "../src/runs/writer.js";
import { packageFolder } from "../src/system/paths.js";
import { launchChromium } from "../test/viewer/chromium.js";

const SIZES = [1000, 100_000, 300_000];
const TRIALS = 4;
const LOADS = 3;

function member(exampleId: string, trial: number, isRight: boolean): ScoredRollout {
  const score = { value: Number(isRight), version: "1" };
  return {
    rollout: {
      ...{ id: `${exampleId}-${trial}`, exampleId, trial, seed: trial, model: "bench", tools: [], state: null },
      ...{ answer: "42", stop: "answered", durationMs: 900 },
      messages: [
        { role: "user", content: "A question. ".repeat(40) },
        { role: "assistant", content: "An answer. ".repeat(40) },
      ],
      calls: [{ model: "bench", finish: "stop", usage: { inputTokens: 120, outputTokens: 110 }, latencyMs: 900 }],
    },
    scores: { correct: score, reward: score },
    calls: [],
  };
}

function writeRun(rollouts: number): RunWriter {
  const run = createRun({
    ...{ kind: "eval", model: "bench", roles: {}, data: {}, scorers: {}, settings: {}, fingerprint: {} },
    task: { name: "bench", metric: "correct", passAt: 1, reward: { correct: 1 }, assets: {} },
  });
  for (let index = 0; index < rollouts / TRIALS; index++) {
    const example = { id: `example-${index}`, row: { question: `Question ${index}` } };
    const members = Array.from({ length: TRIALS }, (_, trial) => member(example.id, trial, (index + trial) % 3 > 0));
    run.addGroup(
      "eval",
      { example, members },
      members.map(({ rollout }) => run.addRollout("eval", rollout)),
    );
  }
  return run;
}

const browser = await launchChromium();

interface Load {
  ms: number;
  /** Processor time, which other work on the machine hardly changes. */
  serverMs: number;
  browserMs: number;
  megabytes: number;
}

const cpuMsOf = (pid?: number): number => Number.parseInt(readFileSync(`/proc/${pid}/schedstat`, "utf8"), 10) / 1e6;

const devTools = await browser.newBrowserCDPSession();
const browserCpuMs = async (): Promise<number> =>
  (await devTools.send("SystemInfo.getProcessInfo")).processInfo.reduce((sum, { cpuTime }) => sum + cpuTime * 1000, 0);

/** Chromium goes on setting a new window up for a while, which is not the viewer's time. */
async function browserAtRest(): Promise<void> {
  for (let [tries, last] = [0, 0]; tries < 20; tries++) {
    const used = await browserCpuMs();
    if (used - last < 20) return;
    last = used;
    await sleep(500);
  }
}

/** A new server and a new browser context, so that neither has anything cached. */
async function load(run: string): Promise<Load> {
  const cli = join(packageFolder, "dist/cli/main.js");
  const server = spawn(process.execPath, [cli, "view", "--port", "0", "--no-open", "--json"]);
  const page = await browser.newPage();
  try {
    const { url } = JSON.parse(String(await once(server.stdout, "data")));
    await browserAtRest();
    const before = { browser: await browserCpuMs(), server: cpuMsOf(server.pid), time: performance.now() };
    await page.goto(`${url}#/run?run=${run}`);
    await page.waitForSelector("table[aria-label=examples] a");
    await page.waitForSelector(".tiles");
    const ms = performance.now() - before.time;
    const [serverMs, browserMs] = [cpuMsOf(server.pid) - before.server, (await browserCpuMs()) - before.browser];
    await (await fetch(`${url}api/damage?run=${run}`)).text();
    const peak = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${server.pid}/status`, "utf8"))?.[1];
    return { ms, serverMs, browserMs, megabytes: Number(peak) / 1024 };
  } finally {
    await page.close();
    server.kill();
  }
}

async function measure(rollouts: number, { id, manifest }: RunWriter): Promise<void> {
  const loads: Load[] = [];
  for (let count = 0; count < LOADS; count++) loads.push(await load(id));
  const median = (name: keyof Load) =>
    loads.map((each) => Math.round(each[name])).sort((a, b) => a - b)[Math.floor(LOADS / 2)];
  console.log(
    `${rollouts} rollouts, ${manifest.status}: first page in ${median("ms")} ms; CPU ${median("serverMs")} ms in the server, ${median("browserMs")} ms in the browser; peak ${median("megabytes")} MB`,
  );
}

for (const rollouts of process.argv.length > 2 ? process.argv.slice(2).map(Number) : SIZES) {
  const home = mkdtempSync(join(tmpdir(), "rollgym-bench-"));
  process.env.ROLLGYM_HOME = home;
  const run = writeRun(rollouts);
  try {
    await measure(rollouts, run);
    run.update({ status: "done", result: evalResult(run) });
    await measure(rollouts, run);
  } finally {
    run.close();
    rmSync(home, { recursive: true });
  }
}
await browser.close();
