import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { optimize } from "../../src/api/optimize.js";
import { createRandom, deriveSeed } from "../../src/core/random.js";
import { cli, cliJson, startCli, until } from "../support/cli.js";
import { freshHome, jsonl, tempFolder } from "../support/folders.js";
import { openaiStub } from "../support/openai-stub.js";
import { modelOf, rewriting, rows, shouting, wordIn } from "./support.js";

const TASK = `import { defineTask, judge, simulatedUser } from "rollgym";
export default defineTask({
  name: "shouting",
  data: { train: "train.jsonl", test: "test.jsonl" },
  prompts: { system: "Repeat it." },
  prompt: (_example, _state, prompts) => [{ role: "system", content: prompts.system }],
  user: simulatedUser({ goal: "Hear it shouted.", opening: (example) => example.question }),
  scorers: { loud: judge({ rubric: "It shouts." }) },
});`;
// Each call of the stub then costs a cent.
const PRICES = ["agent", "judge", "user", "reflector"].map((name) => `  openai/${name}: { input: 0, output: 1000 }\n`);
const FLAGS =
  "--model openai/agent --judge openai/judge --user openai/user --reflector openai/reflector --budget 90 --no-cache";
const SEARCH = ["optimize", "task.ts", ...FLAGS.split(" ")];

async function project(onAgentCall = (_count) => {}) {
  let agentCalls = 0;
  const stub = await openaiStub(async ({ model, messages }) => {
    if (model === "user") return "END_CONVERSATION";
    if (model === "judge")
      return JSON.stringify({ reasoning: "Read.", pass: /[A-Z]{4}\d/.test(messages.at(-1).content) });
    if (model === "reflector")
      return JSON.stringify({ reasoning: "Quiet.", name: "system", text: "Repeat it. Use capitals." });
    await onAgentCall(++agentCalls);
    return /capitals/.test(messages[0].content) ? wordIn(messages).toUpperCase() : wordIn(messages);
  });
  const cwd = tempFolder({
    "task.ts": TASK,
    "train.jsonl": jsonl(rows("train", 40)),
    "test.jsonl": jsonl(rows("test", 15)),
    "config.yaml": `prices:\n${PRICES.join("")}`,
  });
  return { stub, place: { cwd, env: stub.env }, agentCalls: () => agentCalls };
}

it("estimates, survives kill -9, and gives an ordinary run whose prompts eval and compare use", async () => {
  const { place, agentCalls } = await project((count) => (count === 14 ? new Promise(() => {}) : undefined));
  const estimate = await cliJson([...SEARCH, "--dry-run"], place);
  expect(estimate.cost.agent).toBeCloseTo(0.9);
  expect(estimate.cost.other).toBeCloseTo(1.8);
  expect(estimate.cost.reflector).toBeCloseTo(estimate.reflections / 100);

  const killed = startCli([...SEARCH, "--concurrency", "1"], place);
  await until(() => agentCalls() === 14);
  killed.child.kill("SIGKILL");
  await killed.done;
  const result = await cliJson(["optimize", "--resume", "latest"], place);
  expect(result).toMatchObject({ improved: true, gain: { diff: 1 }, prompts: { system: "Repeat it. Use capitals." } });
  // The dry run's four, and the one in flight.
  expect(agentCalls()).toBe(result.rollouts + 5);
  expect(result.perCall.optimized.cost).toBeCloseTo(0.01);
  expect(readFileSync(join(place.cwd, "task.ts"), "utf8")).toBe(TASK);

  for (const command of [["runs"], ["show", result.run], ["diagnose", result.run]]) {
    expect(await cli(command, place)).toMatchObject({ status: 0 });
  }
  const compared = await cliJson(["compare", result.run], place);
  expect(compared.pairs).toMatchObject([{ score: "loud", diff: 1 }]);
  expect(compared.settings["asset prompts.json"]).toEqual([null, "found by the search"]);
  const evaluation = ["eval", ...SEARCH.slice(1, 8), "--prompts", `run/${result.run}`];
  expect((await cliJson(evaluation, place)).scores.loud.mean).toBe(1);
});

it("stops at --max-cost, counted over the agent, the user, the judge and the reflector", async () => {
  const { stub, place } = await project();
  const { status, stderr } = await cli([...SEARCH, "--max-cost", "0.5", "--concurrency", "1"], place);
  expect([status, stderr]).toEqual([1, expect.stringMatching(/optimize --resume.*--max-cost/s)]);
  expect(new Set(stub.requests.map(({ model }) => model)).size).toBe(4);
  expect(stub.requests.length).toBeLessThanOrEqual(50);
});

it("says improved in at most 5% of 200 searches where no prompt is better than another", async () => {
  freshHome();
  const data = { train: rows("train", 30), val: rows("val", 16), test: rows("test", 40) };
  // Examples differ in how hard they are, and a prompt changes only which way the coin falls.
  const model = modelOf("coin", ({ messages }, seed) => {
    const word = wordIn(messages);
    const ease = 0.2 + 0.6 * createRandom(deriveSeed(word))();
    return createRandom(deriveSeed(seed, messages[0].content))() < ease ? word.toUpperCase() : word;
  });
  let [improved, tested] = [0, 0];
  for (let seed = 1; seed <= 200; seed++) {
    const reflector = rewriting("system", (_, draw) => `Repeat it.\nRule ${draw}.`);
    const result = await optimize({
      task: shouting({ data }),
      model,
      reflector,
      budget: 240,
      maxExamples: 0,
      seed,
      config: "none",
    });
    improved += Number(result.improved);
    tested += Number(result.best !== 0);
  }
  console.log(`${improved} of 200 said improved, and ${tested} put a candidate to the test.`);
  expect(tested).toBeGreaterThan(100);
  expect(improved).toBeLessThanOrEqual(10);
});
