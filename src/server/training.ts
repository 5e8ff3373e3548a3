import { join } from "node:path";
import { namesUsedBy } from "../core/reward.js";
import type { Reward } from "../core/task.js";
import type { Run } from "../runs/folder.js";
import { FILES, type TrainEvent } from "../runs/format.js";
import { readRecords } from "../runs/jsonl.js";
import { trainResultOf } from "./runs.js";

/** `undone` marks what a rollback or a resume threw away. */
export type ShownEvent = TrainEvent & { undone?: boolean };

const eventsOf = (run: Run) => readRecords<TrainEvent>(join(run.folder, FILES.steps));

/** A run's events without their advantages, which are most of their size. */
export function trainingOf(run: Run) {
  const events: ShownEvent[] = [];
  let best: number | undefined;
  for (const event of eventsOf(run)) {
    if (event.type === "checkpoint") best = event.best;
    if (event.type === "rollback" || event.type === "resume") {
      const kept = event.type === "rollback" ? event.to : event.step;
      for (const earlier of events) if (earlier.type !== "warm" && earlier.step > kept) earlier.undone = true;
    }
    events.push(event.type === "step" ? { ...event, advantages: undefined } : event);
  }
  const { task, status } = run.manifest;
  const result = trainResultOf(run);
  const components = task.reward ? namesUsedBy(task.reward as Reward) : [];
  return {
    id: run.id,
    status,
    metric: task.metric ?? "win_rate",
    components,
    events,
    best: result?.best ?? best,
    result,
  };
}

/** For each rollout of a training step, the advantage of each of its model calls. */
export function advantagesIn(run: Run, pass: string): Record<string, number[]> {
  if (!pass.startsWith("train/")) return {};
  for (const event of eventsOf(run)) if (event.type === "step" && event.pass === pass) return event.advantages ?? {};
  return {};
}
