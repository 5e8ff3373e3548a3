import type { Datum, Loss } from "../../core/engine.js";
import type { Pass } from "./wire.js";

/** Sequences that each end on a weighted token, and a loss that the server has. */
export interface Batch {
  data: Datum[];
  loss: Loss;
}

/** FSDP and Megatron have `cispo`, but do not read its bounds from a request. */
export const serverHas = ({ name }: Loss, isJax: boolean): boolean =>
  name !== "masked_reinforce" && (isJax || name !== "cispo");

/** A batch with the gradient of a loss that the server lacks. Both such losses are a weight times -p. */
export function asCrossEntropy({ data, loss }: Batch, logprobs: number[][]): Batch {
  const reweighted = data.map((datum, row) => ({
    tokens: datum.tokens,
    weights: termsOf(datum, logprobs[row] ?? [], (weight, ratio) => weightOf(loss, weight, ratio)),
  }));
  return { data: reweighted, loss: { name: "cross_entropy" } };
}

/** The loss by the formulas of `Loss`. The server's own figure differs with its back end. */
export function totalLoss({ data, loss }: Batch, logprobs: number[][]): number {
  const gain = (weight: number, ratio: number, logprob: number): number => {
    if (loss.name === "importance_sampling") return ratio * weight;
    if (loss.name === "ppo") return Math.min(ratio * weight, clip(ratio, loss) * weight);
    return weightOf(loss, weight, ratio) * logprob;
  };
  return data.flatMap((datum, row) => termsOf(datum, logprobs[row] ?? [], gain)).reduce((sum, term) => sum - term, 0);
}

/** The request whose gradient is `scale` times the summed loss's. JAX then divides it by the step's sequences. */
export function passOf({ data, loss }: Batch, isJax: boolean, scale = 1): Pass {
  if (loss.name === "cross_entropy" && !isJax) {
    const rows = data.map(({ tokens, weights }) => ({ tokens, inputs: { weights: scaled(weights, scale) } }));
    return { rows, loss: loss.name };
  }
  // JAX divides a sequence's loss by the sum of its `weights`. Where none are sent, that is its length.
  const rows = data.map(({ tokens, weights, logprobs }) => ({
    tokens,
    inputs: {
      advantages: scaled(weights, isJax ? scale * (tokens.length - 1) : scale),
      logprobs: weights.map((weight, at) => (weight === 0 ? 0 : (logprobs?.[at] ?? 0))).slice(1),
    },
  }));
  // With its ratio held at 1, CISPO is a cross-entropy whose weights are not divided by their sum.
  const sent: Loss = loss.name === "cross_entropy" ? { name: "cispo", low: 1, high: 1 } : loss;
  if (sent.name !== "ppo" && sent.name !== "cispo") return { rows, loss: sent.name };
  const config = { clip_low_threshold: Math.max(sent.low, 0), clip_high_threshold: Math.min(sent.high, 1e30) };
  return { rows, loss: sent.name, config };
}

/** Scores the sequences that have a weight, cut after their last one, and gives the results in the data's shape. */
export async function scoreWeighted(data: Datum[], score: (data: Datum[]) => Promise<number[][]>): Promise<number[][]> {
  const ends = data.map(({ weights }) => weights.findLastIndex((weight) => weight !== 0) + 1);
  const cut = data.map(({ tokens, weights, logprobs }, row) => ({
    tokens: tokens.slice(0, ends[row]),
    weights: weights.slice(0, ends[row]),
    logprobs: logprobs?.slice(0, ends[row]),
  }));
  const weighted = cut.filter(({ tokens }) => tokens.length > 0);
  const scored = weighted.length > 0 ? await score(weighted) : [];
  let next = 0;
  return data.map(({ weights }, row) => {
    const values = ends[row] ? scored[next++] : [];
    return weights.map((weight, at) => (weight === 0 ? 0 : (values?.[at] ?? Number.NaN)));
  });
}

function weightOf(loss: Loss, weight: number, ratio: number): number {
  if (loss.name === "cispo") return clip(ratio, loss) * weight;
  if (loss.name !== "masked_reinforce") return weight;
  return (weight > 0 ? ratio > loss.high : ratio < loss.low) ? 0 : weight;
}

const termsOf = (
  { weights, logprobs: sampled }: Datum,
  logprobs: number[],
  term: (weight: number, ratio: number, logprob: number) => number,
): number[] =>
  weights.map((weight, at) => {
    const logprob = logprobs[at] ?? Number.NaN;
    return weight === 0 ? 0 : term(weight, Math.exp(logprob - (sampled?.[at] ?? 0)), logprob);
  });

const clip = (ratio: number, { low, high }: { low: number; high: number }): number =>
  Math.min(high, Math.max(low, ratio));
const scaled = (weights: number[], scale: number): number[] => weights.slice(1).map((weight) => weight * scale);
