import type { ToolCall, ToolSpec } from "../../core/model.js";
import type { Vocabulary } from "./vocabulary.js";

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

/** JSON spaced as Python writes it, which is what these models were trained on. */
export const spacedJson = (value: unknown): string =>
  JSON.stringify(value, null, 1).replace(/,\n */g, ", ").replace(/\n */g, "");

/** The name of a call in which no name can be found. The loop answers that there is no such tool. */
export const NAMELESS = "unreadable_call";

/** Reads a reply whose calls stand between `<tool_call>` tags. The last closing tag may be missing. */
export function readTagged(markup: string, { reveal, tag }: Vocabulary, readCall: (text: string) => Call): Utterance {
  const [before = "", ...blocks] = markup.split(tag("<tool_call>"));
  const parts = blocks.map((block) => block.split(tag("</tool_call>")));
  const texts = [before, ...parts.flatMap((part) => part.slice(1))].map((text) => text.trim());
  return {
    content: reveal(texts.filter(Boolean).join("\n")),
    calls: parts.map(([body = ""]) => readCall(reveal(body).trim())),
  };
}
