import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { localEngine } from "../../src/engines/local/engine.js";
import { workerEnvironment } from "../../src/engines/local/environment.js";
import { Worker } from "../../src/engines/local/worker.js";
import { ensurePython } from "../../src/system/python.js";
import { until } from "../support/cli.js";
import { tinyModel } from "../support/tiny-model.js";

beforeAll(() => ensurePython(workerEnvironment()));

/** A worker that is still starting, and the call that waits for it. */
async function waiting(options = {}) {
  const worker = new Worker({ model: tinyModel(), threads: 1, ...options });
  const failure = worker.call("info", {}).catch((error) => error);
  await until(() => worker.pid);
  return { worker, failure, pid: worker.pid as number };
}

function isRunning(pid: number) {
  try {
    process.kill(pid, 0);
    // An orphan stays a zombie where nothing reaps it, as in many containers.
    return process.platform !== "linux" || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

/** Runs a script in another Node, with `engine` started. It prints the worker's pid when it is ready. */
async function parentRunning(script: string) {
  const module = new URL("../../dist/engines/local/engine.js", import.meta.url);
  const source = `import { localEngine } from "${module}";
    const engine = localEngine(${JSON.stringify(tinyModel())}, { threads: 1 });
    const { pid } = await engine.info();
    ${script};
    console.log(String(pid));`;
  const parent = spawn(process.execPath, ["--input-type=module", "-e", source], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exit = once(parent, "exit");
  return { parent, exit, pid: Number((await once(parent.stdout, "data"))[0]) };
}

test("a dead worker fails the calls that wait, and later ones, with the cause", async () => {
  const { worker, failure, pid } = await waiting();
  process.kill(pid, "SIGKILL");
  expect(await failure).toMatchObject({ name: "FatalError", message: expect.stringMatching(/SIGKILL.*memory/) });
  await expect(worker.call("info", {})).rejects.toBe(await failure);
});

test("a worker that crashes is reported with its last output", async () => {
  const { failure } = await waiting({ threads: "many" });
  expect((await failure).message).toMatch(/exited with status 1[\s\S]*set_num_threads/);
});

test.skipIf(process.platform === "win32")("a frozen worker is found out and ended", async () => {
  const { failure, pid } = await waiting({ hungAfterSeconds: 1 });
  process.kill(pid, "SIGSTOP");
  expect(await failure).toMatchObject({ name: "FatalError", message: expect.stringMatching(/hung/) });
  await until(() => !isRunning(pid));
});

test("closing fails the calls that wait and leaves no process", async () => {
  const { worker, failure, pid } = await waiting();
  await worker.close();
  expect((await failure).message).toMatch(/closed/);
  expect(isRunning(pid)).toBe(false);
});

test("options are checked before anything starts", () => {
  expect(() => localEngine("any/model", { threads: 0 })).toThrow(/threads/);
  expect(() => localEngine("any/model", { precision: "fp8" })).toThrow(/precision/);
});

test("an idle worker does not keep Node alive, and ends with it", async () => {
  const { exit, pid } = await parentRunning("");
  expect(await exit).toEqual([0, null]);
  await until(() => !isRunning(pid));
});

test("a worker ends when its parent is killed in the middle of a computation", async () => {
  const { parent, pid } = await parentRunning(`
    engine.sample({ weights: "base", prompt: [1], stop: [], maxTokens: 1e9, temperature: 1, seed: 1 });
    while ((await engine.info()).samplerTokens === 0)`);
  expect(isRunning(pid)).toBe(true);
  parent.kill("SIGKILL");
  await until(() => !isRunning(pid));
});
