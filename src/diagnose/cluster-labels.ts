import { z } from "zod";
import { stopsRun } from "../core/errors.js";
import type { Cause } from "../core/scorer.js";
import { askJudge } from "../scorers/judge-call.js";
import { status, warn } from "../system/progress.js";
import type { Judging } from "./labels.js";

const LABELS_IN_A_BATCH = 40;
const MOST_CLUSTERS_SHOWN = 60;

const INSTRUCTIONS = `Sort numbered labels of an agent's failures into clusters, so that one change would mend all the failures of a cluster. Mistakes with different tools stay apart.
Use an existing cluster's name, letter for letter, wherever it fits. Otherwise give a new name of at most ten words. Never make a cluster for leftovers, such as "other".
Each cluster has a "name", a "mend" (one sentence on what to change in the prompt, the tools or the training) and the numbers of its "labels". Every number must be in exactly one cluster.`;

const verdict = z.object({
  clusters: z.array(
    z.object({ name: z.string().min(1).max(200), mend: z.string(), labels: z.array(z.number().int()) }),
  ),
});

/**
 * Gives each label its cluster. Batches go one after another, commonest labels first, and each sees the clusters so far,
 * so that no request grows with the number of failures. A label that the judge can't place is a cluster of its own.
 */
export async function clusterLabels(labels: string[], { model, signal }: Judging): Promise<Map<string, Cause>> {
  const counts = new Map<string, number>();
  for (const label of labels) counts.set(label, (counts.get(label) ?? 0) + 1);
  const distinct = byCount(counts);
  const clusters = new Map<string, Cause>();
  const sizes = new Map<string, number>();
  const placed = new Map<string, Cause>();

  for (let start = 0; start < distinct.length; start += LABELS_IN_A_BATCH) {
    status(`Clustering labels: ${start}/${distinct.length}`);
    const batch = distinct.slice(start, start + LABELS_IN_A_BATCH);
    const material = {
      "existing clusters": byCount(sizes).slice(0, MOST_CLUSTERS_SHOWN).join("\n") || "None yet.",
      labels: batch.map((label, index) => `${index + 1}. ${label.replace(/\s+/g, " ")}`).join("\n"),
    };
    const problemWith = (said: z.output<typeof verdict>): string | undefined => {
      const numbers = said.clusters.flatMap((cluster) => cluster.labels).sort((a, b) => a - b);
      const isExact = numbers.length === batch.length && numbers.every((number, index) => number === index + 1);
      return isExact ? undefined : `each number from 1 to ${batch.length} must be in exactly one cluster`;
    };
    try {
      const said = await askJudge({
        model,
        signal,
        name: "failure_clusters",
        instructions: INSTRUCTIONS,
        material,
        schema: verdict,
        problemWith,
      });
      for (const { name: written, mend, labels: numbers } of said.clusters) {
        const name = written.trim().toLowerCase();
        const cluster = clusters.get(name) ?? { name, mend };
        clusters.set(name, cluster);
        for (const label of numbers.map((number) => batch[number - 1] as string)) {
          placed.set(label, cluster);
          sizes.set(name, (sizes.get(name) ?? 0) + (counts.get(label) ?? 0));
        }
      }
    } catch (error) {
      signal.throwIfAborted();
      if (stopsRun(error)) throw error;
      warn(`The judge could not cluster ${batch.length} labels, so each stands alone.`);
    }
  }
  return placed;
}

const byCount = (counts: Map<string, number>): string[] =>
  [...counts].sort((a, b) => b[1] - a[1]).map(([name]) => name);
