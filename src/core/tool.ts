import { untilAborted } from "./abort.js";
import { EnvironmentError, isEnvironmentError, isProviderError, messageOf, stopsRun } from "./errors.js";
import type { JsonSchema, ToolCall, ToolErrorKind, ToolMessage, ToolSpec } from "./model.js";
import { jsonSchemaOf, parseJsonWith, type Schema } from "./schema.js";

const DEFAULT_TIMEOUT_SECONDS = 120;
const MAX_RESULT_CHARACTERS = 100_000;

export interface ToolContext {
  /** Aborted when the call times out or the rollout ends. */
  signal: AbortSignal;
  callId: string;
}

export interface Tool<Input = unknown> {
  description: string;
  input: Schema<Input>;
  /** What the model is shown. By default it comes from `input`. */
  parameters?: JsonSchema;
  /** Text is shown to the model as it is, anything else as JSON. What it throws is shown as an error. */
  run(input: Input, context: ToolContext): unknown;
  /** A call that succeeds ends the rollout: its result is the `answer` and its input the `output`. */
  final?: boolean;
  /** A call that takes longer is the environment's failure. 120 unless set. */
  timeoutSeconds?: number;
}

export type Tools = Record<string, Tool>;

/** Defines a tool whose input type is inferred from its schema. */
export const tool = <Input>(definition: Tool<Input>): Tool<Input> => definition;

// Tasks often build their tools anew for each rollout around the same schemas.
const described = new WeakMap<Schema, JsonSchema>();

export function toolSpecs(tools: Tools): ToolSpec[] {
  return Object.entries(tools).map(([name, { description, input, parameters }]) => {
    const schema = parameters ?? described.get(input) ?? jsonSchemaOf(input, `Tool "${name}"`);
    if (!parameters) described.set(input, schema);
    return { name, description, parameters: schema };
  });
}

export interface ToolOutcome {
  message: ToolMessage;
  /** Set where a final tool succeeded. */
  final?: { input: unknown };
}

/** Runs the calls at the same time. They start in the model's order, and their results keep it. None is retried. */
export async function runToolCalls(tools: Tools, calls: ToolCall[], signal: AbortSignal): Promise<ToolOutcome[]> {
  const starters = await Promise.all(calls.map((call) => prepare(tools, call, signal)));
  return Promise.all(starters.map((start) => start()));
}

type Starter = () => ToolOutcome | Promise<ToolOutcome>;

async function prepare(tools: Tools, call: ToolCall, signal: AbortSignal): Promise<Starter> {
  const found = Object.hasOwn(tools, call.name) ? tools[call.name] : undefined;
  if (!found) {
    const known = Object.keys(tools).join(", ") || "none";
    return () => failed(call, "unknown_tool", `there is no tool "${call.name}". Tools: ${known}.`);
  }
  const input = await parseJsonWith(found.input, call.arguments.trim() || "{}");
  if (input.problem !== undefined) {
    return () => failed(call, "bad_arguments", `bad arguments for ${call.name}: ${input.problem}`);
  }
  return () => execute(found, input.value, call, signal);
}

async function execute(found: Tool, input: unknown, call: ToolCall, rollout: AbortSignal): Promise<ToolOutcome> {
  const seconds = found.timeoutSeconds ?? DEFAULT_TIMEOUT_SECONDS;
  const deadline = new AbortController();
  const timer = setTimeout(
    () => deadline.abort(new EnvironmentError(`Tool "${call.name}" gave no result within ${seconds} s.`)),
    seconds * 1000,
  );
  const signal = AbortSignal.any([rollout, deadline.signal]);
  try {
    const result = await untilAborted(found.run(input, { signal, callId: call.id }), signal);
    const text = typeof result === "string" ? result : (JSON.stringify(result) ?? "null");
    return { message: toolMessage(call, text), ...(found.final && { final: { input } }) };
  } catch (error) {
    signal.throwIfAborted();
    if (isEnvironmentError(error) || isProviderError(error) || stopsRun(error)) throw error;
    return failed(call, "tool_error", messageOf(error));
  } finally {
    clearTimeout(timer);
  }
}

function failed(call: ToolCall, error: ToolErrorKind, text: string): ToolOutcome {
  return { message: { ...toolMessage(call, `Error: ${text}`), error } };
}

function toolMessage(call: ToolCall, text: string): ToolMessage {
  return { role: "tool", toolCallId: call.id, name: call.name, content: shortened(text) };
}

function shortened(text: string): string {
  const excess = text.length - MAX_RESULT_CHARACTERS;
  if (excess <= 0) return text;
  // The copy lets go of the original, which a slice would keep alive, and mends a split surrogate pair.
  return `${Buffer.from(text.slice(0, MAX_RESULT_CHARACTERS)).toString()}\n[${excess} more characters were cut]`;
}
