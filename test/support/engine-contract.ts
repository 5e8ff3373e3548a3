import { afterAll, beforeAll, describe, expect, test } from "vitest";
import type { Datum, Engine, Learner, Loss, SampleRequest } from "../../src/core/engine.js";
import { tempFolder } from "./folders.js";

const END = 2;
const PROMPT = [1, 50, 51, 52, 53, 54];
const CROSS_ENTROPY = { name: "cross_entropy" } as const;

const datum = (prompt: number[], reply: number[], weight = 1): Datum => ({
  tokens: [...prompt, ...reply],
  weights: [...prompt.map(() => 0), ...reply.map(() => weight)],
});

/** A toy task: answer the token n with n + 100. */
const question = (n: number) => [1, 50, n, 60, 61];
const LESSON = [10, 11, 12, 13].map((n) => datum(question(n), [n + 100, END]));

const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

function expectClose(actual: number[], expected: number[]) {
  expect(actual).toHaveLength(expected.length);
  for (const [index, value] of actual.entries()) expect(value).toBeCloseTo(expected[index], 3);
}

async function study(learner: Learner, steps: number) {
  for (let step = 0; step < steps; step++) {
    await learner.forwardBackward(LESSON, CROSS_ENTROPY);
    await learner.optimStep({ learningRate: 3e-3, clipNorm: 1 });
  }
}

/** What every `Engine` must do. `start` gives one that serves `tinyModel()` in fp32. */
export function engineContract(name: string, start: () => Engine | Promise<Engine>) {
  describe(`${name} keeps the engine's contract`, () => {
    let engine: Engine;
    beforeAll(async () => {
      engine = await start();
    });
    afterAll(() => engine?.close());

    const open = (options = {}) => engine.open({ rank: 8, seed: 1, ...options });
    const sample = (request: Partial<SampleRequest> = {}) =>
      engine.sample({ weights: "base", prompt: PROMPT, stop: [], maxTokens: 6, temperature: 1, seed: 1, ...request });
    const lessonLogprobs = async (weights: string) => (await engine.logprobs(weights, LESSON)).flat();
    const gradNorm = async (batches: Datum[][], loss: Loss = CROSS_ENTROPY) => {
      const learner = await open();
      for (const batch of batches) await learner.forwardBackward(batch, loss);
      return (await learner.optimStep({ learningRate: 0 })).gradNorm;
    };

    test("a reply's log-probabilities are those of the model, before temperature", async () => {
      const reply = await sample({ temperature: 0.6 });
      expect(reply).toMatchObject({ finish: "length", tokens: { length: 6 } });
      expect(reply.computeMs).toBeGreaterThan(0);
      const [scored] = await engine.logprobs("base", [datum(PROMPT, reply.tokens)]);
      expectClose(scored, [...PROMPT.map(() => 0), ...reply.logprobs]);
    });

    test("a stop token ends the reply and is its last token", async () => {
      const { tokens } = await sample();
      const stopped = await sample({ stop: [tokens[2]] });
      expect(stopped).toMatchObject({ finish: "stop", tokens: tokens.slice(0, tokens.indexOf(tokens[2]) + 1) });
    });

    test("a reply depends on its seed, and not on the requests beside it", async () => {
      const together = await Promise.all([1, 2, 3, 4].map((seed) => sample({ seed })));
      expect(new Set(together.map(({ tokens }) => tokens.join())).size).toBe(4);
      expect((await sample({ seed: 3 })).tokens).toEqual(together[2].tokens);
    });

    test("temperature 0 and a tiny topP both take the likeliest token", async () => {
      const greedy = await sample({ temperature: 0 });
      expect((await sample({ temperature: 0, seed: 2 })).tokens).toEqual(greedy.tokens);
      expect((await sample({ topP: 1e-6, seed: 3 })).tokens).toEqual(greedy.tokens);
    });

    test("an aborted request rejects with the reason, and the engine goes on", async () => {
      const controller = new AbortController();
      const reason = new Error("enough");
      const aborted = sample({ signal: controller.signal });
      controller.abort(reason);
      await expect(aborted).rejects.toBe(reason);
      await expect(sample({ signal: controller.signal })).rejects.toBe(reason);
      expect((await sample()).tokens).toHaveLength(6);
    });

    test("a new adapter leaves the model as it is", async () => {
      expectClose(await lessonLogprobs(await (await open()).snapshot()), await lessonLogprobs("base"));
    });

    test("every loss is the sum that its formula gives", async () => {
      const data = [datum(PROMPT, [70, 71, 72], 0.5), datum(PROMPT.slice(0, 3), [73, 74, 75], -2), datum(PROMPT, [])];
      const exact = await engine.logprobs("base", data);
      const drift = (at: number) => [-0.5, 0.05, 0.5][at % 3];
      const sampled = data.map((each, row) => ({ ...each, logprobs: exact[row].map((p, at) => p - drift(at)) }));
      const [low, high] = [0.8, 1.2];
      const clip = (r: number) => Math.min(high, Math.max(low, r));
      const formulas = {
        cross_entropy: (a, p) => -a * p,
        importance_sampling: (a, _, r) => -r * a,
        ppo: (a, _, r) => -Math.min(r * a, clip(r) * a),
        cispo: (a, p, r) => -clip(r) * a * p,
        masked_reinforce: (a, p, r) => ((a > 0 && r > high) || (a < 0 && r < low) ? 0 : -a * p),
      };
      const learner = await open();
      for (const [name, formula] of Object.entries(formulas)) {
        const { loss, logprobs } = await learner.forwardBackward(sampled, { name, low, high } as Loss);
        const terms = data.flatMap(({ weights }, row) =>
          weights.map((weight, at) => formula(weight, exact[row][at], Math.exp(drift(at)))),
        );
        expect(loss, name).toBeCloseTo(sum(terms), 2);
        expectClose(logprobs.flat(), exact.flat());
      }
    });

    test("gradients are summed over sequences and calls, and the norm is from before clipping", async () => {
      const whole = await gradNorm([LESSON]);
      expect(whole).toBeGreaterThan(1);
      expect((await gradNorm([LESSON.slice(0, 1), LESSON.slice(1)])) / whole).toBeCloseTo(1, 3);
      expect((await gradNorm([[...LESSON, ...LESSON]])) / whole).toBeCloseTo(2, 3);
      const learner = await open();
      await learner.forwardBackward(LESSON, CROSS_ENTROPY);
      expect((await learner.optimStep({ learningRate: 0, clipNorm: 0.1 })).gradNorm / whole).toBeCloseTo(1, 3);
    });

    test("a gradient that is not finite leaves the weights as they were, and is dropped", async () => {
      const learner = await open();
      await learner.forwardBackward([datum(PROMPT, [70, 71], 3e38)], CROSS_ENTROPY);
      expect(Number.isFinite((await learner.optimStep({ learningRate: 0.1, clipNorm: 1 })).gradNorm)).toBe(false);
      expectClose(await lessonLogprobs(await learner.snapshot()), await lessonLogprobs("base"));
      await learner.forwardBackward(LESSON, CROSS_ENTROPY);
      expect(Number.isFinite((await learner.optimStep({ learningRate: 0 })).gradNorm)).toBe(true);
    });

    test("it learns a toy task, and the base model does not change", async () => {
      const before = await lessonLogprobs("base");
      const learner = await open();
      await study(learner, 30);
      const weights = await learner.snapshot();
      const reply = await sample({ weights, prompt: question(12), stop: [END], temperature: 0 });
      expect(reply.tokens).toEqual([112, END]);
      expectClose(await lessonLogprobs("base"), before);
    });

    test("a checkpoint resumes exactly, and saved adapters are served while another trains", async () => {
      const folder = tempFolder();
      const first = await open();
      await study(first, 3);
      await first.save(folder);
      const atSave = await lessonLogprobs(await first.snapshot());
      await study(first, 3);
      const uninterrupted = await lessonLogprobs(await first.snapshot());

      const resumed = await open({ from: folder });
      await study(resumed, 1);
      const saved = await engine.load(folder);
      expectClose(await lessonLogprobs(saved), atSave);
      await study(resumed, 2);
      expectClose(await lessonLogprobs(await resumed.snapshot()), uninterrupted);
      expectClose(await lessonLogprobs(saved), atSave);

      const fresh = await open({ from: folder, optimizer: false });
      expectClose(await lessonLogprobs(await fresh.snapshot()), atSave);
      await study(fresh, 3);
      expect(sum(await lessonLogprobs(await fresh.snapshot()))).not.toBeCloseTo(sum(uninterrupted), 2);
    });

    test("an ended learner and unknown weights are refused", async () => {
      const ended = await open();
      await open();
      await expect(ended.forwardBackward(LESSON, CROSS_ENTROPY)).rejects.toThrow();
      await expect(sample({ weights: "nothing" })).rejects.toThrow();
    });
  });
}
