// The update: weighted tokens in, an optimizer step out.
import type { Datum, Engine, Learner, Loss } from "../core/engine.js";
import type { ScoredGroup } from "../core/scorer.js";
import { mean, sum } from "../stats/moments.js";
import { assignAdvantages, type CreditedTurn, type Reference, type References, scaled, zip } from "./advantages.js";
import type { TrainSettings } from "./settings.js";
import type { Update } from "./trainer.js";

export interface UpdateOptions {
  learner: Learner;
  settings: TrainSettings;
  learningRate: number;
  references?: References;
}

/**
 * One policy-gradient update on the sampled tokens. It departs from the GRPO paper in two ways: the loss is a mean over
 * all trained tokens of the batch, not over each reply first, and KL is part of the advantage, not a term of the loss.
 */
export async function updatePolicy(groups: ScoredGroup[], options: UpdateOptions): Promise<Update> {
  const { learner, settings, learningRate, references = {} } = options;
  const { trajectories, groupShare, metrics } = await assignAdvantages(groups, settings, references);
  const advantages = Object.fromEntries(trajectories.map(({ id, turns }) => [id, turns.map(meanAdvantage)]));

  // A tied group counts as one whose gradient is 0, or a batch's one untied group would make a full-size step.
  const sequences = trajectories.flatMap(({ turns }) => toSequences(turns));
  const data = averageOverTokens(sequences, groupShare);
  const turns = trajectories.flatMap((trajectory) => trajectory.turns);
  metrics.trainedTokens = trainedTokens(data);
  metrics.creditedTurns = mean(turns.map((turn) => Number(hasGradient(turn))));
  if (data.length === 0) {
    const skipped = metrics.masked
      ? "every rollout with an advantage was masked as void or cut off"
      : "the rewards differed only between rollouts that wrote the same tokens or never saw the same prompt";
    return { metrics, advantages, skipped };
  }

  for (let update = 0; update < settings.updatesPerBatch; update++) {
    const { loss, logprobs } = await learner.forwardBackward(data, lossOf(settings));
    const { gradNorm } = await learner.optimStep({ learningRate, clipNorm: settings.clipNorm });
    // Before the first update, the trainer holds the sampler's weights, or with overlap those one step newer.
    if (update === 0) metrics.mismatch = mismatchOf(data, logprobs);
    Object.assign(metrics, { loss, gradNorm });
    if (!Number.isFinite(loss + gradNorm)) break;
  }
  return { metrics, advantages };
}

const hasGradient = ({ advantages }: CreditedTurn): boolean => advantages.some((advantage) => advantage !== 0);

const meanAdvantage = (turn: CreditedTurn): number =>
  hasGradient(turn) ? Number(mean(turn.advantages).toFixed(4)) : 0;

function lossOf({ loss: name, clipLow, clipHigh }: TrainSettings): Loss {
  if (name === "importance_sampling") return { name };
  return { name, low: clipLow ?? (name === "cispo" ? 0 : 0.8), high: clipHigh ?? (name === "cispo" ? 5 : 1.2) };
}

type Sequence = Datum & { logprobs: number[] };

/**
 * Joins a rollout's turns into as few training sequences as its tokens allow: a turn continues an earlier sequence
 * where its prompt begins with that very sequence, and starts a new one otherwise. Only sampled tokens carry a weight.
 * A turn with no gradient is left out, unless a later one needs its tokens.
 */
export function toSequences(turns: CreditedTurn[]): Sequence[] {
  const sequences: Sequence[] = [];
  for (const turn of turns.filter(hasGradient)) {
    let sequence = sequences.findLast(({ tokens }) => beginsWith(turn.prompt, tokens));
    if (!sequence) {
      sequence = { tokens: [], weights: [], logprobs: [] };
      sequences.push(sequence);
    }
    const untrained = new Array<number>(turn.prompt.length - sequence.tokens.length).fill(0);
    if (turn.advantages.length !== turn.sampled.length || turn.logprobs.length !== turn.sampled.length) {
      throw new Error("A turn needs one advantage and one log-probability for each token that it sampled.");
    }
    sequence.tokens = turn.prompt.concat(turn.sampled);
    sequence.weights = sequence.weights.concat(untrained, turn.advantages);
    sequence.logprobs = sequence.logprobs.concat(untrained, turn.logprobs);
    if (turn.alternatives) sequence.alternatives = (sequence.alternatives ?? []).concat(turn.alternatives);
  }
  return sequences;
}

const beginsWith = (tokens: number[], prefix: number[]): boolean =>
  prefix.length <= tokens.length && prefix.every((token, position) => token === tokens[position]);

export const trainedTokens = (data: Datum[]): number =>
  sum(data.map(({ weights }) => weights.filter((weight) => weight !== 0).length));

/** Engines sum the loss. Dividing the weights makes it a mean over tokens, so that the gradient's norm has one scale. */
export function averageOverTokens<D extends Datum>(data: D[], share = 1): D[] {
  const count = trainedTokens(data) / share;
  return data.map((datum) => ({
    ...datum,
    weights: datum.weights.map((weight) => weight / count),
    ...(datum.alternatives && { alternatives: scaled(datum.alternatives, 1 / count) }),
  }));
}

/** The mean absolute difference between the sampler's and the trainer's log-probabilities. */
function mismatchOf(data: Sequence[], ofTrainer: number[][]): number {
  const gaps = zip(data, ofTrainer).flatMap(([{ weights, logprobs }, trained]) =>
    zip(logprobs, trained).flatMap(([sampled, again], at) => (weights[at] === 0 ? [] : Math.abs(sampled - again))),
  );
  return mean(gaps);
}

/**
 * Scores sampled tokens under other weights, with the `top` likeliest tokens beside them where the engine has those.
 * One sequence a turn is simplest, and the engine shares their prefixes.
 */
export const referenceOn =
  (engine: Pick<Engine, "logprobs" | "distributions">, weights: string, top = 0): Reference =>
  async (turns) => {
    const data = turns.map(({ prompt, sampled }) => ({
      tokens: prompt.concat(sampled),
      weights: [...prompt.map(() => 0), ...sampled.map(() => 1)],
    }));
    const scored =
      top > 0 && engine.distributions
        ? await engine.distributions(weights, data, top)
        : (await engine.logprobs(weights, data)).map((logprobs) => ({ logprobs }));
    return zip(turns, scored).map(([{ prompt }, all]) => ({ ...all, logprobs: all.logprobs.slice(prompt.length) }));
  };
