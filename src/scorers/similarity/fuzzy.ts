import { bestWindowRatio, commonLength } from "./subsequence.js";

/** What a match is worth when it needed the words reordered. */
const REORDERED = 0.95;

/** RapidFuzz's `WRatio` with its default processor, from 0 to 1. */
export function fuzzyMatch(input: string, reference: string): number {
  const [a, b] = [cleaned(input), cleaned(reference)];
  if (!a || !b) return 0;
  const lengths = [[...a].length, [...b].length];
  const disparity = Math.max(...lengths) / Math.min(...lengths);
  const [wordsA, wordsB] = [sortedWords(a), sortedWords(b)];
  const [setA, setB] = [new Set(wordsA), new Set(wordsB)];
  const shared = [...setA].filter((word) => setB.has(word)).join(" ");
  const onlyA = [...setA].filter((word) => !setB.has(word)).join(" ");
  const onlyB = [...setB].filter((word) => !setA.has(word)).join(" ");

  if (disparity < 1.5) {
    const [allA, allB] = [`${shared} ${onlyA}`.trim(), `${shared} ${onlyB}`.trim()];
    const asSets = Math.max(ratio(allA, allB), ratio(shared, allA), ratio(shared, allB));
    return Math.max(ratio(a, b), REORDERED * Math.max(ratio(wordsA.join(" "), wordsB.join(" ")), asSets));
  }
  const byWords = shared ? 1 : Math.max(partialRatio(wordsA.join(" "), wordsB.join(" ")), partialRatio(onlyA, onlyB));
  return Math.max(ratio(a, b), (disparity < 8 ? 0.9 : 0.6) * Math.max(partialRatio(a, b), REORDERED * byWords));
}

/** Lower-cased one character at a time, so that none changes with its neighbours or turns into two. */
const cleaned = (text: string): string =>
  Array.from(text.replace(/[^\p{L}\p{N}]/gu, " ").trim(), (character) => [...character.toLowerCase()][0]).join("");

/** In the order of code points, which is that of UTF-8 and not of JavaScript's strings. */
const sortedWords = (text: string): string[] =>
  text
    .split(/ +/)
    .map((word) => Buffer.from(word))
    .sort(Buffer.compare)
    .map(String);

function ratio(first: string, second: string): number {
  const [a, b] = [[...first], [...second]];
  return (2 * commonLength(a, b)) / (a.length + b.length);
}

function partialRatio(first: string, second: string): number {
  const [a, b] = [[...first], [...second]];
  return Math.max(a.length <= b.length ? bestWindowRatio(a, b) : 0, b.length <= a.length ? bestWindowRatio(b, a) : 0);
}
