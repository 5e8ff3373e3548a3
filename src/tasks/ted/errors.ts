import type { TedResult } from "./results.js";

/**
 * The two halves of TED's error analysis, under its names. No model is asked: the failures of one subgoal make a
 * cluster, the largest first, and each one's error is the reason that the judge gave for it.
 */
export function tedErrorAnalysis(results: TedResult[]) {
  const samples = results.map(({ sample_id, trial_id, metrics }) => ({
    data_sample_id: sample_id,
    agent_run_id: trial_id,
    subgoal_validations: metrics?.subgoal_validations ?? [],
  }));
  const entries = samples.flatMap(({ subgoal_validations, ...place }) =>
    subgoal_validations.map((subgoal_validation) => ({
      ...{ ...place, subgoal_validation },
      base_error: subgoal_validation.reason_not_met ?? null,
    })),
  );
  const clusters = new Map<string, typeof entries>();
  for (const entry of entries.filter(({ subgoal_validation }) => !subgoal_validation.is_completed)) {
    const label = `Not met: ${entry.subgoal_validation.sub_goal.details}`;
    const cluster = clusters.get(label) ?? [];
    clusters.set(label, cluster);
    cluster.push(entry);
  }
  return {
    data_samples: samples,
    analyzed_validations_clustered_by_errors: Object.fromEntries(
      [...clusters].sort((a, b) => b[1].length - a[1].length),
    ),
    completed_subgoal_validations: entries.filter(({ subgoal_validation }) => subgoal_validation.is_completed),
  };
}
