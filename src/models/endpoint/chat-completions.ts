import type { Reply } from "../../core/model.js";
import { toMessages } from "../../data/messages.js";
import { fieldsOf, textIn } from "../json-value.js";
import { toOpenAIToolCall } from "../openai-messages.js";
import type { ApiReply } from "./http.js";
import { type Backend, commonFields, complete, logprobsOf, newId, numberIn, unsupported } from "./request.js";

/** POST /v1/chat/completions. A stream is the finished reply in events: engines don't yield tokens as they go. */
export async function chatCompletion(
  backend: Backend,
  body: Record<string, unknown>,
  signal: AbortSignal,
): Promise<ApiReply> {
  if ((body.n ?? 1) !== 1) throw unsupported("n other than 1");
  if (body.functions) throw unsupported("functions. Use tools");
  const request = {
    ...commonFields(body, body.response_format),
    messages: toMessages(body.messages, "The request"),
    maxTokens: numberIn(body, "max_completion_tokens") ?? numberIn(body, "max_tokens"),
    reasoningEffort: textIn(body.reasoning_effort) || undefined,
  };
  const reply = cutAtStop(await complete(backend, request, body, signal), body.stop);

  const { content, toolCalls, reasoning } = reply.message;
  const calls = toolCalls?.map(toOpenAIToolCall);
  const message = {
    role: "assistant",
    content: content || (calls ? null : ""),
    refusal: null,
    reasoning_content: reasoning,
  };
  const finish = reply.finish === "length" ? "length" : calls ? "tool_calls" : "stop";
  const tokens = body.logprobs ? logprobsOf(reply, backend) : undefined;
  const logprobs = tokens ? { content: tokens, refusal: null } : null;
  const { inputTokens, outputTokens } = reply.usage;
  const usage = {
    prompt_tokens: inputTokens,
    completion_tokens: outputTokens,
    total_tokens: inputTokens + outputTokens,
  };
  const head = { id: newId("chatcmpl-"), created: Math.floor(Date.now() / 1000), model: backend.modelId };

  if (!body.stream) {
    const choice = { index: 0, message: { ...message, tool_calls: calls }, logprobs, finish_reason: finish };
    return { json: { ...head, object: "chat.completion", choices: [choice], usage } };
  }
  const chunk = (choice?: object) => ({
    ...head,
    object: "chat.completion.chunk",
    choices: choice ? [{ index: 0, delta: {}, logprobs: null, finish_reason: null, ...choice }] : [],
  });
  return {
    events: [
      chunk({ delta: { role: "assistant" } }),
      chunk({ delta: { ...message, role: undefined }, logprobs }),
      ...(calls ?? []).map((call, index) => chunk({ delta: { tool_calls: [{ index, ...call }] } })),
      chunk({ finish_reason: finish }),
      ...(fieldsOf(body.stream_options).include_usage ? [{ ...chunk(), usage }] : []),
      "[DONE]",
    ],
  };
}

/** The model has written its whole reply, so a stop sequence only hides the rest. */
function cutAtStop(reply: Reply, stop: unknown): Reply {
  const { content } = reply.message;
  const places = [stop].flat().map((text) => (textIn(text) ? content.indexOf(textIn(text)) : -1));
  const first = places.reduce((least, place) => (place >= 0 && place < least ? place : least), content.length);
  if (first === content.length) return reply;
  return { ...reply, finish: "stop", message: { role: "assistant", content: content.slice(0, first) } };
}
