import type { ToolCall } from "../../core/model.js";
import type { Rollout } from "../../core/rollout.js";

export const SAMPLE_FIELDS = ["output_text", "output_json", "output_tools", "choices"];

/** A rollout as OpenAI's graders see one. `output_json` is absent where the answer is not JSON or breaks the task's schema. */
export function sampleOf({ answer, output, messages, stop }: Rollout): Record<string, unknown> {
  const replies = messages.filter((message) => message.role === "assistant");
  const content = answer ?? "";
  const calls = replies.flatMap(({ toolCalls = [] }) => toolCalls.map(asOpenAi));
  const message = { role: "assistant", content, ...(calls.length > 0 && { tool_calls: calls }) };
  return {
    output_text: content,
    output_json: stop === "bad_answer" ? undefined : (output ?? parsed(content)),
    output_tools: calls,
    choices: [{ index: 0, message, finish_reason: stop === "max_tokens" ? "length" : "stop" }],
  };
}

const asOpenAi = ({ id, ...called }: ToolCall) => ({ id, type: "function", function: called });

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
