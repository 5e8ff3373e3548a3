import type { Message } from "../core/model.js";
import { type OpenAIMessage, toOpenAIMessage } from "../models/openai-messages.js";

/** Text alone, in the shape that every SDK takes. */
export type PlainMessage =
  { role: "system"; content: string } | { role: "user"; content: string } | { role: "assistant"; content: string };

type AiSdkCall = { type: "tool-call"; toolCallId: string; toolName: string; input: unknown };
type AiSdkResult = {
  type: "tool-result";
  toolCallId: string;
  toolName: string;
  output: { type: "text"; value: string };
};
type AiSdkMessage =
  | PlainMessage
  | { role: "assistant"; content: ({ type: "text"; text: string } | AiSdkCall)[] }
  | { role: "tool"; content: AiSdkResult[] };

/** The conversation with its earlier tool calls and results, in an SDK's own shape. */
export interface History {
  (shape: "openai"): OpenAIMessage[];
  (shape: "ai-sdk"): AiSdkMessage[];
}

export function plainMessages(messages: Message[]): PlainMessage[] {
  return messages.flatMap((message) =>
    message.role === "tool" || (message.role === "assistant" && message.toolCalls?.length) ? [] : [plain(message)],
  );
}

export function historyOf(messages: Message[]): History {
  return ((shape: string) => (shape === "openai" ? messages.map(toOpenAIMessage) : messages.map(toAiSdk))) as History;
}

const plain = ({ role, content }: Exclude<Message, { role: "tool" }>): PlainMessage => ({
  role: role === "developer" ? "system" : role,
  content,
});

function toAiSdk(message: Message): AiSdkMessage {
  if (message.role === "tool") {
    const { toolCallId, name: toolName, content: value } = message;
    return { role: "tool", content: [{ type: "tool-result", toolCallId, toolName, output: { type: "text", value } }] };
  }
  if (message.role !== "assistant" || !message.toolCalls?.length) return plain(message);
  const calls = message.toolCalls.map(
    (call): AiSdkCall => ({
      type: "tool-call",
      toolCallId: call.id,
      toolName: call.name,
      input: parsed(call.arguments),
    }),
  );
  return { role: "assistant", content: message.content ? [{ type: "text", text: message.content }, ...calls] : calls };
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return {};
  }
}
