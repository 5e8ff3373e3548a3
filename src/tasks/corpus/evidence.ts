// A question's gold passage was seldom cut as the corpus is, so passages are matched by the text that they share.
import { goldOf, type Question } from "./question.js";

/** The share of the shorter text's word triples that the other must have: less where the answer vouches for it. */
const SHARED = 1 / 3;
const SHARED_WITH_ANSWER = 1 / 5;

/** Letters and digits only, so that "Nov.7,1963" and "Nov. 7, 1963" are the same. */
export const plainWords = (text: string): string[] =>
  text
    .normalize("NFKC")
    .toLowerCase()
    .replace(/[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]/gu, " $& ")
    .match(/[\p{L}\p{M}]+|\p{N}+/gu) ?? [];

export function holdsPhrase(text: string, phrase: string): boolean {
  const wanted = plainWords(phrase).join(" ");
  return wanted !== "" && ` ${plainWords(text).join(" ")} `.includes(` ${wanted} `);
}

function triplesOf(text: string): Set<string> {
  const words = plainWords(text);
  return new Set(words.slice(2).map((word, index) => `${words[index]} ${words[index + 1]} ${word}`));
}

function sharedPart(text: string, gold: string): number {
  const [ours, theirs] = [triplesOf(text), triplesOf(gold)];
  if (theirs.size === 0) return Number(holdsPhrase(text, gold));
  return [...ours].filter((triple) => theirs.has(triple)).length / Math.max(1, Math.min(ours.size, theirs.size));
}

export const overlaps = (text: string, gold: string): boolean => sharedPart(text, gold) >= SHARED_WITH_ANSWER;

/** How many pieces of evidence a question needs. With no gold passage, any text that holds the answer is the one. */
export const evidenceNeeded = (question: Question): number => Math.max(1, goldOf(question).length);

/** Which of them a passage gives. Where a gold passage spells the answer out, only the part that does so counts. */
export function evidenceIn(text: string, question: Question): number[] {
  const golds = goldOf(question);
  const hasAnswer = holdsPhrase(text, question.answer);
  if (golds.length === 0) return hasAnswer ? [0] : [];
  const gives = (gold: string): boolean =>
    holdsPhrase(gold, question.answer) ? hasAnswer && overlaps(text, gold) : sharedPart(text, gold) >= SHARED;
  return golds.flatMap((gold, index) => (gives(gold) ? index : []));
}
