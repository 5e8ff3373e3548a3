import type { Scores } from "../../core/scorer.js";

export interface Vote {
  met: boolean;
  reason: string;
}

export interface SubgoalResult {
  text: string;
  met: boolean;
  /** The first turn, from 1, by which it was met. Null where it was not, or where only the end was judged. */
  turn: number | null;
  /** The votes that decided it: those on the whole conversation, or with `latch` on the turn that met it. */
  votes: Vote[];
  /** The deciding votes were split. */
  wavering: boolean;
  /** Every verdict that was asked for, in the order of turns, with its count of votes. */
  checks: { turn: number; yes: number; no: number }[];
}

/** The `details` of the `progress` score. */
export interface ProgressDetails {
  kind: "subgoals";
  /** The turns that were judged. A turn is a user's message and all that the agent did about it. */
  turns: number;
  /** The share of subgoals met by each turn, carried on to the limit of turns. Empty where only the end was judged. */
  curve: number[];
  subgoals: SubgoalResult[];
  /** The progress that one vote for each subgoal would give on average, and its variance. */
  judge: { expectation: number; variance: number };
}

/** What `subgoals()` recorded of a rollout, if it scored that one. */
export function progressDetails(scores: Scores): ProgressDetails | undefined {
  const details = scores.progress?.details as ProgressDetails | undefined;
  return details?.kind === "subgoals" ? details : undefined;
}
