import type { ProgressDetails } from "./details.js";

// The metrics of TED (SAP's agent-quality-inspect), to its own rounding, so that figures can be set side by side.

/** To 4 places with ties to even, as NumPy rounds. `toFixed` would make 0.0313 of 0.03125. */
function rounded(value: number): number {
  const scaled = value * 1e4;
  const isTie = Math.abs((scaled % 1) - 0.5) < 1e-9;
  return (isTie ? 2 * Math.round(scaled / 2) : Math.round(scaled)) / 1e4;
}

export const shareOf = (met: number, subgoals: number): number => rounded(met / subgoals);

/** The share of subgoals met by each turn, from the turn on which each was. */
export const progressCurve = (metOn: (number | null)[], length: number): number[] =>
  Array.from({ length }, (_, index) =>
    shareOf(metOn.filter((turn) => turn !== null && turn <= index + 1).length, metOn.length),
  );

/** Trapezoids between the curve's points, spread from 0 to 1. Finishing on the first turn gives 1. */
export function areaUnder(curve: number[]): number {
  const [first = 0, last = 0] = [curve[0], curve.at(-1)];
  if (curve.length < 2) return first;
  return rounded((sum(curve) - (first + last) / 2) / (curve.length - 1));
}

/** The highest progress, over the turns that it took to get there. */
export function progressPerTurn(curve: number[]): number {
  const highest = curve.reduce((a, b) => Math.max(a, b), 0);
  return highest === 0 ? 0 : highest / (curve.indexOf(highest) + 1);
}

/** Takes each subgoal for a coin that lands as its votes did. */
export function judgeStatistics(votesBySubgoal: boolean[][]): ProgressDetails["judge"] {
  const shares = votesBySubgoal.map((votes) => votes.filter(Boolean).length / votes.length);
  return {
    expectation: sum(shares) / shares.length,
    variance: sum(shares.map((share) => share * (1 - share))) / shares.length ** 2,
  };
}

const sum = (values: number[]): number => values.reduce((a, b) => a + b, 0);
