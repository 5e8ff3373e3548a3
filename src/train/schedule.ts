import type { TrainSettings } from "./settings.js";

/** The share of the peak learning rate at a step, counted from 1. The last step still learns a little. */
export function rateShare(
  step: number,
  steps: number,
  settings: Pick<TrainSettings, "schedule" | "warmupSteps">,
): number {
  const { schedule, warmupSteps } = settings;
  if (step <= warmupSteps) return step / warmupSteps;
  const done = (step - warmupSteps - 1) / (steps - warmupSteps);
  return {
    constant: 1,
    linear: 1 - done,
    cosine: (1 + Math.cos(Math.PI * done)) / 2,
    taper: Math.min(1, 2 * (1 - done)),
  }[schedule];
}
