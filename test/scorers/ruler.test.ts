import { describe, expect, test } from "vitest";
import { planScoring } from "../../src/core/score-group.js";
import { winRate } from "../../src/eval/win-rate.js";
import { ruler } from "../../src/index.js";
import { withRewardStrategy } from "../../src/scorers/strategies.js";
import { materialOf, ranking, rolloutOf, scoresOf, scriptedJudge, signal, taskWith } from "./support.js";

const fair = () => scriptedJudge(({ text }) => ranking(text, Number));
const group = (...answers: string[]) => answers.map((answer) => rolloutOf(answer));
const scorers = { ruler: ruler() };
const values = (scores, name = "ruler") => scores.map((score) => score[name].value);

describe("ruler", () => {
  test("makes one call a group, sends what is shared once, and matches scores by id", async () => {
    const { models, requests } = scriptedJudge(({ text }) => ({ scores: ranking(text, Number).scores.reverse() }));
    const own = { ruler: ruler({ rubric: (example) => `Be ${example.tone}` }) };
    const scores = await scoresOf({ scorers: own }, { tone: "terse" }, group("0.1", "0.9", "0.4", "0.9"), models);
    expect(values(scores)).toEqual([0.1, 0.9, 0.4, 0.9]);
    expect(scores[2].ruler.reason).toBe("It said 0.4");
    expect(requests).toHaveLength(1);
    expect(requests[0].text.split("The question")).toHaveLength(2);
    expect(requests[0].messages[0].content).toContain("Be terse");
    expect(Object.keys(materialOf(requests[0].text))).toEqual(["context", "attempt_1", "attempt_2", "attempt_3"]);
  });

  test("a judge that favours the first place favours no trial", async () => {
    const { models } = scriptedJudge(() => ({
      scores: [1, 2, 3, 4].map((id) => ({ id, explanation: "", score: Number(id === 1) })),
    }));
    const wins = [0, 0, 0, 0];
    for (let n = 0; n < 400; n++) {
      wins[values(await scoresOf({ scorers }, {}, group("a", "b", "c", "d"), models)).indexOf(1)]++;
    }
    for (const count of wins) expect(Math.abs(count - 100)).toBeLessThan(30);
  });

  test("identical rollouts tie with no call, unless they ended differently", async () => {
    const { models, requests } = fair();
    expect(values(await scoresOf({ scorers }, {}, group("1", "1"), models))).toEqual([0.5, 0.5]);
    expect(requests).toHaveLength(0);
    await scoresOf({ scorers }, {}, [rolloutOf("1"), rolloutOf("1", { stop: "max_tokens" })], models);
    expect(requests).toHaveLength(1);
  });

  test("a failed rollout is not ranked, nor is one that is left alone", async () => {
    const failed = () => rolloutOf(null, { stop: "error", fault: "provider" });
    expect(values(await scoresOf({ scorers }, {}, [failed(), ...group("0", "1")], fair().models))).toEqual([
      null,
      0,
      1,
    ]);
    expect(values(await scoresOf({ scorers }, {}, [failed(), ...group("1")], fair().models))).toEqual([null, null]);
  });

  test.each([
    [[1], 0.5, "1 scores for 2 attempts"],
    [[1, 1], 0.5, "ids were 1, 1"],
    [[0, 1], 0.5, "ids were 0, 1"],
    [[1, 2], 1.5, "score"],
    [[1, 2], -0.1, "score"],
  ])("ids %j with the score %d leave the whole group missing", async (ids, score, problem) => {
    const { models, requests } = scriptedJudge(() => ({ scores: ids.map((id) => ({ id, explanation: "", score })) }));
    const scores = await scoresOf({ scorers }, {}, group("a", "b"), models);
    expect(values(scores, "reward")).toEqual([null, null]);
    expect(scores[0].ruler.error).toContain(problem);
    expect(requests).toHaveLength(3);
  });
});

describe("withRewardStrategy", () => {
  const plain = { correct: ({ rollout }) => rollout.answer === "0.8", brief: () => 0.5 };
  const formula = (factor: number) => ({
    uses: ["correct"],
    combine: factor === 2 ? ({ correct }) => 2 * correct : ({ correct }) => 3 * correct,
  });

  test.each([
    ["ruler", {}, [0.2, 0.8]],
    ["mix", {}, [0.1, 0.9]],
    ["combined", { rewards: { independent: { correct: 0.5, brief: 0.4 } } }, [0.2, 0.75]],
    ["mix", { reward: formula(2) }, [0.1, 1.4]],
    ["mix", { scorers: { ...plain, rank: ruler() }, reward: { rank: 1 } }, [0.1, 0.9]],
    ["mix", { rewards: { mix: { brief: 2 } } }, [1, 1]],
    ["brief", {}, [0.5, 0.5]],
  ])("%s, case %#", async (name, parts, expected) => {
    const task = withRewardStrategy(taskWith({ scorers: plain, ...parts }), name);
    const { models, requests } = fair();
    const rewards = values(await scoresOf(task, {}, group("0.2", "0.8"), models), "reward");
    expect(rewards).toEqual(expected.map((value) => expect.closeTo(value, 12)));
    expect(requests.length).toBeLessThan(2);
    expect(planScoring(task, models).metric).toBe("correct");
  });

  test("a mix's version follows the formula inside it", () => {
    const version = (factor: number) =>
      planScoring(withRewardStrategy(taskWith({ scorers: plain, reward: formula(factor) }), "mix"), fair().models)
        .reward.version;
    expect(version(2)).not.toBe(version(3));
  });

  test("explains an unknown name and a mix with nothing", () => {
    expect(() => withRewardStrategy(taskWith({ scorers: plain }), "rular")).toThrow('Did you mean "ruler"?');
    expect(() => withRewardStrategy(taskWith({ scorers }), "mix")).toThrow("no other score");
  });
});

describe("winRate", () => {
  const pass = (answers: Record<string, string[]>) =>
    Object.entries(answers).map(([id, texts]) => ({
      example: { id, row: {} },
      members: texts.map((text, trial) => ({ rollout: rolloutOf(text, { trial }), scores: {}, calls: [] })),
    }));
  const task = taskWith({ scorers: { rank: ruler({ rubric: "Higher is better" }) } });
  const first = pass({ win: ["0.2"], loss: ["0.9"], same: ["0.5"], mixed: ["0.1", "0.6"], bad: ["0.3"] });
  const current = pass({ win: ["0.3"], loss: ["0"], same: ["0.5"], mixed: ["0.4", "0.6"], bad: ["x"], new: ["1"] });

  test("gives a value an example, missing where the judge or the baseline is", async () => {
    const { models, requests } = fair();
    const { examples, calls } = await winRate({ task, current, first, models, signal });
    expect(examples.map(({ value }) => value)).toEqual([1, 0, 0.5, 0.75, null, null]);
    expect(calls).toHaveLength(2 + 2 + 0 + 2 + 6);
    expect(requests[0].text).toContain("Higher is better");
  });

  test("a judge that always prefers the first place gives 0.5", async () => {
    const { models } = scriptedJudge(() => ({ scores: [1, 2].map((id) => ({ id, explanation: "", score: 1 / id })) }));
    const { examples } = await winRate({ task, current: current.slice(0, 5), first, models, signal });
    expect(examples.map(({ value }) => value)).toEqual([0.5, 0.5, 0.5, 0.5, 0.5]);
  });
});
