import type { ChatRequest, Message } from "../../core/model.js";
import type { Lead } from "./format.js";

type Demands = Pick<ChatRequest, "tools" | "toolChoice" | "responseFormat">;

/** The engine cannot hold a model to a grammar, but we can begin its reply for it. Those tokens are not trained. */
export function leadOf({ tools = [], toolChoice = "auto", responseFormat }: Demands): Lead | undefined {
  if (tools.length > 0 && toolChoice !== "none") {
    if (toolChoice === "auto") return undefined;
    if (toolChoice === "required") return { call: tools.length === 1 ? tools[0]?.name : undefined };
    return { call: toolChoice.name };
  }
  if (responseFormat?.schema.type !== "object") return undefined;
  const { required } = responseFormat.schema;
  return { text: Array.isArray(required) && required.length > 0 ? '{"' : "{" };
}

export const instructionOf = ({ responseFormat }: Demands): string | undefined =>
  responseFormat && `Answer with nothing but JSON that fits this schema: ${JSON.stringify(responseFormat.schema)}`;

/** It goes last, so that asking for JSON late in a conversation leaves the earlier tokens as they were. */
export function withInstruction(messages: Message[], instruction: string): Message[] {
  const last = messages.at(-1);
  if (last?.role !== "user") return [...messages, { role: "user", content: instruction }];
  return [...messages.slice(0, -1), { role: "user", content: `${last.content}\n\n${instruction}` }];
}
