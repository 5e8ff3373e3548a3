import { UsageError } from "../core/errors.js";
import { suggest } from "../core/suggest.js";
import { storeVersion } from "../data/store.js";
import type { Run } from "../runs/folder.js";
import { readExample, readIndex } from "../runs/read.js";
import type { Diagnosis } from "./diagnosis.js";

export interface SaveOptions {
  /** Its number in the list, from 1, or its name. */
  cluster: string;
  /** The data set's name. */
  name: string;
  /** Keep it for testing. It can then never be trained on. */
  regression?: boolean;
}

/** Stores a cluster's examples as the next version of a data set, and gives that version's name. */
export async function saveCluster(run: Run, { clusters, pass }: Diagnosis, options: SaveOptions): Promise<string> {
  const cluster = clusters.find(({ name }, index) => name === options.cluster || String(index + 1) === options.cluster);
  if (!cluster) {
    throw new UsageError(
      `There is no cluster "${options.cluster}". ${suggest(
        options.cluster,
        clusters.map(({ name }) => name),
      )}`,
    );
  }
  const split = run.manifest.kind === "eval" ? String(run.manifest.settings.split) : (pass.split("/")[0] ?? pass);
  if (!options.regression && split !== "train" && split !== "demonstrations") {
    throw new UsageError(
      `These examples are from the ${split} split, and training on them would spoil its scores. Pass --regression to keep them for testing, or diagnose a run of \`rollgym eval --split train\`.`,
    );
  }
  const wanted = new Set(cluster.examples);
  const rows = [...readIndex(run, { pass })]
    .flatMap((entry) => (wanted.delete(entry.example) && readExample(run, entry)) || [])
    .sort((a, b) => a.id.localeCompare(b.id, "en", { numeric: true }))
    .map(({ id, row }) => ({ id, ...(row as object) }));
  const origin = `"${cluster.name}" in run ${run.id}`;
  const stored = await storeVersion(options.name, rows, { origin, split: options.regression ? "test" : "train" });
  return `${stored.name}:v${stored.version}`;
}
