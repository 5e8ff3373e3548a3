import { diagnoseRecords, storedDiagnosis } from "../diagnose/diagnosis.js";
import type { Run } from "../runs/folder.js";

const MOST_LISTED = 100;

/** The judge's diagnosis where one is stored, else the records'. Counts are whole; long lists are cut. */
export function diagnosisOf(run: Run, pass: string) {
  const { clusters, brokenExamples, wavering, ...rest } =
    storedDiagnosis({ run, pass }) ?? diagnoseRecords({ run, pass });
  const hits = new Map<string, number[]>();
  for (const [index, { members }] of clusters.entries()) {
    for (const { example } of members) {
      const counts = hits.get(example) ?? clusters.map(() => 0);
      hits.set(example, counts);
      counts[index] = (counts[index] ?? 0) + 1;
    }
  }
  const byExample = [...hits].map(([example, counts]) => ({ example, counts, total: counts.reduce((a, b) => a + b) }));
  return {
    ...rest,
    clusters: clusters.map(({ members, examples, ...cluster }) => ({
      ...cluster,
      examples: examples.length,
      members: members.slice(0, MOST_LISTED),
    })),
    failingExamples: byExample.length,
    /** `counts` is in the order of `clusters`. */
    byExample: byExample.sort((a, b) => b.total - a.total).slice(0, MOST_LISTED),
    doubts: [...brokenExamples.slice(0, MOST_LISTED), ...wavering.slice(0, MOST_LISTED)],
  };
}
