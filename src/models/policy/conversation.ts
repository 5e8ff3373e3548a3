import type { Datum } from "../../core/engine.js";
import type { ChatRequest, Message, ToolSpec } from "../../core/model.js";
import type { ChatFormat } from "./format.js";
import { instructionOf, leadOf, withInstruction } from "./steering.js";

/**
 * A conversation as supervised data: the sequence that the policy would have built had it sampled these replies, with
 * weight 1 on each reply and its end token. The list is empty where there is no reply to learn from.
 *
 * The first `promptLength` messages are the prompt, so assistant messages among them are not trained. Give the
 * `responseFormat` that the policy will be asked for, since it is part of what the model sees.
 */
export function encodeConversation(
  format: ChatFormat,
  messages: Message[],
  tools: ToolSpec[] = [],
  promptLength = 0,
  responseFormat?: ChatRequest["responseFormat"],
): Datum[] {
  const instruction = instructionOf({ responseFormat });
  const wanted = leadOf({ tools, responseFormat });
  const lead = wanted ? format.lead(wanted) : [];
  const parts: { tokens: number[]; weight: number }[] = [];
  let from = 0;
  for (const [index, message] of messages.entries()) {
    if (message.role !== "assistant" || index < Math.max(promptLength, 1)) continue;
    const between = messages.slice(from, index);
    const previous = parts.at(-1)?.tokens;
    const context = previous
      ? format.extend(previous, between, tools)
      : format.start(instruction ? withInstruction(between, instruction) : between, tools);
    const reply = format.write(message, tools);
    const given = lead.every((token, i) => token === reply[i]) ? lead.length : 0;
    parts.push({ tokens: context.concat(reply.slice(0, given)), weight: 0 }, { tokens: reply.slice(given), weight: 1 });
    from = index + 1;
  }
  if (parts.length === 0) return [];
  const weights = parts.flatMap(({ tokens, weight }) => tokens.map(() => weight));
  return [{ tokens: parts.flatMap(({ tokens }) => tokens), weights }];
}
