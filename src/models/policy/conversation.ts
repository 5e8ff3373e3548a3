import type { Datum } from "../../core/engine.js";
import type { Message, ToolSpec } from "../../core/model.js";
import type { ChatFormat } from "./format.js";

/**
 * A conversation as supervised data: the sequence that the policy would have built had it sampled these replies, with
 * weight 1 on each reply and its end token. The list is empty where there is no reply to learn from.
 *
 * The first `promptLength` messages are the prompt, so assistant messages among them are not trained.
 */
export function encodeConversation(
  format: ChatFormat,
  messages: Message[],
  tools: ToolSpec[] = [],
  promptLength = 0,
): Datum[] {
  const parts: { tokens: number[]; weight: number }[] = [];
  let from = 0;
  for (const [index, message] of messages.entries()) {
    if (message.role !== "assistant" || index < Math.max(promptLength, 1)) continue;
    const between = messages.slice(from, index);
    const previous = parts.at(-1)?.tokens;
    parts.push(
      { tokens: previous ? format.extend(previous, between, tools) : format.start(between, tools), weight: 0 },
      { tokens: format.write(message, tools), weight: 1 },
    );
    from = index + 1;
  }
  if (parts.length === 0) return [];
  const weights = parts.flatMap(({ tokens, weight }) => tokens.map(() => weight));
  return [{ tokens: parts.flatMap(({ tokens }) => tokens), weights }];
}
