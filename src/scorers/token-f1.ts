/** How many of the first list's items the second has too, each counted no more often than it occurs in both. */
export function overlap(a: string[], b: string[]): number {
  const left = new Map<string, number>();
  for (const item of b) left.set(item, (left.get(item) ?? 0) + 1);
  return a.filter((item) => {
    const count = left.get(item) ?? 0;
    left.set(item, count - 1);
    return count > 0;
  }).length;
}

/**
 * The F1 of the words that an answer shares with a reference, as in SQuAD: case, punctuation and English articles are
 * ignored. Chinese and Japanese count by character. With several references the best one counts.
 */
export function tokenF1(answer: string | null, reference: string | string[]): number {
  if (Array.isArray(reference)) return Math.max(0, ...reference.map((one) => tokenF1(answer, one)));
  const [given, wanted] = [words(answer ?? ""), words(reference)];
  // A reference such as "A" or "?" has no words left, and an empty answer must not match it.
  if (wanted.length === 0) return Number(answer !== null && bare(answer) === bare(reference));
  return (2 * overlap(given, wanted)) / (given.length + wanted.length);
}

const bare = (text: string): string =>
  text
    .trim()
    .toLowerCase()
    .replace(/(?<=\w)\.$/, "");

export const words = (text: string): string[] =>
  text
    .normalize("NFKC")
    .toLowerCase()
    .replace(/[\p{P}$+<=>^`|~]/gu, "")
    .replace(/[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]/gu, " $& ")
    .split(/\s+/)
    .filter((word) => !["", "a", "an", "the"].includes(word));
