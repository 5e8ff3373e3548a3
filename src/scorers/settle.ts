import { stopsRun } from "../core/errors.js";

/**
 * Like `Promise.all`, but it waits for every call, so that each is counted in the cost, and an error that must stop the
 * run is not hidden behind one that only loses a score.
 */
export async function allOrFirstFailure<T>(work: Promise<T>[]): Promise<T[]> {
  const results = await Promise.allSettled(work);
  const errors = results.flatMap((result): unknown[] => (result.status === "rejected" ? [result.reason] : []));
  if (errors.length > 0) throw errors.find(stopsRun) ?? errors[0];
  return Promise.all(work);
}
