import { floatText, roundCents } from "./python.js";

const MAX_CHARACTERS = 2000;

/** Works out an expression by Python's rules of precedence, to two decimal places. Nothing is evaluated as code. */
export function calculate(expression: string): string {
  if (/[^\d+\-*/(). ]/.test(expression)) throw new Error("Invalid characters in expression");
  if (expression.length > MAX_CHARACTERS) throw new Error(`The expression is over ${MAX_CHARACTERS} characters long`);
  const tokens = expression.match(/\d+\.?\d*|\.\d+|\*\*|\/\/|\S/g) ?? [];
  let position = 0;
  const take = (...wanted: string[]): string | undefined =>
    wanted.includes(tokens[position] ?? "") ? tokens[position++] : undefined;

  const chain = (operand: () => number, ...operators: string[]): number => {
    let value = operand();
    for (let operator = take(...operators); operator; operator = take(...operators)) {
      value = apply(operator, value, operand());
    }
    return value;
  };
  const sum = (): number => chain(product, "+", "-");
  const product = (): number => chain(signed, "*", "/", "//");
  const signed = (): number => {
    const sign = take("+", "-");
    if (sign) return apply(sign, 0, signed());
    const base = atom();
    return take("**") ? apply("**", base, signed()) : base;
  };
  const atom = (): number => {
    if (take("(")) {
      const inner = sum();
      if (take(")")) return inner;
    } else if (/\d/.test(tokens[position] ?? "")) return Number(tokens[position++]);
    throw new Error("invalid syntax");
  };

  const result = sum();
  if (position < tokens.length) throw new Error("invalid syntax");
  return floatText(roundCents(finite(result)));
}

function apply(operator: string, left: number, right: number): number {
  if (operator === "+") return finite(left + right);
  if (operator === "-") return finite(left - right);
  if (operator === "*") return finite(left * right);
  if (operator === "**") return finite(left ** right);
  if (right === 0) throw new Error("division by zero");
  if (operator === "/") return finite(left / right);
  // Flooring the quotient would make 1 // 0.1 ten. Python starts from the exact remainder, and gets nine.
  const remainder = left % right;
  return finite(Math.round((left - remainder) / right) - (remainder * right < 0 ? 1 : 0));
}

function finite(value: number): number {
  if (Number.isFinite(value)) return value;
  throw new Error("The result is too large, or is not a real number");
}
