import { expect, test } from "vitest";
import { loadRun } from "../../src/index.js";
import { cli, cliJson } from "../support/cli.js";
import { tempFolder } from "../support/folders.js";
import { openaiStub } from "../support/openai-stub.js";
import { tinyModel } from "../support/tiny-model.js";
import { ranking } from "./support.js";
import { RARE_LETTER, tinyJudge } from "./tiny-judge.js";

// The model is to open its reply with a letter from a to f, which at first it seldom does.
const taskFile = (scorers: string) => `
import { defineTask, judge, ruler } from "rollgym";
const rows = (from, count) => Array.from({ length: count }, (_, n) => ({ n: from + n }));
export default defineTask({
  name: "letters",
  data: { train: rows(0, 32), val: rows(100, 24), test: rows(200, 48) },
  prompt: ({ n }) => "say a word " + n,
  sampling: { maxTokens: 1 },
  scorers: ${scorers},
});`;
const WITH_METRIC = taskFile("{ correct: ({ rollout }) => /^[a-f]/.test(rollout.messages.at(-1).content) }");
const WITHOUT_METRIC = taskFile('{ ruler: ruler({ rubric: "Open with a letter from a to f." }) }');
const isGood = (answer: string) => /^[a-f]/.test(answer);

const SETTINGS = "--steps 12 --validate-every 6 --learning-rate 0.005 --eval-temperature 1".split(" ");
const TRAIN = ["train", "task.ts", "--model", `hf/${tinyModel()}`, ...SETTINGS];

const judgeThat = (fails: (count: number) => boolean) => {
  let count = 0;
  return openaiStub(({ messages }) =>
    fails(count++)
      ? { status: 400 }
      : JSON.stringify(ranking(messages.at(-1).content, (answer) => (isGood(answer) ? 0.9 : 0.1))),
  );
};

test("a model learns from RULER alone, although some groups get no verdict", async () => {
  const judge = await judgeThat((count) => count % 7 === 3);
  const cwd = tempFolder({ "task.ts": WITH_METRIC });
  const result = await cliJson([...TRAIN, "--reward", "ruler", "--judge", "judge"], { cwd, env: judge.env });
  expect(result.test.trained.correct.low).toBeGreaterThan(result.test.base.correct.high);

  const steps = loadRun(`${cwd}/.rollgym/runs/${result.run}`)
    .events()
    .filter(({ type }) => type === "step");
  for (const { scores } of steps) expect(scores.reward).toBe(scores.ruler);
  expect(steps.some(({ metrics }) => metrics.missingRewards === 8)).toBe(true);
  expect(judge.requests.length).toBeLessThanOrEqual(12 * 4);
});

test("a task with no absolute metric is validated by its win rate", async () => {
  const judge = await judgeThat(() => false);
  const cwd = tempFolder({ "task.ts": WITHOUT_METRIC });
  const result = await cliJson([...TRAIN, "--judge", "judge"], { cwd, env: judge.env });
  expect(result.best).toBeGreaterThan(0);
  expect(result.test.trained.win_rate.low).toBeGreaterThan(0.5);
});

test("a judge that keeps failing stops the run", async () => {
  const judge = await judgeThat(() => true);
  const cwd = tempFolder({ "task.ts": WITH_METRIC });
  const { status, stderr } = await cli([...TRAIN, "--reward", "ruler", "--judge", "judge"], { cwd, env: judge.env });
  expect(status).toBe(1);
  expect(stderr).toMatch(/error: .*judge answered 400/);
  expect(judge.requests.length).toBeLessThan(12 * 4);
});

test("the base model, with the adapter off, judges the model that is trained from it", async () => {
  const scorers = `{
    correct: ({ rollout }) => rollout.answer === "${RARE_LETTER}",
    judged: judge({ rubric: "a rare capital letter" }),
    // What the judge's weights say to the agent's kind of prompt, which an adapter would change.
    async judgeSays({ models, signal }) {
      const chat = models.role("judge").open({ seed: 0, signal });
      const { tokens } = await chat({ messages: [{ role: "user", content: "say a word 1" }], temperature: 0, maxTokens: 1 });
      return tokens.sampled[0];
    },
  }`;
  const cwd = tempFolder({ "task.ts": taskFile(scorers) });
  const args = [
    "train",
    "task.ts",
    "--model",
    `hf/${tinyJudge()}`,
    ...SETTINGS,
    "--reward",
    "judged",
    "--judge",
    "base",
  ];
  const { base, trained } = (await cliJson(args, { cwd })).test;
  expect(trained.correct.low).toBeGreaterThan(base.correct.high);
  expect(trained.judged).toEqual(trained.correct);
  expect(base.judged).toEqual(base.correct);
  expect(trained.judgeSays.mean).toBe(base.judgeSays.mean);
});
