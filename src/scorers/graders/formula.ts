import { UsageError } from "../../core/errors.js";
import { suggest } from "../../core/suggest.js";

type Values = Record<string, number>;
type Term = (values: Values) => number;

export interface Formula {
  /** The variables that it reads. */
  uses: string[];
  evaluate: Term;
}

const MAX_CHARACTERS = 10_000;
const MAX_DEPTH = 100;
const TOKEN = /(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|[\p{L}_][\p{L}\p{N}_]*|\*\*|\S/giu;

const OF_ONE = new Map(
  (["abs", "floor", "ceil", "exp", "sqrt", "log"] as const).map((name) => [name as string, Math[name]]),
);
const OF_MANY = new Map((["min", "max"] as const).map((name) => [name as string, Math[name]]));
const OPERATORS = {
  "+": (a: number, b: number) => a + b,
  "-": (a: number, b: number) => a - b,
  "*": (a: number, b: number) => a * b,
  "/": (a: number, b: number) => a / b,
};

/**
 * Parses a `multi` grader's arithmetic. Precedence is Python's: `^` (or `**`) binds tightest and to the right, so
 * `-2^2` is -4. A fault throws a `UsageError` that starts with `where`.
 */
export function parseFormula(text: string, variables: string[], where: string): Formula {
  if (text.length > MAX_CHARACTERS) throw new UsageError(`${where} is over ${MAX_CHARACTERS} characters long.`);
  const tokens = [...text.matchAll(TOKEN)];
  const uses = new Set<string>();
  let next = 0;
  let depth = 0;

  function fail(expected: string): never {
    const token = tokens[next];
    const found = token ? `has "${token[0]}" at character ${token.index + 1}` : "ends";
    throw new UsageError(`${where} ${found} where ${expected} should be.`);
  }

  function take<Mark extends string>(...marks: Mark[]): Mark | undefined {
    const mark = marks.find((candidate) => candidate === tokens[next]?.[0]);
    if (mark) next++;
    return mark;
  }

  function chain(operand: () => Term, ...marks: (keyof typeof OPERATORS)[]): Term {
    const first = operand();
    const rest: [keyof typeof OPERATORS, Term][] = [];
    for (let mark = take(...marks); mark; mark = take(...marks)) rest.push([mark, operand()]);
    return (values) => rest.reduce((left, [mark, right]) => OPERATORS[mark](left, right(values)), first(values));
  }

  const sum = (): Term => chain(() => chain(signed, "*", "/"), "+", "-");

  // Every way of nesting passes through here.
  function signed(): Term {
    if (++depth > MAX_DEPTH) throw new UsageError(`${where} is nested over ${MAX_DEPTH} levels deep.`);
    const sign = take("+", "-");
    const term = sign ? signed() : power();
    depth--;
    return sign === "-" ? (values) => -term(values) : term;
  }

  function power(): Term {
    const base = atom();
    if (!take("^", "**")) return base;
    const exponent = signed();
    return (values) => base(values) ** exponent(values);
  }

  function atom(): Term {
    if (take("(")) return closing(sum());
    const token = tokens[next]?.[0] ?? "";
    if (!/^(\.?\d|[\p{L}_])/u.test(token)) fail('a number, a name or "("');
    next++;
    if (/^[.\d]/.test(token)) return () => Number(token);
    if (take("(")) return call(token);
    if (!variables.includes(token)) {
      throw new UsageError(`${where} uses "${token}", which is not a key of its graders. ${suggest(token, variables)}`);
    }
    uses.add(token);
    return (values) => values[token] ?? Number.NaN;
  }

  function call(name: string): Term {
    const apply: ((...numbers: number[]) => number) | undefined = OF_ONE.get(name) ?? OF_MANY.get(name);
    if (!apply) {
      const known = [...OF_MANY.keys(), ...OF_ONE.keys()];
      throw new UsageError(`${where} calls "${name}", which is no function. ${suggest(name, known)}`);
    }
    const terms = [sum()];
    while (OF_MANY.has(name) && take(",")) terms.push(sum());
    return closing((values) => apply(...terms.map((term) => term(values))));
  }

  const closing = (term: Term): Term => (take(")") ? term : fail('")"'));

  const evaluate = sum();
  if (next < tokens.length) fail("an operator");
  return { uses: [...uses], evaluate };
}
