/** From this length on, difflib starts no match at a character that makes up over a hundredth of the second text. */
const LONG = 200;

/** Ratcliff and Obershelp's similarity of two texts, equal to the `ratio` of Python's `difflib.SequenceMatcher`. */
export function matchRatio(first: string, second: string): number {
  const [a, b] = [[...first], [...second]];
  if (a.length + b.length === 0) return 1;
  const places = new Map<string, number[]>();
  for (const [at, character] of b.entries()) places.set(character, [...(places.get(character) ?? []), at]);
  for (const [character, { length }] of places) {
    if (b.length >= LONG && length > Math.floor(b.length / 100) + 1) places.delete(character);
  }

  /** The longest run that both slices hold, and then the same on either side of it. */
  function matched(fromA: number, toA: number, fromB: number, toB: number): number {
    let [atA, atB, size] = [fromA, fromB, 0];
    let runs = new Map<number, number>();
    for (let i = fromA; i < toA; i++) {
      const inSlice = (places.get(a[i] as string) ?? []).filter((j) => j >= fromB && j < toB);
      runs = new Map(inSlice.map((j) => [j, (runs.get(j - 1) ?? 0) + 1]));
      for (const [j, run] of runs) if (run > size) [atA, atB, size] = [i - run + 1, j - run + 1, run];
    }
    while (atA > fromA && atB > fromB && a[atA - 1] === b[atB - 1]) [atA, atB, size] = [atA - 1, atB - 1, size + 1];
    while (atA + size < toA && atB + size < toB && a[atA + size] === b[atB + size]) size++;
    return size && size + matched(fromA, atA, fromB, atB) + matched(atA + size, toA, atB + size, toB);
  }
  return (2 * matched(0, a.length, 0, b.length)) / (a.length + b.length);
}
