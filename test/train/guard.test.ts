import { beforeAll, expect, it, vi } from "vitest";
import { loadRun } from "../../src/index.js";
import { hackingAlarm, newAlarms } from "../../src/train/guard.js";
import { formatTrainResult } from "../../src/train/result-text.js";
import { freshHome } from "../support/folders.js";
import { rows, trainWith } from "./scripted.js";

beforeAll(() => void freshHome());

it("goes back to the best checkpoint with a lower rate, and carries on", async () => {
  const { result, rates } = await trainWith((step, rate) => (step > 2 && rate === 1 ? 0.1 : 0.7));
  expect(result).toMatchObject({ steps: 8, best: 8, rollbacks: 1, alarms: [{ signal: "collapse", step: 4 }] });
  expect(rates).toEqual([1, 1, 1, 1, ...new Array(6).fill(0.25)]);
});

it("gives up after a bounded number of non-finite losses, on its best checkpoint", async () => {
  const { result, rates } = await trainWith((step) => (step > 2 ? Number.NaN : 0.8));
  expect(rates).toEqual([1, 1, 1, 0.25, 0.0625]);
  expect(result).toMatchObject({
    steps: 2,
    best: 2,
    ended: expect.stringContaining("collapse"),
    test: { trained: { correct: { mean: 0.8 } } },
  });
});

it("stops early when validation brings no gain", async () => {
  const { result } = await trainWith((step) => (step === 2 ? 0.8 : 0.7), { patience: 2 });
  expect(result).toMatchObject({ steps: 6, best: 2, alarms: [], ended: expect.stringContaining("Stopped early") });
});

it("warns when the reward rises and the metric does not", async () => {
  const scorers = { correct: () => false, padding: ({ rollout }) => rollout.answer === "42" };
  const { result } = await trainWith(() => 0.92, {}, { scorers, reward: { padding: 1 } });
  expect(result.alarms).toMatchObject([{ signal: "rewardHacking", step: 6 }]);
});

it("says why a step trained nothing, and refills tied groups when asked", async () => {
  const { events, rates } = await trainWith(() => 0, { steps: 1, refill: 2 }, { scorers: { correct: () => true } });
  expect(rates).toEqual([]);
  expect(events.find(({ type }) => type === "step")).toMatchObject({
    metrics: { groups: 12, tiedGroups: 12 },
    skipped: "in 12 of 12 groups every rollout got the same reward",
  });
});

it("stops when rewards keep failing, with the cause", async () => {
  const scorers = { correct: () => true, judged: () => Promise.reject(new Error("the judge is down")) };
  await expect(trainWith(() => 0, {}, { scorers, reward: { judged: 1 } })).rejects.toThrow(
    /3 steps running.*the judge is down/,
  );
});

it("holds whole sources out where there is no val split", async () => {
  const fields = { data: { train: rows("train") }, source: ({ question }) => `thread ${Math.floor(question / 5)}` };
  const run = loadRun((await trainWith(() => 0.7, { steps: 15 }, fields)).result.run);
  const sourcesIn = (kind) =>
    new Set(
      run
        .passes()
        .filter((pass) => pass.startsWith(kind))
        .flatMap((pass) => [...run.groups(pass)].map(({ example }) => fields.source(example.row))),
    );
  const [trained, held] = [sourcesIn("train"), sourcesIn("val")];
  expect([held.size, trained.size, new Set([...held, ...trained]).size]).toEqual([3, 9, 12]);
});

it.each([
  ["entropy", 0.4, 2.5],
  ["goodLogprob", -0.3, -2],
  ["voidShare", 0.05, 0.6],
  ["cutOffShare", 0, 0.5],
  ["mismatch", 0.02, 0.5],
  ["gradNorm", 2, 50],
  ["entropy", 0.26, 0.41],
  ["repetition", 0.02, 0.3],
])("tells once of a change in %s", (signal, healthy, sick) => {
  const readings = Array.from({ length: 20 }, (_, step) => ({ metric: 0.1, [signal]: step < 9 ? healthy : sick }));
  const told = readings.map((_, step) => newAlarms(readings.slice(0, step + 1)).map((alarm) => alarm.signal));
  expect([told.slice(0, 9).flat(), told.flat()]).toEqual([[], [signal]]);
});

it("catches a model that trades exact calls for partial credit, as one did on Snips", () => {
  // The shape of that run: the reward rose from 0.3 to 0.5, most groups tied, and exact calls fell from 8% to 4%.
  const history = Array.from({ length: 80 }, (_, step) => ({
    reward: 0.3 + 0.2 * Math.min(1, step / 40) + 0.06 * Math.sin(step * 2),
    metric: 0.05,
    groups: 12,
    tiedGroups: Math.min(10, Math.floor(step / 4)),
    entropy: Math.max(0.05, 0.4 - step / 100),
  }));
  const validations = [0.08, 0.07, 0.05, 0.04, 0.04].map((mean, index) => ({
    step: 20 * index,
    metric: { mean, low: mean - 0.03, high: mean + 0.05 },
    reward: { mean: 0.47, low: 0.42, high: 0.52 },
  }));
  const hacking = validations.flatMap(
    ({ step }, index) => hackingAlarm(history.slice(0, step), validations.slice(0, index + 1), "exact") ?? [],
  );
  expect(hacking).toMatchObject([
    {
      message: expect.stringMatching(
        /rising but exact on validation is worse.*longer warm start.*give exact more weight/,
      ),
    },
  ]);
  expect(history.flatMap((_, step) => newAlarms(history.slice(0, step + 1)))).toMatchObject([
    { signal: "rewardSpread", message: expect.stringMatching(/were tied.*settled on one way of failing/) },
  ]);

  const flat = history.map((step, index) => ({ ...step, reward: 0.3 + 0.06 * Math.sin(index * 2) }));
  expect(hackingAlarm(flat.slice(0, 40), validations.slice(0, 3), "exact")).toBeUndefined();
});

it("claims no gain where step 0 is kept, and tests the last checkpoint instead", async () => {
  const { result } = await trainWith(() => 0.5);
  expect(result).toMatchObject({ best: 0, steps: 8, gain: undefined, lastGain: { diff: expect.closeTo(-0.1) } });
  expect(result.test).toMatchObject({ trained: { correct: { mean: 0.6 } }, last: { correct: { mean: 0.5 } } });
  const tests = loadRun(result.run)
    .passes()
    .filter((pass) => pass.startsWith("test/"));
  expect(tests).toEqual(["test/trained", "test/last"]);
  expect(formatTrainResult(result)).toMatch(/base +last step\n.*RL did not help.*step 8 changed correct by -0.100/s);
});

it("picks the checkpoint with the least of a metric of which less is better", async () => {
  const scorers = { wrong: ({ rollout }) => rollout.answer !== "42" };
  const { result } = await trainWith((step) => (step === 4 ? 0.9 : 0.7), {}, { scorers, lowerIsBetter: ["wrong"] });
  expect(result).toMatchObject({ best: 4, gain: { diff: expect.closeTo(-0.3) } });
});

it("says what gain the validation set can show, and warns of a small one", async () => {
  const stderr = vi.spyOn(process.stderr, "write");
  await trainWith(() => 0.7, { steps: 1 });
  await trainWith(() => 0.7, { steps: 1, valSize: 16 });
  const said = stderr.mock.calls.join("");
  stderr.mockRestore();
  expect(said).toContain("60 validation examples can show a gain of about 18 points in a pass rate.");
  expect(said).toMatch(/16 validation examples can show a gain of about 35 points.*Validate on 32 or more/);
});

it("spends most rollouts on examples that are neither always failed nor always passed", async () => {
  const correct = ({ example, rollout }) => (example.question < 15 ? rollout.answer === "42" : example.question < 40);
  const tiedLate = async (curriculum) => {
    const settings = { steps: 18, groupsPerStep: 10, validateEvery: 18, curriculum };
    const { events } = await trainWith(() => 0.6, settings, { scorers: { correct } });
    const late = events.filter(({ type, step }) => type === "step" && step > 6);
    return late.reduce((sum, { metrics }) => sum + metrics.tiedGroups, 0) / 120;
  };
  expect(await tiedLate(false)).toBeGreaterThan(0.7);
  expect(await tiedLate(true)).toBeLessThan(0.5);
});
