import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { createRandom } from "../../src/core/random.js";
import { CLI, cli, cliJson, startCli, until } from "../support/cli.js";
import { openaiStub } from "../support/openai-stub.js";
import { linesOf, onlyRun, ordersAgent, ordersFolder } from "./support.js";

const EVAL = ["eval", "shop/task.ts", "--model", "openai/m", "--trials", "3", "--no-cache"];
const RESUME = ["eval", "--resume", "latest"];

function expectWhole(cwd: string, result, examples: number) {
  expect(result).toMatchObject({ examples, rollouts: examples * 3, scores: { correct: { mean: 0.75, missing: 0 } } });
  const attempts = linesOf(onlyRun(cwd), "rollouts.jsonl").map(({ exampleId, trial }) => `${exampleId} ${trial}`);
  expect([attempts.length, new Set(attempts).size]).toEqual([examples * 3, examples * 3]);
}

it("drill: kill -9 at random moments in eval loses nothing and counts nothing twice", async () => {
  const random = createRandom(1);
  const { env, requests } = await openaiStub((request) => sleep(random() * 10).then(() => ordersAgent(request)));
  const cwd = ordersFolder(200);
  for (let round = 0; round < 5; round++) {
    const { child, done } = startCli(round === 0 ? EVAL : RESUME, { cwd, env });
    const moment = requests.length + 1 + random() * 120;
    await until(() => requests.length >= moment || child.exitCode !== null);
    child.kill("SIGKILL");
    await done;
    if (round === 0) expect(await cliJson(["runs"], { cwd })).toMatchObject([{ status: "interrupted" }]);
  }
  expectWhole(cwd, await cliJson(RESUME, { cwd, env }), 200);
});

it.each(["rollouts.jsonl", "scores.jsonl", "index.jsonl", "examples.jsonl"])(
  "drill: a torn last line in %s",
  async (file) => {
    const { env } = await openaiStub(ordersAgent);
    const cwd = ordersFolder();
    await cliJson(EVAL, { cwd, env });
    const path = join(onlyRun(cwd), file);
    truncateSync(path, statSync(path).size - 9);
    expect((await cli(["show", "latest"], { cwd })).status).toBe(0);
    expectWhole(cwd, await cliJson(RESUME, { cwd, env }), 8);
    for (let id = 0; id < 8; id++) {
      const { groups } = await cliJson(["show", "latest", `o${id}`], { cwd });
      expect(groups.map(({ members }) => members.length)).toEqual([3]);
    }
  },
);

it("drill: two commands on one run", async () => {
  let hang = true;
  const { env, requests } = await openaiStub((request) => (hang ? undefined : ordersAgent(request)));
  const cwd = ordersFolder();
  const first = startCli(EVAL, { cwd, env });
  await until(() => requests.length > 0);
  expect(await cli(RESUME, { cwd, env })).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("Another command is writing"),
  });
  first.child.kill("SIGINT");
  expect(await first.done).toMatchObject({ status: 1, stderr: expect.stringContaining("rollgym eval --resume") });
  expect(await cliJson(["runs"], { cwd })).toMatchObject([{ status: "stopped" }]);
  hang = false;
  expectWhole(cwd, await cliJson(RESUME, { cwd, env }), 8);
});

it("drill: a task file edited before --resume", async () => {
  const { env } = await openaiStub(ordersAgent);
  const cwd = ordersFolder();
  await cliJson(EVAL, { cwd, env });
  appendFileSync(join(cwd, "shop/shop.ts"), "export const added = 1;\n");
  const { status, stderr } = await cli([...RESUME, "--trials", "4"], { cwd, env });
  expect(stderr).toMatch(/source shop\.ts: was \w+, is now \w+\n {2}trials: was 3, is now 4/);
  expect(status).toBe(2);
});

// A limit on file size fails a write halfway through, as a full disk does, and needs no root.
it.skipIf(process.platform === "win32")("drill: a full disk in eval", async () => {
  const { env } = await openaiStub(ordersAgent);
  const cwd = ordersFolder(200);
  const command = ["-c", 'trap "" XFSZ; ulimit -f 200; exec "$@"', "sh", process.execPath, CLI, ...EVAL];
  const child = spawn("sh", command, { cwd, env: { ...process.env, ...env, ROLLGYM_HOME: "" } });
  const [stderr, [status]] = await Promise.all([text(child.stderr), once(child, "close")]);
  expect([status, stderr]).toEqual([1, expect.stringMatching(/Could not write to .*rollouts\.jsonl/)]);
  expectWhole(cwd, await cliJson(RESUME, { cwd, env }), 200);
});
