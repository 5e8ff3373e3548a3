import { join } from "node:path";
import { loadRun } from "../../src/api/load-run.js";
import { loadChatFormat } from "../../src/models/policy/format.js";
import { sum } from "../../src/stats/moments.js";
import type { TrainResult } from "../../src/train/train.js";
import { type Figure, type Job, precisionFlags } from "../job.js";
import { CLI, measure } from "../measure.js";
import { runTrl, writeWorkload } from "../trl.js";
import { episodeOf, MODEL } from "../workload.js";

/** The first warms TRL up. The others are spread over the run, because later steps share more and tie more. */
const REPLAYED_STEPS = [1, 4, 14, 24];

/** The whole demo. Then TRL samples as many tokens for some of its steps, and trains on the same episodes. */
export const demoJob: Job = async (options) => {
  const { folder, scale, precision, seed } = options;
  if (scale !== 1) return [];
  const flags = ["--seed", String(seed), ...precisionFlags(precision)];
  const { seconds, megabytes, stdout } = await measure([process.execPath, CLI, "demo", "--json", ...flags], folder);
  const { test, run: id }: TrainResult = JSON.parse(stdout);
  const correct = (["base", "warm", "trained"] as const).map(
    (model): Figure => ({
      what: `correct, ${model}`,
      unit: "%",
      ours: 100 * (test?.[model]?.correct?.mean ?? Number.NaN),
    }),
  );

  const run = loadRun(join(folder, ".rollgym/runs", id));
  const format = await loadChatFormat(MODEL, { toolFormat: "compact-bare" });
  const steps = run
    .events()
    .flatMap((event) => (event.type === "step" && REPLAYED_STEPS.includes(event.step) ? event : []));
  const episodes = steps.map(({ pass }) =>
    [...run.groups(pass)].flatMap(({ members }) => members.map((member) => episodeOf(member, format))),
  );
  await writeWorkload(options, episodes, true);
  const theirs = await runTrl(folder, 16);
  return [
    { what: "time", unit: "s", ours: seconds },
    { what: "peak memory", unit: "MB", ours: megabytes },
    ...correct,
    {
      what: `steps ${REPLAYED_STEPS.slice(1).join(", ")}`,
      unit: "s",
      ours: sum(steps.slice(1).map(({ metrics }) => metrics.seconds ?? Number.NaN)),
      peer: { name: "TRL", value: sum(theirs.seconds.slice(1)) },
    },
  ];
};
