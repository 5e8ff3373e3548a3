import fc from "fast-check";
import { expect, it } from "vitest";
import { assignAdvantages } from "../../src/train/advantages.js";
import { batchMetrics, isTied } from "../../src/train/batch.js";
import { drawBatch, rateShare } from "../../src/train/schedule.js";
import { resolveSettings } from "../../src/train/settings.js";
import { referenceOn, toSequences, updatePolicy } from "../../src/train/update.js";

/** A scored rollout whose tool results are the token 0, and whose replies are one token each, of log-probability -token. */
function rollout(reward: number | null, ...replies: number[]) {
  const traces = replies.map((token, index) => {
    const prompt = [9, ...replies.slice(0, index).flatMap((earlier) => [earlier, 0])];
    return { reply: { tokens: { prompt, sampled: [token], logprobs: [-token], historyBreak: false } } };
  });
  return {
    rollout: { id: `${reward} ${replies}`, traces, messages: [], calls: [], stop: "answered" },
    scores: { reward: { value: reward } },
  };
}

const groupsOf = (groups) => groups.map((members) => ({ members }));
const settingsOf = (settings) => resolveSettings({ scale: "none", ...settings }, 0);
const close = (rows: number[][]) => rows.map((row) => row.map((value) => expect.closeTo(value, 4)));

async function advantagesOf(groups, settings, references = {}) {
  const { trajectories } = await assignAdvantages(groupsOf(groups), settingsOf(settings), references);
  return trajectories.map(({ turns }) => turns.flatMap(({ advantages }) => advantages));
}

/** What the learner is sent. */
async function update(groups, settings, references = {}) {
  const sent = [];
  const learner = {
    async forwardBackward(data, loss) {
      sent.push({ data, loss });
      return { loss: 0, logprobs: data.map(({ logprobs }) => logprobs.map((value) => value && value - 0.25)) };
    },
    optimStep: async () => ({ gradNorm: 1 }),
  };
  const result = await updatePolicy(groupsOf(groups), {
    learner,
    settings: settingsOf(settings),
    learningRate: 1,
    references,
  });
  return { ...result, sent };
}

it("scales by the group's deviation, the batch's, or not at all", async () => {
  const groups = [
    [rollout(0, 1), rollout(1, 2)],
    [rollout(0, 1), rollout(4, 2)],
  ];
  const first = async (scale) => (await advantagesOf(groups, { scale })).slice(0, 2);
  expect(await first("none")).toEqual([[-0.5], [0.5]]);
  expect(await first("group")).toEqual(close([[-1], [1]]));
  // numpy.std([0, 1, 0, 4])
  expect(await first("batch")).toEqual(close([[-0.5 / 1.63936], [0.5 / 1.63936]]));
});

const PARTING = [rollout(1, 1, 3, 7), rollout(0, 1, 4, 7), rollout(0, 2, 5), rollout(0, 2, 5)];

it("by turn, credits only the turns at which rollouts parted", async () => {
  expect(await advantagesOf([PARTING], { baseline: "turn" })).toEqual([
    [0.25, 0.5, 0],
    [0.25, -0.5, 0],
    [-0.25, 0],
    [-0.25, 0],
  ]);
  expect((await update([PARTING], { baseline: "turn" })).metrics.creditedTurns).toBe(0.6);
});

it("by group and turn together, credits the answer that a rollout reached alone", async () => {
  expect(await advantagesOf([PARTING], { baseline: "both" })).toEqual([
    [0.5, 0.625, 0.375],
    [0, -0.375, -0.125],
    [-0.25, -0.125],
    [-0.25, -0.125],
  ]);
});

it("calls rewards tied that differ only by rounding", () => {
  const tied = (...rewards) => isTied(rewards.map((reward) => rollout(reward)));
  expect([tied(0.1 + 0.2, 0.3), tied(0.3, 0.301)]).toEqual([true, false]);
});

it("leaves a missing reward out of the baseline and of the update", async () => {
  expect(await advantagesOf([[rollout(1, 1), rollout(null, 2), rollout(0, 3)]], {})).toEqual([[0.5], [-0.5]]);
});

it("by turn, the advantages at any one prompt cancel", async () => {
  const replies = fc.array(fc.integer({ min: 1, max: 2 }), { minLength: 1, maxLength: 4 });
  const property = fc.asyncProperty(fc.array(fc.tuple(fc.nat(3), replies), { minLength: 2 }), async (drawn) => {
    const group = drawn.map(([reward, tokens]) => rollout(reward, ...tokens));
    const { trajectories } = await assignAdvantages(groupsOf([group]), settingsOf({ baseline: "turn" }), {});
    const totals = new Map();
    for (const { prompt, advantages } of trajectories.flatMap(({ turns }) => turns))
      totals.set(`${prompt}`, (totals.get(`${prompt}`) ?? 0) + advantages[0]);
    for (const total of totals.values()) expect(total).toBeCloseTo(0, 6);
  });
  await fc.assert(property, { seed: 1 });
});

/** A model that gives every token a log-probability of -2, and the prompt's positions 0, as an engine does. */
const even = referenceOn({ logprobs: async (_, data) => data.map(({ weights }) => weights.map((w) => -2 * w)) }, "");
const TIED = [rollout(1, 1), rollout(1, 4)];

it("KL takes from the tokens that have grown likelier since checkpoint 0, in tied groups too", async () => {
  // The log-ratios are 1 and -2, and their mean -0.5.
  expect(await advantagesOf([TIED], { kl: 0.1 }, { start: even })).toEqual(close([[-0.15], [0.15]]));
});

it("a teacher pays each token what it finds it likelier than the student did, alone or beside the reward", async () => {
  const groups = [TIED, [rollout(1, 3), rollout(0, 1), rollout(null, 2)]];
  expect(await advantagesOf(groups, {}, { teacher: even })).toEqual([[-1], [2], [1], [-1], [0]]);
  expect(await advantagesOf(groups, { teacherWeight: 0.5 }, { teacher: even })).toEqual([[-0.5], [1], [1], [-1]]);
});

it("a teacher whose engine gives its likeliest tokens teaches them all, by their probabilities", async () => {
  const distributions = async (_, data) =>
    data.map(({ tokens, weights }) => ({
      logprobs: weights.map((weight) => weight * Math.log(0.25)),
      alternatives: [{ position: tokens.length - 1, token: 8, weight: 0.75 }],
    }));
  const teacher = referenceOn({ distributions }, "", 2);
  const { sent, metrics } = await update([[rollout(0, 1, 3)]], {}, { teacher });
  expect(sent[0].data).toEqual([
    {
      tokens: [9, 1, 0, 3],
      weights: [0, 0.125, 0, 0.125],
      logprobs: [0, -1, 0, -3],
      alternatives: [1, 3].map((position) => ({ position, token: 8, weight: 0.375 })),
    },
  ]);
  expect(metrics.teacherKl).toBeCloseTo(-2 - Math.log(0.25));
});

it("throws where a reference's log-probabilities do not line up", async () => {
  const teacher = async (turns) => turns.map(() => ({ logprobs: [] }));
  await expect(advantagesOf([TIED], {}, { teacher })).rejects.toThrow(/line up have 1 and 0/);
});

it.each([
  ["maskCutOff", { stop: "max_tokens" }],
  ["maskVoid", { messages: [{ role: "tool", error: "bad_arguments" }] }],
])("%s trains nothing on such a rollout, which still counts in the baseline", async (mask, flaw) => {
  const flawed = rollout(0, 2);
  Object.assign(flawed.rollout, flaw);
  expect(await advantagesOf([[rollout(1, 1), flawed]], { [mask]: true })).toEqual([[0.5]]);
  expect(await advantagesOf([[rollout(1, 1), flawed]], {})).toEqual([[0.5], [-0.5]]);
});

it("sends a mean over sampled tokens, with no weight on prompts and tool results", async () => {
  const { sent, metrics } = await update([[rollout(1, 1, 3), rollout(0, 2, 4)]], {});
  expect(sent).toEqual([
    {
      loss: { name: "importance_sampling" },
      data: [
        { tokens: [9, 1, 0, 3], weights: [0, 0.125, 0, 0.125], logprobs: [0, -1, 0, -3] },
        { tokens: [9, 2, 0, 4], weights: [0, -0.125, 0, -0.125], logprobs: [0, -2, 0, -4] },
      ],
    },
  ]);
  expect(metrics).toMatchObject({ trainedTokens: 4, mismatch: 0.25 });
});

it("takes a smaller step where most groups are tied", async () => {
  const { sent } = await update([[rollout(1, 1), rollout(0, 2)], TIED, TIED, TIED], {});
  expect(sent[0].data.map(({ weights }) => weights[1])).toEqual([0.25 / 4, -0.25 / 4]);
});

it("clips the ratio where a batch is used twice", async () => {
  const { sent } = await update([[rollout(1, 1), rollout(0, 2)]], { updatesPerBatch: 2 });
  expect(sent.map(({ loss }) => loss)).toEqual(new Array(2).fill({ name: "ppo", low: 0.8, high: 1.2 }));
});

it("gives a wider model a lower rate, unless one is set", () => {
  const rates = [576, 2048, 2560].map((width) => resolveSettings({}, width).learningRate);
  expect(rates[0]).toBeGreaterThan(rates[1]);
  expect(rates[2]).toBe(1e-5);
  expect(resolveSettings({ learningRate: 0.5 }, 576).learningRate).toBe(0.5);
});

it("keeps one sequence until the history is rewritten", () => {
  const turns = rollout(0, 1, 2, 3).rollout.traces.map(({ reply }) => reply.tokens);
  const rewritten = { prompt: [8, 8], sampled: [4], logprobs: [-4], historyBreak: true };
  const credited = [...turns, rewritten].map((turn, index) => ({ ...turn, advantages: [[0.5, 2, 0, 1][index]] }));
  expect(toSequences(credited)).toEqual([
    { tokens: [9, 1, 0, 2], weights: [0, 0.5, 0, 2], logprobs: [0, -1, 0, -2] },
    { tokens: [8, 8, 4], weights: [0, 0, 1], logprobs: [0, 0, -4] },
  ]);
  expect(() => toSequences([{ ...rewritten, advantages: [1, 1] }])).toThrow(/one advantage/);
});

it("measures how much replies repeat themselves", () => {
  const members = [rollout(0, 1), rollout(1, 1)];
  members[0].rollout.traces[0].reply.tokens.sampled = [5, 6, 5, 6, 5];
  expect(batchMetrics([{ members }]).repetition).toBe(0.5);
});

it("draws full batches with no example twice, and every example in the first epoch", () => {
  const sizes = fc.integer({ min: 1, max: 30 });
  const property = fc.property(sizes, sizes, fc.nat(), (count, size, seed) => {
    const examples = Array.from({ length: count }, (_, index) => index);
    const seen = [];
    for (let next = 0; next < 2 * count; ) {
      const { batch, position } = drawBatch(examples, { position: next, size, seed });
      expect(new Set(batch).size).toBe(Math.min(size, count));
      seen.push(...batch);
      next = position;
    }
    expect(seen.slice(0, count).sort((a, b) => a - b)).toEqual(examples);
  });
  fc.assert(property, { seed: 1 });
});

it.each([
  ["constant", 2, [0.5, 1, 1, 1]],
  ["linear", 0, [1, 0.75, 0.5, 0.25]],
  ["taper", 0, [1, 1, 1, 0.5]],
  ["cosine", 0, [1, 0.85355, 0.5, 0.14645]],
] as const)("follows the %s schedule", (schedule, warmupSteps, shares) => {
  expect([[1, 2, 3, 4].map((step) => rateShare(step, 4, { schedule, warmupSteps }))]).toEqual(close([[...shares]]));
});
