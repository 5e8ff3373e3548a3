import fc from "fast-check";
import { expect, it } from "vitest";
import { calculate } from "../../src/tasks/tau2/calculate.js";

// Each value is what Python 3.11 gives for str(round(float(…), 2)).
it.each([
  ["2 + 3 * 4", "14.0"],
  ["10 - 4 - 3", "3.0"],
  ["-2 ** 2", "-4.0"],
  ["2 ** 3 ** 2", "512.0"],
  ["2 ** -1", "0.5"],
  ["-7 // 2", "-4.0"],
  ["1 // 0.1", "9.0"],
  ["10 / 3", "3.33"],
  ["0.125", "0.12"],
  ["0.375", "0.38"],
  ["-0.625", "-0.62"],
  ["2.675", "2.67"],
  [".5 + 5.", "5.5"],
  ["10 ** 16", "1e+16"],
  ["-0.001", "-0.0"],
])("calculates %s as %s", (expression, result) => expect(calculate(expression)).toBe(result));

it.each([
  ["process.exit()", "Invalid characters"],
  ["1 / (2 - 2)", "division by zero"],
  ["9 ** 9 ** 9", "too large"],
  ["(-8) ** 0.5", "not a real number"],
  ["(1 + 2", "invalid syntax"],
  ["1 2", "invalid syntax"],
  ["", "invalid syntax"],
  ["(".repeat(100_000), "over 2000 characters"],
])("refuses bad expression %#", (expression, error) => expect(() => calculate(expression)).toThrow(error));

it("gives a number or an error of its own for any string of its characters", () => {
  const expressions = fc.string({ unit: fc.constantFrom(..."0123456789+-*/(). "), maxLength: 12 });
  const outcome = (expression: string) => {
    try {
      return calculate(expression);
    } catch (error) {
      return error.message;
    }
  };
  fc.assert(
    fc.property(expressions, (text) => /^-?\d+(\.\d\d?|(\.\d+)?e\+\d+)$|syntax|by zero|too large/.test(outcome(text))),
    { seed: 1, numRuns: 2000 },
  );
});
