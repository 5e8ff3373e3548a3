import { messageOf, stopsRun } from "../../core/errors.js";
import type { Models } from "../../core/model.js";

export interface GraderInput {
  item: unknown;
  sample: Record<string, unknown>;
  models: Models;
  signal: AbortSignal;
}

export interface Grade {
  /** Null where it is missing. `reason` then says why. */
  value: number | null;
  reason?: string;
  details?: unknown;
  /** A `multi` grader's inner grades, by key. */
  parts?: Record<string, Grade>;
}

/** A grader that is ready to run. */
export interface Grader {
  /** Its worst and best scores. They are taken to be 0 and 1 where the JSON cannot say. */
  range: [number, number];
  /** It gives only 0 or 1, so it needs no threshold to pass or fail. */
  binary?: boolean;
  usesModel?: boolean;
  embeds?: boolean;
  /** The keys of `Grade.parts`. */
  parts?: string[];
  check?(item: unknown, models: Models): void;
  prepare?(): Promise<void>;
  grade(input: GraderInput): Promise<Grade>;
}

/** One grader's failure must not cost the grades beside it. */
export async function gradeOrMissing(grader: Grader, input: GraderInput): Promise<Grade> {
  try {
    return await grader.grade(input);
  } catch (error) {
    input.signal.throwIfAborted();
    if (stopsRun(error)) throw error;
    return { value: null, reason: messageOf(error) };
  }
}
