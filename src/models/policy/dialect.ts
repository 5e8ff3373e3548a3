import type { ToolCall, ToolSpec } from "../../core/model.js";

export type Call = Pick<ToolCall, "name" | "arguments">;

/** A reply without its reasoning. */
export interface Utterance {
  content: string;
  calls: Call[];
}

/** One way of writing tool calls. What it writes and reads is markup (see `Vocabulary`). */
export interface Dialect {
  write(reply: Utterance, tools: ToolSpec[]): string;
  read(markup: string, tools: ToolSpec[], cutOff: boolean): Utterance;
  /** The start of a call, to be put in the model's mouth. With no name, of a call to any tool. */
  begin(name?: string): string;
  /** Present where tools and their results reach the model as ordinary messages, and not through the template. */
  inText?: {
    describe(tools: ToolSpec[]): string;
    usage(tool: ToolSpec): string;
  };
}

/** The value of JSON text, or undefined where it is not JSON. */
export function tryJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** A JSON string, as part of a pattern. */
export const QUOTED = String.raw`"(?:[^"\\]|\\.)*"`;

/** Splits at a separator, except inside JSON strings. */
export function splitOutsideQuotes(text: string, separator: RegExp): string[] {
  const parts: string[] = [];
  let start = 0;
  for (const match of text.matchAll(new RegExp(`${QUOTED}|(${separator.source})`, "g"))) {
    if (match[1] === undefined) continue;
    parts.push(text.slice(start, match.index));
    start = match.index + match[0].length;
  }
  return [...parts, text.slice(start)];
}
