import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { localEngine } from "../src/engines/local/engine.js";
import type { JobOptions } from "./job.js";
import { measure, pythonScript, resultOf } from "./measure.js";
import { trlPython } from "./peers.js";
import { type Episode, MODEL, RANK, ROLLOUTS_PER_GROUP, type Trained, type Workload } from "./workload.js";

/** Both trainers get the precision that our engine would choose. Starting it also downloads the model for both. */
export async function writeWorkload(options: JobOptions, steps: Episode[][], replay = false): Promise<void> {
  const engine = localEngine(MODEL, { precision: options.precision, device: "cpu" });
  const { precision } = await engine.info().finally(engine.close);
  const workload: Workload = {
    model: MODEL,
    precision,
    rank: RANK,
    rolloutsPerGroup: ROLLOUTS_PER_GROUP,
    replay,
    steps,
  };
  writeFileSync(join(options.folder, "workload.json"), JSON.stringify(workload));
}

/** TRL is fastest with many sequences in a pass, so `microBatch` is as many as about 8 GB hold. */
export async function runTrl(folder: string, microBatch: number): Promise<Trained & { megabytes: number }> {
  const env = { HF_HUB_DISABLE_TELEMETRY: "1", TRL_EXPERIMENTAL_SILENCE: "1" };
  const sequences = process.env.TRL_MICRO_BATCH ?? String(microBatch);
  const measured = await measure([await trlPython(), pythonScript("trl_grpo"), sequences], folder, env);
  return { ...resultOf<Trained>(measured), megabytes: measured.megabytes };
}
