const MAX_CELLS = 1e9;

/**
 * Tiskin's seaweed combing: one pass that holds the longest common subsequence of `a` with every slice of `b`. Its
 * length for `b.slice(from, to)` is the number of positions in that slice whose entry is at most `from`.
 */
function comb(a: Int32Array, b: Int32Array): Int32Array {
  if (a.length * b.length > MAX_CELLS) {
    throw new Error(`texts of lengths ${a.length} and ${b.length} are too long to compare (their product is over 1e9)`);
  }
  const starts = b.map((_, index) => index + 1);
  for (const symbol of a) {
    let carried = 0;
    for (let at = 0; at < b.length; at++) {
      const start = starts[at] as number;
      if (symbol === b[at] || carried > start) {
        starts[at] = carried;
        carried = start;
      }
    }
  }
  return starts;
}

function numbered(a: string[], b: string[]): [Int32Array, Int32Array] {
  const numbers = new Map([...new Set(a)].map((symbol, index) => [symbol, index]));
  const number = (symbol: string): number => numbers.get(symbol) ?? -1;
  return [Int32Array.from(a, number), Int32Array.from(b, number)];
}

/** The length of the longest common subsequence. */
export const commonLength = (a: string[], b: string[]): number =>
  comb(...numbered(a, b)).filter((start) => start === 0).length;

/** Slides the shorter list along the longer, hanging over both ends, and gives the best share that the two have in common. */
export function bestWindowRatio(short: string[], long: string[]): number {
  const width = short.length;
  const starts = comb(...numbered(short, long));
  // Each position counts for a run of windows, so only the changes from one window to the next are noted.
  const changes = new Int32Array(long.length + 1);
  let best = 0;
  let inPrefix = 0;
  for (const [at, start] of starts.entries()) {
    if (at < width && start === 0) best = Math.max(best, (2 * ++inPrefix) / (width + at + 1));
    const first = Math.max(start, at - width + 1);
    if (first > at) continue;
    changes[first] = (changes[first] as number) + 1;
    changes[at + 1] = (changes[at + 1] as number) - 1;
  }
  let common = 0;
  for (let from = 0; from < long.length; from++) {
    common += changes[from] as number;
    best = Math.max(best, (2 * common) / (width + Math.min(width, long.length - from)));
  }
  return best;
}
