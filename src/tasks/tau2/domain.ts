import { z } from "zod";
import { calculate } from "./calculate.js";
import type { IsFloat } from "./python.js";
import type { Table } from "./table.js";

export type Tables = Record<string, Table<unknown>>;

export interface DomainTool<Database = Tables, Input = unknown> {
  description: string;
  input: z.ZodType<Input>;
  /** What it throws is the agent's error, and undoes its edits. Its wording is tau2's, so that recordings replay. */
  run(input: Input, database: Database): unknown;
}

export interface Domain<Database = Tables> {
  /** Checks the content of `db.json`, and gives a function that opens one rollout's view of it. */
  database: z.ZodType<() => Database>;
  isFloat: IsFloat;
  tools: Record<string, DomainTool<Database>>;
}

/** Gives the function that defines one domain's tools. As in tau2, an argument that a tool does not take is an error. */
export const toolsOver =
  <Database>() =>
  <Shape extends z.ZodRawShape>(
    description: string,
    shape: Shape,
    run: (input: z.output<z.ZodObject<Shape, z.core.$strict>>, database: Database) => unknown,
  ): DomainTool<Database> => ({ description, input: z.strictObject(shape), run });

export const text = (description: string): z.ZodString => z.string().describe(description);

// Not z.int(), whose JSON Schema spends a model's context on the limits of a double.
export const whole = (description: string): z.ZodNumber =>
  z.number().refine(Number.isSafeInteger, "expected a whole number").meta({ type: "integer", description });

export const tableOf = <Item>(item: z.ZodType<Item>): z.ZodType<Map<string, Item>> =>
  z.record(z.string(), item).transform((records) => new Map(Object.entries(records)));

export const total = (amounts: number[]): number => amounts.reduce((sum, amount) => sum + amount, 0);

export const TRANSFER_TOOL = "transfer_to_human_agents";

const tool = toolsOver<unknown>();

export const commonTools = {
  calculate: tool(
    "Work out an arithmetic expression, to two decimal places.",
    { expression: text("Numbers, + - * /, brackets and spaces only, as in (120 - 45) * 2.") },
    ({ expression }) => calculate(expression),
  ),
  [TRANSFER_TOOL]: tool(
    "Hand the customer over to a person. Use it only when they ask for one, or when the policy and your tools leave no way to help.",
    { summary: text("What the customer needs, for whoever takes over.") },
    () => "Transfer successful",
  ),
};
