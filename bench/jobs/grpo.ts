import assert from "node:assert/strict";
import { type Job, median, roundsAt } from "../job.js";
import { child, measure, resultOf } from "../measure.js";
import { runTrl, writeWorkload } from "../trl.js";
import { randomSteps, type Trained } from "../workload.js";

const GROUPS = 2;

/** A whole step: sampling, the gradient and the update. Our memory is that of Node and the worker together. */
export const grpoJob =
  (turns: number): Job =>
  async (options) => {
    const { folder, scale, seed } = options;
    const warmUp = randomSteps({ steps: 1, groups: GROUPS, turns }, -seed);
    const timed = randomSteps({ steps: roundsAt(scale), groups: GROUPS * scale, turns }, seed);
    await writeWorkload(options, [...warmUp, ...timed]);
    const measured = await measure(child("grpo"), folder);
    const ours = resultOf<Trained>(measured);
    const theirs = scale === 1 ? await runTrl(folder, turns === 1 ? 16 : 8) : undefined;
    if (theirs) assert.deepEqual(ours.tokens, theirs.tokens, "Both train on as many tokens.");
    const timeOf = ({ seconds }: Trained) => median(seconds.slice(1));
    return [
      { what: "time", unit: "s", ours: timeOf(ours), peer: theirs && { name: "TRL", value: timeOf(theirs) } },
      {
        what: "peak memory",
        unit: "MB",
        ours: measured.megabytes,
        peer: theirs && { name: "TRL", value: theirs.megabytes },
      },
    ];
  };
