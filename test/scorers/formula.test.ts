import fc from "fast-check";
import { expect, test } from "vitest";
import { isUsageError } from "../../src/core/errors.js";
import { parseFormula } from "../../src/scorers/graders/formula.js";

const values = { a: 0.25, b: 3, max: 7 };
const evaluate = (text: string) => parseFormula(text, Object.keys(values), "It").evaluate(values);

test.each([
  ["1 + 2 * 3", 7],
  ["8 / 4 / 2 - 1 - 1", -1],
  ["-2^2", -4],
  ["2^3^2", 512],
  ["2 ** -1", 0.5],
  ["max(a, 1e-9, .1) + min(b) + max", 10.25],
  ["log(exp(b)) + sqrt(a) + floor(-a) + ceil(a) + abs(-1)", 4.5],
  [Array(4000).fill("a").join("+"), 1000],
])("case %#", (text, expected) => {
  expect(evaluate(text)).toBeCloseTo(expected, 12);
});

test.each([
  ["", "ends where a number"],
  ["a b", 'has "b" at character 3 where an operator'],
  ["(a", 'ends where ")"'],
  ["sqrt(a, b)", 'has "," at character 7'],
  ["aa", 'Did you mean "a"?'],
  ["constructor(a)", "no function"],
  ["process.exit(1)", "not a key"],
  ["(".repeat(5000), "nested over 100"],
  ["-".repeat(5000), "nested over 100"],
  ["1".repeat(20_000), "characters long"],
])("fault %#", (text, message) => {
  expect(() => evaluate(text)).toThrow(message);
});

test("a random tree, printed with the fewest brackets, reads back to its value", () => {
  const bracket = (node, least: number) => (node.level >= least ? node.text : `(${node.text})`);
  const binary = [
    ["+", 1, 1, 2, (x, y) => x + y],
    ["-", 1, 1, 2, (x, y) => x - y],
    ["*", 2, 2, 3, (x, y) => x * y],
    ["/", 2, 2, 3, (x, y) => x / y],
    ["^", 4, 5, 3, (x, y) => x ** y],
  ] as const;
  const { node } = fc.letrec((tie) => ({
    node: fc.oneof(
      { maxDepth: 6 },
      fc
        .constantFrom("a", "b", "2", "0.5", "1e-3", "0")
        .map((text) => ({ text, level: 5, value: values[text] ?? +text })),
      tie("node").map((x) => ({ text: `-${bracket(x, 3)}`, level: 3, value: -x.value })),
      fc
        .tuple(tie("node"), tie("node"))
        .map(([x, y]) => ({ text: `min(${x.text},${y.text})`, level: 5, value: Math.min(x.value, y.value) })),
      {
        weight: 4,
        arbitrary: fc
          .tuple(fc.constantFrom(...binary), tie("node"), tie("node"))
          .map(([[mark, level, left, right, apply], x, y]) => ({
            text: `${bracket(x, left)} ${mark} ${bracket(y, right)}`,
            level,
            value: apply(x.value, y.value),
          })),
      },
    ),
  }));
  fc.assert(
    fc.property(node, ({ text, value }) => Object.is(evaluate(text), value)),
    { seed: 1, numRuns: 2000 },
  );
});

test("any text gives a number or a usage error", () => {
  const piece = fc.oneof(fc.constantFrom(..."ab()+-*/^,.1e ", "min", "log", "__proto__"), fc.string({ maxLength: 1 }));
  fc.assert(
    fc.property(fc.string({ unit: piece }), (text) => {
      try {
        return typeof evaluate(text) === "number";
      } catch (error) {
        return isUsageError(error);
      }
    }),
    { seed: 1, numRuns: 5000 },
  );
});
