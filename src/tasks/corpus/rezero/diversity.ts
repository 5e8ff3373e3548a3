import { matchRatio } from "./ratio.js";

/** What ReZero takes for a web search's operators, although its search knows none. */
const OPERATOR = /(?:site|filetype):\S+|"[^"]+"|\s+(?:OR|AND)\s+|-[\p{L}\p{N}_]+/gu;
/** Every pair is compared, at a cost that grows with the square of their length. */
const MOST_QUERIES = 64;
const MOST_CHARACTERS = 500;

interface Query {
  words: string;
  operators: string[];
}

function parsed(whole: string): Query {
  const query = whole.slice(0, MOST_CHARACTERS);
  const rest = query.toLowerCase().replace(OPERATOR, "");
  return { words: (rest.match(/[\p{L}\p{N}_]+/gu) ?? []).join(" "), operators: query.match(OPERATOR) ?? [] };
}

function operatorDiscount({ operators: a }: Query, { operators: b }: Query): number {
  const unshared = new Set([...a, ...b].filter((operator) => a.includes(operator) !== b.includes(operator)));
  return Math.max(0.3, 1 - 0.2 * unshared.size);
}

/** Pays for queries that differ in their characters and use operators, whatever they find. */
export function diversityOf(texts: string[]): number {
  if (texts.length < 2) return 0.2 * texts.length;
  const queries = texts.slice(0, MOST_QUERIES).map(parsed);
  const pairs = queries.flatMap((a, index) =>
    queries.slice(index + 1).map((b) => ({ ratio: matchRatio(a.words, b.words), discount: operatorDiscount(a, b) })),
  );
  const distinct = new Set(queries.map(({ words }) => words)).size;
  const operators = new Set(queries.flatMap((query) => query.operators)).size;
  const similarity = pairs.reduce((sum, { ratio, discount }) => sum + ratio * discount, 0) / pairs.length;
  const near = pairs.filter(({ ratio }) => ratio > 0.8 && ratio < 1).length;
  const withOperator = queries.filter((query) => query.operators.length > 0).length / queries.length;

  const earned = Math.min(0.4, 0.2 * distinct) + 0.4 * (1 - similarity) + Math.min(0.15, 0.05 * operators);
  const lost = near * (operators >= 2 ? 0.05 : 0.1) + 0.2 * (queries.length - distinct);
  return Math.max(0, Math.min(1, earned + 0.05 * withOperator - lost));
}
