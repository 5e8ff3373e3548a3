import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { localEngine } from "../../src/engines/local/engine.js";
import { skyrlEngine } from "../../src/engines/skyrl/engine.js";
import { cliJson } from "../support/cli.js";
import { engineContract } from "../support/engine-contract.js";
import { tempFolder } from "../support/folders.js";
import { tinyModel } from "../support/tiny-model.js";
import { eventsOf } from "../train/support.js";
import { startSkyrl } from "./server.js";

const CROSS_ENTROPY = { name: "cross_entropy" };
const DATA = [
  { tokens: [1, 50, 51, 70, 71, 72], weights: [0, 0, 0, 0.5, 0.5, 0.5] },
  { tokens: [1, 50, 73, 74, 60, 61, 75, 76, 77], weights: [0, 0, -2, -2, 0, 0, 1, -1, 0] },
  { tokens: [1, 52, 78], weights: [0, 0, 3] },
];

/** The warm start teaches three colors alike, so only RL can teach which one is right. */
const COLOR_TASK = `import { defineTask } from "rollgym";

const rows = (split, count) => Array.from({ length: count }, (_, index) => ({ name: split + index }));

export default defineTask({
  name: "color",
  data: { train: rows("train", 16), val: rows("val", 16), test: rows("test", 48) },
  prompt: () => "say a color",
  demonstrate: ({ random }) => ["red", "green", "blue"][Math.floor(random() * 3)],
  scorers: { correct: ({ rollout }) => rollout.answer === "green" },
  reward: { correct: 1 },
  sampling: { maxTokens: 6 },
});
`;

const CONFIG = `task: task.ts
model: hf/${tinyModel()}
backend: skyrl
rank: 8
warm_episodes: 128
warm_batch: 8
warm_learning_rate: 5e-3
learning_rate: 1e-3
groups_per_step: 2
steps: 8
eval_temperature: 1
`;

let server: Awaited<ReturnType<typeof startSkyrl>>;
beforeAll(async () => {
  server = await startSkyrl(tinyModel(), tempFolder());
});
afterAll(() => server?.kill());

const connect = () => skyrlEngine(tinyModel(), { url: server.url });
const closedAfterTest = (engine) => {
  onTestFinished(() => engine.close());
  return engine;
};
const logprobsOf = async (engine, weights) => (await engine.logprobs(await weights, DATA)).flat();
const near = (values: number[]) => values.map((value) => expect.closeTo(value, 3));

async function step(learner, data, options, loss = CROSS_ENTROPY) {
  await learner.forwardBackward(data.slice(0, 1), loss);
  await learner.forwardBackward(data.slice(1), loss);
  return (await learner.optimStep(options)).gradNorm;
}

test("gradient norms, clipping, Adam and the downloaded adapter agree with the local engine", async () => {
  const [remote, local] = [connect(), localEngine(tinyModel(), { precision: "fp32", threads: 1 })].map(closedAfterTest);
  const [start, end] = [tempFolder(), tempFolder()];
  const theirs = await remote.open({ rank: 8, seed: 1 });
  await theirs.save(start);
  const ours = await local.open({ rank: 8, seed: 1, from: start, optimizer: false });

  // JAX ties the A matrices of q, k and v, so the two are the same model only while B is 0 and A has no gradient.
  const exact = await local.logprobs("base", DATA);
  const data = DATA.map((each, row) => ({ ...each, logprobs: exact[row].map((p, at) => p + 0.4 * ((at % 3) - 1)) }));
  for (const name of ["cross_entropy", "importance_sampling", "ppo", "cispo", "masked_reinforce"]) {
    const [options, loss] = [
      { learningRate: 0, clipNorm: 1 },
      { name, low: 0.8, high: 1.2 },
    ];
    const [a, b] = await Promise.all([theirs, ours].map((learner) => step(learner, data, options, loss)));
    expect(b).toBeGreaterThan(5);
    expect(a / b, name).toBeCloseTo(1, 4);
  }

  // Those five clipped gradients are in the moments. Unclipped, they would drown this one.
  const faint = DATA.map(({ tokens, weights }) => ({ tokens, weights: weights.map((weight) => weight ** 2 / 1000) }));
  await Promise.all([theirs, ours].map((learner) => step(learner, faint, { learningRate: 3e-3, clipNorm: 1 })));
  const trained = await logprobsOf(remote, theirs.snapshot());
  expect(trained).not.toEqual(near(exact.flat()));
  expect(await logprobsOf(local, ours.snapshot())).toEqual(near(trained));

  await step(theirs, DATA, { learningRate: 3e-3 });
  await theirs.save(end);
  expect(await logprobsOf(local, local.load(end))).toEqual(near(await logprobsOf(remote, theirs.snapshot())));
});

engineContract("SkyRL on JAX", connect);

test("reward rises in a short training run, and the local engine runs the result", async () => {
  const cwd = tempFolder({ "task.ts": COLOR_TASK, "config.yaml": CONFIG });
  const { run, test } = await cliJson(["train", "--skyrl-url", server.url], { cwd });
  expect(eventsOf(cwd, run, "step")[0].metrics.mismatch).toBeLessThan(1e-3);
  expect(test.warm.correct.mean).toBeLessThan(0.55);
  expect(test.trained.correct.mean).toBeGreaterThan(0.8);
  const local = ["--backend", "local", "--precision", "fp32", "--threads", "1", "--temperature", "0"];
  expect((await cliJson(["eval", "--model", `run/${run}`, ...local], { cwd })).scores.correct.mean).toBe(1);
});

test("kill -9 of the server in the middle of a step loses nothing", async () => {
  const [engine, folder] = [closedAfterTest(connect()), tempFolder()];
  const options = { learningRate: 3e-3, clipNorm: 1 };
  const learner = await engine.open({ rank: 8, seed: 1 });
  await step(learner, DATA, options);
  await learner.save(folder);
  await step(learner, DATA, options);
  await learner.forwardBackward(DATA, CROSS_ENTROPY);
  await server.kill();
  await Promise.all([learner.optimStep(options), server.start()]);
  const survived = await logprobsOf(engine, learner.snapshot());

  const resumed = await engine.open({ rank: 8, seed: 1, from: folder });
  await step(resumed, DATA, options);
  await step(resumed, DATA, options);
  expect(await logprobsOf(engine, resumed.snapshot())).toEqual(near(survived));
});
