// Judges an answer by its words, for runs with no judge model.

export const ABSTENTION = "I don't know";

export const isAbstention = (answer: string): boolean => /^i (dont|do not) know$/.test(tokensOf(answer).join(" "));

/** SQuAD's normalisation: lower case, with no punctuation and no articles. */
const tokensOf = (text: string): string[] =>
  text
    .normalize("NFKC")
    .toLowerCase()
    .replace(/[\p{P}\p{S}]/gu, "")
    .split(/\s+/)
    .filter((token) => token && !["a", "an", "the"].includes(token));

export const answerF1 = (answer: string, reference: string): number => f1(tokensOf(answer), tokensOf(reference));

/**
 * Token F1 over the words that the question does not hold. References often restate their question, so by plain F1
 * repeating the question beats giving just the fact.
 */
export function factF1(answer: string, reference: string, question: string): number {
  const asked = new Set(tokensOf(question));
  const fresh = (text: string) => tokensOf(text).filter((token) => !asked.has(token));
  // "Is it red or green?" leaves nothing of its answer.
  return fresh(reference).length > 0 ? f1(fresh(answer), fresh(reference)) : answerF1(answer, reference);
}

function f1(given: string[], expected: string[]): number {
  const left = new Map<string, number>();
  for (const token of expected) left.set(token, (left.get(token) ?? 0) + 1);
  let shared = 0;
  for (const token of given) {
    const count = left.get(token) ?? 0;
    if (count > 0) shared++;
    left.set(token, count - 1);
  }
  return shared === 0 ? 0 : (2 * shared) / (given.length + expected.length);
}
