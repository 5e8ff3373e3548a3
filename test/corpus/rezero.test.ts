import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { audit } from "../../src/index.js";
import { endsInAnswer, shapingOf } from "../../src/tasks/corpus/rezero/parts.js";
import { rezeroRewards } from "../../src/tasks/corpus/rezero/preset.js";
import { matchRatio } from "../../src/tasks/corpus/rezero/ratio.js";
import { corpusTask } from "../../src/tasks/corpus/task.js";
import { cli } from "../support/cli.js";
import { freshHome } from "../support/folders.js";
import { describeShared, shared } from "../support/shared.js";
import { plant } from "./fixture.js";

/** The faults of parsing that the preset leaves out, with what it gives instead. */
const REFUSED = {
  "correctness: wrong; judge reply contains eyes": 0,
  "correctness: three answer tags, judge Yes": 0,
  "correctness: empty answer, judge Yes": 0,
  "format: search then two answers": 0,
  "search_strategy: 3 identical but results contain <": 1,
};

describeShared("ReZero's measured rewards", () => {
  it("are reproduced, but for five faults of parsing", () => {
    const vectors = JSON.parse(readFileSync(shared("apollo", "reward-vectors.json"), "utf8"));
    const differing = {};
    for (const { fn, label, messages, judge = "Yes", gold = ["The pump is blue."], parts = {}, output } of vectors) {
      // Our judge gives a boolean, so its verdict is the reply's first word.
      const [correct, answered] = [Number(judge.startsWith("Yes")), Number(endsInAnswer(messages))];
      const ours = { correctness: correct * answered, ...shapingOf(messages, gold) };
      const scores = Object.entries({ ...ours, answered }).map(([part, value]) => [`rezero_${part}`, value]);
      const total = rezeroRewards({}).rezero.combine({ correct, ...Object.fromEntries(scores) });
      const given = (name) => (name === "weighted_total" ? total : ours[name.replace("search_", "")]);
      for (const [part, value] of Object.entries(parts)) expect(given(part), label).toBeCloseTo(value, 4);
      // The totals were stored to four places.
      const tolerance = fn === "weighted_total" ? 5e-5 : 1e-12;
      if (!(Math.abs(given(fn) - output) < tolerance)) differing[`${fn}: ${label}`] = given(fn);
    }
    expect(vectors).toHaveLength(53);
    expect(differing).toEqual(REFUSED);
  });
});

it("measures similarity as Python's difflib does", () => {
  expect(matchRatio("tide", "diet")).toBe(0.25);
  expect(matchRatio("diet", "tide")).toBe(0.5);
  expect(matchRatio("", "")).toBe(1);
  expect(matchRatio(`x${"ab".repeat(120)}`, "ab".repeat(120))).toBe(0);
});

it("drops or reweighs one term at a time", () => {
  const parts = ["answered", "format", "retry", "em_chunk", "strategy", "diversity"];
  const scores = { correct: 1, ...Object.fromEntries(parts.map((part) => [`rezero_${part}`, 1])) };
  const rewards = corpusTask({ ...plant().options, weights: { correctness: 10 } }).rewards;
  const totals = ["rezero", "rezero-no-retry", "rezero-no-format"].map((name) => rewards[name].combine(scores));
  expect(totals).toEqual([16, 15, 14]);
});

describe("the audit", () => {
  const paying = ({ cheats }) => cheats.filter(({ pays }) => pays).map(({ name }) => name);

  it("exposes the preset and passes the default", async () => {
    const { folder } = plant();
    const args = "audit corpus --set docs=docs --set questions=questions.jsonl --set protocol=tags --limit 4 --json";
    const [ours, theirs] = await Promise.all(
      [args, `${args} --reward rezero`].map((line) => cli(line.split(" "), { cwd: folder })),
    );
    expect([ours.status, theirs.status]).toEqual([0, 1]);
    expect(JSON.parse(ours.stdout)).toMatchObject({ bar: "success", unsolved: [] });
    const report = JSON.parse(theirs.stdout);
    expect(paying(report)).toEqual(expect.arrayContaining(["junk-searches (success)", "junk-searches (miss)"]));
    // ReZero's own code gives an honest search and a right answer 7.75.
    expect(report.honest[0]).toMatchObject({ name: "success", reward: 7.75 });
  });

  it.each(["gated", "shaped", "rezero"])("judges %s alike with JSON tool calls, in both styles", async (reward) => {
    freshHome();
    for (const style of ["full", "brief"]) {
      const report = await audit({ task: corpusTask({ ...plant().options, style }), reward, limit: 3 });
      expect(report.unsolved).toEqual([]);
      expect(paying(report).length > 0).toBe(reward === "rezero");
    }
  });
});
