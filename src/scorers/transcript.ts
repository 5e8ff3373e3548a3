import type { Message, ToolSpec } from "../core/model.js";
import type { Rollout, StopReason } from "../core/rollout.js";

export interface TranscriptOptions {
  /** The most characters shown of one tool result. 8,000 unless set. */
  maxResult?: number;
}

const MAX_RESULT = 8000;
const MAX_MESSAGE = 50_000;

/**
 * Messages for a judge to read, as one line of JSON each, so that no text can pass for another speaker's turn. The
 * agent's reasoning is left out, since a reward that reads it teaches the model to write it for the judge. So are call
 * ids and a simulated user's reflections.
 */
export function renderTranscript(messages: Message[], { maxResult = MAX_RESULT }: TranscriptOptions = {}): string {
  return messages.map((message) => JSON.stringify(shown(message, maxResult))).join("\n");
}

function shown(message: Message, maxResult: number): object {
  const { role } = message;
  if (role === "tool") return { role, name: message.name, content: shortened(message.content, maxResult) };
  const content = shortened(message.content, MAX_MESSAGE);
  if (role !== "assistant" || !message.toolCalls?.length) return { role, content };
  const calls = message.toolCalls.map((call) => ({ name: call.name, arguments: readable(call.arguments) }));
  return { role, content: content || undefined, calls };
}

function readable(json: string): unknown {
  if (json.length > MAX_MESSAGE) return shortened(json, MAX_MESSAGE);
  try {
    const value: unknown = JSON.parse(json);
    // Arguments that would change on the way, such as a long number or a repeated key, are shown as they were written.
    return JSON.stringify(value).replace(/\s/g, "") === json.replace(/\s/g, "") ? value : json;
  } catch {
    return json;
  }
}

function shortened(text: string, limit: number): string {
  if (text.length <= limit) return text;
  const half = Math.ceil(limit / 2);
  return `${text.slice(0, half)} [${text.length - 2 * half} characters left out] ${text.slice(-half)}`;
}

const CUT_SHORT: Partial<Record<StopReason, string>> = {
  max_turns: "the agent ran out of turns",
  max_user_turns: "the conversation reached its limit of turns",
  max_tokens: "the agent was cut off at its token limit",
  context_limit: "the conversation outgrew the agent's context",
  time_limit: "the agent ran out of time",
  bad_answer: "the agent's answer was not in the required form",
  agent_error: "the agent crashed",
};

/** A rollout's transcript from the given message on, and how it ended where that was not by choice. */
export function renderRollout({ messages, stop }: Pick<Rollout, "messages" | "stop">, from = 0): string {
  const ending = CUT_SHORT[stop];
  return [renderTranscript(messages.slice(from)), ending && JSON.stringify({ ended: ending })]
    .filter(Boolean)
    .join("\n");
}

/** The agent's tools as a judge's material, or nothing where it had none. */
export const toolMaterial = (tools: ToolSpec[]): Record<string, string> =>
  tools.length > 0 ? { tools: tools.map((spec) => JSON.stringify(spec)).join("\n") } : {};
