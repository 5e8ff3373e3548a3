import type { Estimate } from "../core/scorer.js";
import { mean, standardDeviation } from "../stats/moments.js";
import { TIE } from "./batch.js";

// The guard compares the last few steps with the first few. Its warnings only speak; a rollback needs a validation
// that confirms the fall, or a loss that is not finite. docs/training.md lists the thresholds.

const WINDOW = 3;
/** For signals that move slowly, and that a few batches would not show. */
const LONG_WINDOW = 8;
const MOST_TIED_SHARE = 0.8;

/** One step's metrics, with its mean `reward`, and as `metric` the share of its rollouts that passed. */
export type StepMetrics = Record<string, number>;

export interface Alarm {
  signal: string;
  message: string;
}

/** What a validation found. */
export interface Validation {
  step: number;
  /** Negated where less is better, so that here more always is. */
  metric: Estimate;
  reward?: Estimate;
}

const average = (history: StepMetrics[], name: string): number => mean(history.flatMap((step) => step[name] ?? []));
const percent = (share: number): string => `${Math.round(share * 100)}%`;

type Check = (history: StepMetrics[]) => string | false;

/** A check of how one signal has moved. A signal that was never measured gives NaN, which fails every comparison. */
const trend =
  (name: string, judge: (early: number, recent: number) => string | false, window = WINDOW): Check =>
  (history) =>
    history.length > window && judge(average(history.slice(0, window), name), average(history.slice(-window), name));

const entropyMessage = (early: number, recent: number): string =>
  `The model is writing more and more at random: its entropy rose from ${early.toFixed(2)} to ${recent.toFixed(2)} a token. Lower the learning rate, or set kl.`;
const entropyJump = trend("entropy", (early, recent) => recent > 2 * early + 0.5 && entropyMessage(early, recent));
const entropyDrift = trend(
  "entropy",
  (early, recent) => recent > Math.max(1.5 * early, early + 0.1) && entropyMessage(early, recent),
  LONG_WINDOW,
);

const CHECKS: Record<string, Check> = {
  rewardSpread(history) {
    const recent = history.slice(-LONG_WINDOW);
    // A teacher teaches in tied groups too.
    if (recent.length < LONG_WINDOW || recent.some((step) => "teacherKl" in step)) return false;
    const tied = average(recent, "tiedGroups") / average(recent, "groups");
    // Ties are the happy end of a task that has been learned.
    if (!(tied >= MOST_TIED_SHARE && average(recent, "metric") < 0.5)) return false;
    const settled = average(recent, "entropy") < average(history.slice(0, WINDOW), "entropy") / 2;
    const mend = settled
      ? "The model has settled on one way of failing. Lower the learning rate, and set scale to none or a kl."
      : "Try a warm start, a teacher, a shaped reward or easier examples.";
    return `In the last ${LONG_WINDOW} steps ${percent(tied)} of groups were tied while most rollouts fail, so there is little to learn from. ${mend}`;
  },
  entropy: (history) => entropyJump(history) || entropyDrift(history),
  repetition: trend(
    "repetition",
    (early, recent) =>
      recent > early + 0.15 &&
      `The model repeats itself more and more: ${percent(recent)} of its token pairs, up from ${percent(early)}. The reward probably does not mind. Make it charge for length, or set kl.`,
    LONG_WINDOW,
  ),
  goodLogprob: trend(
    "goodLogprob",
    (early, recent) =>
      recent < 2 * early - 0.5 &&
      `The model finds its own better replies less and less likely (${early.toFixed(2)} to ${recent.toFixed(2)} a token), which often comes before a collapse.`,
  ),
  voidShare: trend(
    "voidShare",
    (early, recent) =>
      recent > early + 0.3 &&
      `${percent(recent)} of rollouts now have an empty or malformed turn, up from ${percent(early)}. Lower the learning rate, or set mask_void.`,
  ),
  cutOffShare: trend(
    "cutOffShare",
    (early, recent) =>
      recent > early + 0.3 &&
      `${percent(recent)} of rollouts now run out of tokens, up from ${percent(early)}. Lower the learning rate, or set mask_cut_off.`,
  ),
  mismatch(history) {
    const recent = average(history.slice(-WINDOW), "mismatch");
    return (
      history.length >= WINDOW &&
      recent > 0.2 &&
      `The sampler and the trainer differ by ${recent.toFixed(2)} a token in log-probability, so updates rest on the wrong odds. Try precision: fp32, or with overlap a lower learning rate.`
    );
  },
  gradNorm(history) {
    const norms = history.flatMap(({ gradNorm }) => gradNorm ?? []);
    const last = norms.pop() ?? 0;
    const highest = Math.max(...norms);
    return (
      norms.length >= WINDOW &&
      last > 10 * highest &&
      `The gradient's norm jumped to ${last.toFixed(1)}, from at most ${highest.toFixed(1)} before.`
    );
  },
};

/** What is wrong at the last step and was not in the few before, so that a lasting or flickering trouble is told once. */
export function newAlarms(history: StepMetrics[]): Alarm[] {
  const before = Array.from({ length: LONG_WINDOW }, (_, back) => history.slice(0, -1 - back));
  return Object.entries(CHECKS).flatMap(([signal, check]) => {
    const message = check(history);
    return message && !before.some(check) ? [{ signal, message }] : [];
  });
}

/** Whether training's own rewards have just fallen so far that a validation should not wait for its turn. */
export function looksCollapsed(history: StepMetrics[]): boolean {
  const fallen = (upTo: number): boolean => {
    const rewards = history.slice(0, upTo).flatMap(({ reward }) => reward ?? []);
    const earlier = rewards.slice(0, -2);
    const usual = mean(earlier.slice(-2 * WINDOW));
    return earlier.length > 0 && Math.max(...rewards.slice(-2)) < usual - 0.6 * Math.abs(usual);
  };
  return fallen(history.length) && !fallen(history.length - 1);
}

/** The metric has lost half of its best value, and the two intervals do not even overlap. */
export function collapseOf(now: Validation, best: Validation, name: string, direction: 1 | -1): string | undefined {
  const { mean: value, high } = now.metric;
  const { mean: peak, low } = best.metric;
  if (value === null || high === null || peak === null || low === null) return undefined;
  if (value > peak - Math.abs(peak) / 2 || high >= low) return undefined;
  return `Training has collapsed: ${name} on validation ${direction > 0 ? "fell" : "rose"} from ${(direction * peak).toFixed(2)} at step ${best.step} to ${(direction * value).toFixed(2)}.`;
}

/** The reward is rising and the metric is not. Told once, at the validation that makes it plain. */
export function hackingAlarm(history: StepMetrics[], validations: Validation[], name: string): Alarm | undefined {
  const [first, ...later] = validations;
  const start = first?.metric.mean ?? Number.NaN;
  const streakOf = (holds: (validation: Validation) => boolean): number =>
    later.length - 1 - later.findLastIndex((validation) => !holds(validation));

  // Training's own rollouts are many, so they show a rise that a small validation set can't.
  const fell = streakOf(({ step, metric }) => (metric.mean ?? Number.NaN) < start && hasRisen(history.slice(0, step)));
  const stalled = streakOf(
    ({ reward, metric }) =>
      (reward?.low ?? Number.NaN) > (first?.reward?.high ?? Number.NaN) && (metric.mean ?? Number.NaN) <= start,
  );
  if (fell > 2 || stalled > WINDOW || (fell < 2 && stalled < WINDOW)) return undefined;
  const finding = fell === 2 ? `${name} on validation is worse than at step 0` : `${name} is not`;
  return {
    signal: "rewardHacking",
    message: `The reward is rising but ${finding}, so the model is probably paid for partial credit or a shortcut. If it seldom succeeds outright, give it a longer warm start (warm_epochs). Else give ${name} more weight in the reward, set scale to none, and run \`rollgym audit\`.`,
  };
}

/** Whether the latest steps' rewards are clearly above the first steps'. */
function hasRisen(history: StepMetrics[]): boolean {
  const rewards = history.flatMap(({ reward }) => reward ?? []);
  const window = Math.min(2 * LONG_WINDOW, Math.floor(rewards.length / 2));
  if (window < WINDOW) return false;
  const [early, recent] = [rewards.slice(0, window), rewards.slice(-window)];
  const error = Math.hypot(standardDeviation(early), standardDeviation(recent)) / Math.sqrt(window - 1);
  return mean(recent) - mean(early) > 2 * error + TIE;
}
