import type { ChatRequest, Message } from "../../core/model.js";
import { errorDetail } from "../http/error-text.js";
import { countIn, fieldsOf, isObject } from "../json-value.js";
import { fromOpenAIReply, toOpenAIMessage, toOpenAITool } from "../openai-messages.js";
import { strictSchema } from "./strict-schema.js";
import type { Answer, Body, Wire } from "./wire.js";

const OPENAI_NAME = /^(ft:)?(gpt-\d|chatgpt-|o\d)/;

/** Chat Completions, as OpenAI, Azure and compatible servers speak it. */
export function openaiWire(model: string, official: boolean): Wire {
  // Other servers may pass over `max_completion_tokens`, and their chat templates over a developer message, in silence.
  const isOpenAIs = official || OPENAI_NAME.test(model);
  const convert = (message: Message) =>
    toOpenAIMessage(message.role === "developer" && !isOpenAIs ? { ...message, role: "system" } : message);

  return {
    takesSeed: true,
    body(request): Body {
      const { tools, toolChoice, responseFormat } = request;
      const body: Body = {
        model,
        messages: request.messages.map(convert),
        temperature: request.temperature,
        top_p: request.topP,
        reasoning_effort: request.reasoningEffort,
      };
      body[isOpenAIs ? "max_completion_tokens" : "max_tokens"] = request.maxTokens;
      if (tools?.length) {
        body.tools = tools.map(toOpenAITool);
        body.tool_choice = typeof toolChoice === "object" ? { type: "function", function: toolChoice } : toolChoice;
      }
      if (responseFormat) body.response_format = formatOf(responseFormat);
      return body;
    },
    read,
  };
}

function formatOf({ name, schema }: NonNullable<ChatRequest["responseFormat"]>) {
  const strict = strictSchema(schema);
  const safeName = name.replace(/[^\w-]/g, "_").slice(0, 64) || "answer";
  return { type: "json_schema", json_schema: { name: safeName, schema: strict ?? schema, strict: Boolean(strict) } };
}

function read(json: unknown): Answer {
  const { choices, usage } = fieldsOf(json);
  const { message, finish_reason: reason } = fieldsOf(Array.isArray(choices) ? choices[0] : undefined);
  if (reason === "error" || (!isObject(message) && reason !== "content_filter")) {
    throw new Error(`the reply holds no message: ${errorDetail(JSON.stringify(json) ?? "")}`);
  }
  return {
    message: fromOpenAIReply(message),
    finish: reason === "content_filter" ? "filtered" : reason === "length" ? "length" : "stop",
    usage: isObject(usage)
      ? {
          inputTokens: countIn(usage.prompt_tokens),
          outputTokens: countIn(usage.completion_tokens),
          cachedTokens: countIn(fieldsOf(usage.prompt_tokens_details).cached_tokens),
        }
      : undefined,
  };
}
