import type { Datum } from "../core/engine.js";
import type { TokenTrace } from "../core/model.js";

export type Sequence = Required<Datum>;

/**
 * Joins an episode's turns into as few training sequences as its tokens allow: a turn continues an earlier sequence
 * where its prompt begins with that very sequence, and starts a new one otherwise. Only sampled tokens carry a weight.
 * `weightsOf` gives them for one turn; a turn whose weights are all 0 is left out unless a later one needs its tokens.
 */
export function toSequences(turns: TokenTrace[], weightsOf: (turn: TokenTrace, index: number) => number[]): Sequence[] {
  const sequences: Sequence[] = [];
  for (const [index, turn] of turns.entries()) {
    const weights = weightsOf(turn, index);
    if (weights.every((weight) => weight === 0)) continue;
    let sequence = sequences.findLast(({ tokens }) => beginsWith(turn.prompt, tokens));
    if (!sequence) {
      sequence = { tokens: [], weights: [], logprobs: [] };
      sequences.push(sequence);
    }
    const untrained = new Array<number>(turn.prompt.length - sequence.tokens.length).fill(0);
    sequence.tokens = turn.prompt.concat(turn.sampled);
    sequence.weights = sequence.weights.concat(untrained, weights);
    sequence.logprobs = sequence.logprobs.concat(untrained, turn.logprobs);
  }
  return sequences;
}

const beginsWith = (tokens: number[], prefix: number[]): boolean =>
  prefix.length <= tokens.length && prefix.every((token, position) => token === tokens[position]);

export const trainedTokens = (data: Datum[]): number =>
  data.reduce((count, { weights }) => count + weights.filter((weight) => weight !== 0).length, 0);

/** Engines sum the loss. Dividing the weights makes it a mean over tokens, so that the gradient's norm has one scale. */
export function perToken<D extends Datum>(data: D[]): D[] {
  const count = trainedTokens(data);
  return data.map((datum) => ({ ...datum, weights: datum.weights.map((weight) => weight / count) }));
}

/** The values at the trained positions, from arrays that are shaped like the data. */
export const atTrained = (data: Datum[], values: number[][]): number[] =>
  data.flatMap(({ weights }, index) => (values[index] ?? []).filter((_, position) => weights[position] !== 0));
