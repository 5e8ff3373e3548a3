// `npm run bench -- [jobs…] [--scale 10] [--precision fp32] [--seed 2]`. See docs/performance.md.
import { mkdtempSync, rmSync } from "node:fs";
import { availableParallelism, cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { Argument, Command, Option } from "commander";
import { workerEnvironment } from "../src/engines/local/environment.js";
import { note } from "../src/system/progress.js";
import { table } from "../src/system/table.js";
import type { Figure, Job, JobOptions } from "./job.js";
import { busyJob } from "./jobs/busy.js";
import { demoJob } from "./jobs/demo.js";
import { evalJob } from "./jobs/eval.js";
import { grpoJob } from "./jobs/grpo.js";
import { importJob } from "./jobs/import.js";
import { largeJob } from "./jobs/large.js";
import { optimizeJob } from "./jobs/optimize.js";
import { overlapJob } from "./jobs/overlap.js";
import { passJob } from "./jobs/pass.js";
import { samplingJob } from "./jobs/sampling.js";
import { searchJob } from "./jobs/search.js";
import { startupJob } from "./jobs/startup.js";
import { tracesJob } from "./jobs/traces.js";
import { viewerJob } from "./jobs/viewer.js";
import { PROMPTFOO_VERSION, TRL_VERSION } from "./peers.js";

const JOBS: Record<string, Job> = {
  step: grpoJob(1),
  turns: grpoJob(3),
  busy: busyJob,
  sampling: samplingJob,
  demo: demoJob,
  pass: passJob,
  large: largeJob,
  eval: evalJob,
  startup: startupJob,
  import: importJob,
  search: searchJob,
  traces: tracesJob,
  viewer: viewerJob,
  optimize: optimizeJob,
  overlap: overlapJob,
};

const command = new Command("npm run bench --")
  .addArgument(new Argument("[jobs...]", "all, unless some are named").choices(Object.keys(JOBS)))
  .option("--scale <n>", "so many times the work, and without the peers", Number, 1)
  .option("--seed <n>", "of the workloads and the demo", Number, 1)
  .addOption(new Option("--precision <name>").choices(["auto", "fp32", "bf16"]).default("auto"))
  .parse();

const shown = (value: number): number => (value >= 1000 ? Math.round(value) : Number(value.toPrecision(3)));

function rowOf(job: string, { what, unit, ours, peer }: Figure): string[] {
  const beside = peer ? [peer.name, `${shown(peer.value)} ${unit}`, String(shown(peer.value / ours))] : [];
  return [job, what, `${shown(ours)} ${unit}`, ...beside];
}

const rows = [["job", "measure", "rollgym", "peer", "", "peer ÷ rollgym"]];
for (const [name, job] of Object.entries(JOBS)) {
  if (command.args.length > 0 && !command.args.includes(name)) continue;
  note(`Running ${name}.`);
  const folder = mkdtempSync(join(tmpdir(), "rollgym-bench-"));
  try {
    const figures = await job({ ...command.opts<JobOptions>(), folder });
    rows.push(...figures.map((figure) => rowOf(name, figure)));
  } catch (error) {
    // The other jobs' figures took minutes, and still hold.
    note(`${name} failed: ${error instanceof Error ? error.stack : error}`);
    process.exitCode = 1;
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
const versions = [...workerEnvironment().requirements, `trl==${TRL_VERSION}`, `promptfoo@${PROMPTFOO_VERSION}`];
console.log(`${cpus()[0]?.model}, ${availableParallelism()} cores; Node ${process.version}; ${versions.join(", ")}\n`);
console.log(table(rows, { right: [2, 4, 5] }));
