import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { cli, cliJson } from "../support/cli.js";
import { openaiStub } from "../support/openai-stub.js";
import { ORDERS_TASK, onlyRun, ordersAgent, ordersFolder } from "./support.js";

const EVAL = ["eval", "shop/task.ts", "--model", "openai/m"];

it("evaluates a TypeScript task from any folder, and shows what happened", async () => {
  const { env } = await openaiStub(ordersAgent);
  const cwd = ordersFolder();
  const result = await cliJson([...EVAL, "--trials", "2"], { cwd, env });
  expect(result).toMatchObject({
    examples: 8,
    rollouts: 16,
    scores: { correct: { mean: 0.75, missing: 0 }, reward: { mean: 0.75 } },
  });

  const [runs, shown] = await Promise.all([cliJson(["runs"], { cwd }), cli(["show", "latest", "o4"], { cwd })]);
  expect(runs).toMatchObject([{ id: result.run, status: "done", score: { mean: 0.75 } }]);
  expect(shown.stdout).toMatch(
    /call +find_order \{"id":"4"\}\n +result +sent\n +assistant +sent\n +stop +answered\n +scores +correct 0/,
  );

  const files = readdirSync(onlyRun(cwd), { withFileTypes: true }).filter((entry) => entry.isFile());
  for (const { name } of files)
    expect(readFileSync(join(onlyRun(cwd), name), "utf8")).not.toContain(env.OPENAI_API_KEY);
});

it("ends, with only its result on stdout, although the task logs and leaves a timer running", async () => {
  const { env } = await openaiStub(ordersAgent);
  const cwd = ordersFolder(4, {
    "shop/shop.ts": 'setInterval(() => {}, 1000);\nconsole.log("hello");\nexport const statusOf = () => "sent";',
  });
  expect(await cliJson(EVAL, { cwd, env })).toMatchObject({ rollouts: 4 });
});

it("takes flags over the config file, the config over defaults, and the key from .env", async () => {
  const { env } = await openaiStub(ordersAgent);
  const cwd = ordersFolder(8, {
    "config.yaml": "task: shop/task.ts\nmodel: openai/m\ntrials: 3\nlimit: 5\nmin:\n  correct: 0.9\n",
    ".env": `\uFEFFOPENAI_BASE_URL=${env.OPENAI_BASE_URL}\r\nOPENAI_API_KEY="k"\r\n`,
  });
  const { status, stdout, stderr } = await cli(["eval", "--limit", "4", "--json"], { cwd });
  expect(JSON.parse(stdout)).toMatchObject({ examples: 4, rollouts: 12 });
  expect([status, stderr]).toEqual([1, expect.stringContaining("correct is 0.750, under 0.9")]);
});

it.each([
  [
    { "config.yaml": "trials: 2\nconcurency: 4\n" },
    [],
    /config\.yaml:2: Unknown setting "concurency"\. Did you mean "concurrency"\?/,
  ],
  [{}, ["--trials", "0"], /--trials can't be 0/],
  [{}, ["--split", "tset"], /no split "tset"\. Did you mean "test"\?/],
  [{}, ["--set", "shop=eu"], /takes no options/],
  [{ "shop/task.ts": ORDERS_TASK.replace("maxTurns", "maxTurn") }, [], /task\.ts:4: .*Did you mean "maxTurns"/],
  [{ "shop/shop.ts": "\nexport const = 1;" }, [], /shop\.ts:2/],
])("refuses bad input with its place and no stack: %j %j", async (files, flags, message) => {
  const { status, stderr } = await cli([...EVAL, ...flags], { cwd: ordersFolder(8, files) });
  expect(stderr).toMatch(message);
  expect(stderr).not.toMatch(/^\s+at /m);
  expect(status).toBe(2);
});
