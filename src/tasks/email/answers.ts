import { tokenF1, words } from "../../scorers/token-f1.js";

export const ABSTENTION = "I don't know";

export const isAbstention = (answer: string): boolean => /^i (dont|do not) know$/.test(words(answer).join(" "));

/**
 * Token F1 over the words that the question does not hold. References often restate their question, so by plain F1
 * repeating the question beats giving just the fact.
 */
export function factF1(answer: string, reference: string, question: string): number {
  const asked = new Set(words(question));
  const fresh = (text: string) =>
    words(text)
      .filter((word) => !asked.has(word))
      .join(" ");
  // "Is it red or green?" leaves nothing of its answer.
  return fresh(reference) ? tokenF1(fresh(answer), fresh(reference)) : tokenF1(answer, reference);
}
