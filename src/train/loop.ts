import { type Checkpoint, type CheckpointManifest, listCheckpoints } from "../runs/checkpoints.js";
import { readEvents } from "../runs/read.js";
import { note, warn } from "../system/progress.js";
import { type Progress, progressOf, rewindTo, saveCheckpoint } from "./checkpointing.js";
import { type Alarm, type Checkup, collapseOf, hackingAlarm, looksCollapsed, newAlarms } from "./guard.js";
import { takeStep } from "./step.js";
import type { Training } from "./training.js";
import { metricName, validate } from "./validation.js";
import { hasWarmStart, warmStart } from "./warm-start.js";

/** Trains to the last step, or until the guard or early stopping ends it. A stopped run goes on from its last checkpoint. */
export async function trainLoop(training: Training): Promise<Progress> {
  const { run, settings, steps } = training;
  let attempt = run.reopened ? lastAttempt(training) + 1 : 0;
  if (listCheckpoints(run).length === 0) await begin(training, attempt);
  let progress = await restoreLast(training);
  if (run.reopened) {
    run.addEvent({ type: "resume", step: progress.step, attempt });
    note(`Resuming from step ${progress.step}.`);
  }

  while (progress.step < steps && !progress.ended) {
    const { finite } = await takeStep(training, progress, attempt);
    const { step, readings } = progress;
    const alarms = settings.guard ? newAlarms(readings) : [];
    for (const alarm of alarms) raise(training, alarm, step, attempt);

    const suspect = alarms.length > 0 || (settings.guard && looksCollapsed(readings));
    const due = step % settings.validateEvery === 0 || step === steps;
    const validation = finite && (due || suspect) ? await checkUp(training, progress, attempt) : undefined;

    const collapse = finite ? validation && collapseNow(training, progress) : "The loss or its gradient is not finite.";
    if (collapse && (settings.guard || !finite)) {
      rollBack(training, progress, collapse, attempt++);
      progress = await restoreLast(training);
    } else if (validation || step % settings.checkpointEvery === 0) {
      if (validation) progress.ended = outOfPatience(training, progress);
      await saveCheckpoint(training, progress, { attempt, validation });
    }
  }
  if (progress.ended) note(progress.ended);
  return progress;
}

/** Makes checkpoint 0: the warm-started model, validated. */
async function begin(training: Training, attempt: number): Promise<void> {
  await training.trainer.start(training.from, { optimizer: false });
  if (hasWarmStart(training)) await warmStart(training);
  const progress: Progress = { step: 0, position: 0, best: 0, readings: [], checkups: [], rollbacks: 0 };
  await saveCheckpoint(training, progress, { attempt, validation: await checkUp(training, progress, attempt) });
}

async function restoreLast({ run, trainer }: Training): Promise<Progress> {
  const checkpoint = listCheckpoints(run).at(-1) as Checkpoint;
  // The optimizer's memory of the warm start's gradients would distort the first steps of RL.
  await trainer.start(checkpoint, { optimizer: checkpoint.step > 0 });
  return progressOf(checkpoint);
}

const lastAttempt = ({ run }: Training): number =>
  readEvents(run).reduce((last, event) => Math.max(last, "attempt" in event ? event.attempt : 0), 0);

/** Validates the current weights, and notes whether they are the best so far. */
async function checkUp(
  training: Training,
  progress: Progress,
  attempt: number,
): Promise<CheckpointManifest["validation"]> {
  const { checkup, ...validation } = await validate(training, progress.step, attempt);
  progress.checkups.push(checkup);
  if (isNoWorse(checkup, bestCheckup(progress))) progress.best = progress.step;
  const alarm = training.settings.guard && hackingAlarm(progress.checkups, metricName(training));
  if (alarm) raise(training, alarm, progress.step, attempt);
  return validation;
}

const bestCheckup = ({ checkups, best }: Progress): Checkup => checkups.find(({ step }) => step === best) as Checkup;
const metricValue = ({ metric }: Checkup): number => metric.mean ?? Number.NEGATIVE_INFINITY;

/** The metric decides, and then the reward. Between equals the later one wins, unless both achieve nothing. */
function isNoWorse(now: Checkup, best: Checkup): boolean {
  const gain = metricValue(now) - metricValue(best) || (now.reward?.mean ?? 0) - (best.reward?.mean ?? 0);
  return gain > 0 || (gain === 0 && metricValue(now) > 0);
}

const collapseNow = (training: Training, progress: Progress): string | undefined =>
  collapseOf(progress.checkups.at(-1) as Checkup, bestCheckup(progress), metricName(training));

function outOfPatience({ settings: { patience } }: Training, { checkups }: Progress): string | undefined {
  const values = checkups.map(metricValue);
  const sinceGain = values.length - 1 - values.indexOf(Math.max(...values));
  return patience && sinceGain >= patience ? `Stopped early: ${patience} validations brought no gain.` : undefined;
}

function rollBack(training: Training, { step, best, rollbacks }: Progress, collapse: string, attempt: number): void {
  const { run, settings } = training;
  const checkpoint = listCheckpoints(run).find((saved) => saved.step === best) as Checkpoint;
  const givesUp = !settings.guard || rollbacks >= settings.maxRollbacks;
  const next = givesUp
    ? `The run ends on its best checkpoint, step ${best}.`
    : `Going back to step ${best}, with a quarter of the learning rate.`;
  raise(training, { signal: "collapse", message: collapse }, step, attempt);
  run.addEvent({ type: "rollback", step, attempt, to: best, message: next });
  if (!givesUp) note(next);
  const ended = givesUp ? `Stopped after a collapse at step ${step}. ${next}` : undefined;
  rewindTo(training, checkpoint, { ...progressOf(checkpoint), rollbacks: rollbacks + 1, ended });
}

function raise({ run }: Training, alarm: Alarm, step: number, attempt: number): void {
  run.addEvent({ type: "alarm", step, attempt, ...alarm });
  warn(alarm.message);
}
