import { UsageError } from "../core/errors.js";

/** Fixed text, or text taken from the example. */
export type FromExample<Row> = string | ((example: Row) => string);

export const asText = (value: unknown): string => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));

/** The text of a scorer's option for one example. A blank one is the task's fault, and is never put to a judge. */
export function textFor<Row>(source: FromExample<Row> | undefined, example: Row, option: string): string {
  const text = asText((typeof source === "function" ? source(example) : source) ?? "");
  if (text.trim()) return text;
  throw new UsageError(`${option} is empty.`);
}

/** The value of the first of these columns that the example has. */
export function column(example: unknown, names: string[]): unknown {
  const row = (example ?? {}) as Record<string, unknown>;
  return names.map((name) => row[name]).find((value) => value !== undefined && value !== null);
}

export const REFERENCE_COLUMNS = ["answer", "reference_answer", "reference"];

/** Options as a scorer's version: a function counts by its source. */
export const versionOf = (kind: string, options: object): unknown => [
  kind,
  Object.fromEntries(
    Object.entries(options).map(([key, value]) => [key, typeof value === "function" ? value.toString() : value]),
  ),
];
