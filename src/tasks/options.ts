import { z } from "zod";
import { UsageError } from "../core/errors.js";
import type { DataSource } from "../core/example.js";
import { suggest } from "../core/suggest.js";

/** Also takes a number that was written as text. */
export const numeric = (schema: z.ZodNumber) =>
  z.preprocess((value) => (typeof value === "string" && value ? Number(value) : value), schema);

export const dataSource = z
  .custom<DataSource>(
    (value) => (typeof value === "string" && value !== "") || typeof value === "function" || Array.isArray(value),
    "expected a file's path",
  )
  .optional();

const folded = (key: string): string => key.replace(/[-_]/g, "").toLowerCase();

/** Checks a built-in task's options. `maxTurns`, `max_turns` and `max-turns` are one key, and null is "not given". */
export function parseOptions<Schema extends z.ZodObject>(
  task: string,
  schema: Schema,
  options: object,
): z.output<Schema> {
  const known = Object.keys(schema.shape);
  const values: Record<string, unknown> = {};
  for (const [given, value] of Object.entries(options)) {
    const key = known.find((name) => folded(name) === folded(given));
    if (!key) throw new UsageError(`The ${task} task has no option "${given}". ${suggest(given, known)}`);
    if (value !== undefined && value !== null) values[key] = value;
  }
  const parsed = schema.safeParse(values);
  if (parsed.success) return parsed.data;
  const [issue] = parsed.error.issues;
  const key = String(issue?.path[0]);
  throw new UsageError(
    `The ${task} task's option "${key}" can't be ${JSON.stringify(values[key]) ?? "unset"}. ${issue?.message}.`,
  );
}
