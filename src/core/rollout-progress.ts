import { setMaxListeners } from "node:events";
import { untilAborted, withDeadline } from "./abort.js";
import type { Ending } from "./episode.js";
import { EnvironmentError, isEnvironmentError, isProviderError, messageOf, stopsRun } from "./errors.js";
import type { Fault, ModelCall, Trace } from "./rollout.js";

const HOOK_DEADLINE_SECONDS = 600;

// One shared reason, because making an error for every rollout costs more than the rest of a short one.
const ROLLOUT_OVER = new Error("The rollout has ended.");

export type Outcome = Ending & { fault?: Fault };

/** What a rollout has gathered so far. */
export interface Progress {
  /** Rejects work in flight once the rollout has an outcome. */
  signal: AbortSignal;
  outcome?: Outcome;
  /** An error that ends the run, and not this rollout alone. */
  fatal?: unknown;
  calls: ModelCall[];
  traces: Map<ModelCall, Trace>;
  cleanUps: (() => unknown)[];
  end(outcome: Outcome): void;
  fail(error: unknown, fault: Fault | "agent"): void;
}

export function startProgress(): Progress {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  const progress: Progress = {
    signal: controller.signal,
    calls: [],
    traces: new Map(),
    cleanUps: [],
    end(outcome) {
      progress.outcome ??= outcome;
      controller.abort(ROLLOUT_OVER);
    },
    fail(error, suspect) {
      if (stopsRun(error)) progress.fatal ??= error;
      const problem = messageOf(error);
      if (suspect !== "agent") progress.end({ stop: "error", fault: suspect, problem });
      else if (isEnvironmentError(error)) progress.end({ stop: "error", fault: "environment", problem });
      else if (isProviderError(error)) progress.end({ stop: "error", fault: "provider", problem });
      else progress.end({ stop: "agent_error", problem });
    },
  };
  return progress;
}

export async function cleanUp(progress: Progress): Promise<void> {
  for (const step of progress.cleanUps.reverse()) {
    try {
      await hook("teardown", step());
    } catch (error) {
      // The attempt itself is whole and keeps its scores.
      if (stopsRun(error)) progress.fatal ??= error;
      if (progress.outcome) progress.outcome.problem ??= `teardown failed: ${messageOf(error)}`;
    }
  }
}

/** Waits for a piece of the task's own code, but not for ever. */
export function hook<T>(name: string, work: T | Promise<T>, signal?: AbortSignal): Promise<T> {
  const late = (): Error => new EnvironmentError(`\`${name}\` did not finish within ${HOOK_DEADLINE_SECONDS} s.`);
  return withDeadline(
    signal && work instanceof Promise ? untilAborted(work, signal) : work,
    HOOK_DEADLINE_SECONDS,
    late,
  );
}
