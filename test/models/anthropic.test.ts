import { expect, it } from "vitest";
import {
  claudeReply,
  findOrder,
  hello,
  KEY,
  open,
  providerServer,
  providers,
  toolConversation,
  warnings,
} from "./support.js";

const text = [{ type: "text", text: "Hi" }];
const claude = (name = "claude-haiku-4-5") => open(providers().model(`anthropic/${name}`));

it("lifts instructions out and joins results into one user turn", async () => {
  const { seen } = await providerServer(() => claudeReply(text, "max_tokens"));
  const reply = await claude()({ messages: toolConversation, tools: [findOrder], toolChoice: "required" });
  expect(reply).toMatchObject({
    message: { content: "Hi" },
    finish: "length",
    usage: { inputTokens: 45, outputTokens: 7 },
  });
  expect(seen[0]).toMatchObject({
    url: "/v1/messages",
    headers: { "x-api-key": KEY, "anthropic-version": "2023-06-01" },
  });
  expect(seen[0].body).toMatchObject({
    system: "Be brief.",
    tool_choice: { type: "any" },
    messages: [
      { role: "user" },
      {
        role: "assistant",
        content: [
          { id: "a_1", input: { id: "1" } },
          { id: "a_2", input: {} },
        ],
      },
      { role: "user", content: [{ tool_use_id: "a_1" }, { tool_use_id: "a_2", is_error: true }] },
    ],
  });
});

it("always begins with a user turn, and sends no empty one", async () => {
  const { seen } = await providerServer(() => claudeReply(text));
  const system = { role: "system", content: "Play a customer." };
  await claude()({ messages: [system] });
  await claude()({
    messages: [system, { role: "assistant", content: "Hi" }, ...hello.messages, { role: "assistant", content: " " }],
  });
  expect(seen.map(({ body }) => body.messages.map(({ role }) => role))).toEqual([
    ["user"],
    ["user", "assistant", "user"],
  ]);
});

it("sends signed thinking back untouched", async () => {
  const content = [
    { type: "thinking", thinking: "Look it up.", signature: "abc" },
    { type: "tool_use", id: "t1", name: "find_order", input: { id: "1" } },
  ];
  const { seen } = await providerServer(() => claudeReply(content, "tool_use"));
  const chat = claude();
  const { message } = await chat(hello);
  expect(message).toMatchObject({ reasoning: "Look it up.", toolCalls: [{ id: "t1", arguments: '{"id":"1"}' }] });
  await chat({
    messages: [
      ...hello.messages,
      { ...message },
      { role: "tool", toolCallId: "t1", name: "find_order", content: "ok" },
    ],
  });
  expect(seen[1].body.messages[1].content).toEqual(content);
});

it("narrows a schema to what is enforced, and asks in words for one with no fixed shape", async () => {
  const { seen } = await providerServer(() => claudeReply(text));
  const ask = (schema) => claude()({ ...hello, responseFormat: { name: "a", schema } });
  await ask({ type: "object", properties: { minimum: { type: "number", maximum: 1 } } });
  await ask({ type: "object" });
  expect(seen[0].body.output_config.format.schema).toEqual({
    type: "object",
    properties: { minimum: { type: "number", description: "(maximum: 1)" } },
    additionalProperties: false,
  });
  expect(seen[1].body).toMatchObject({ system: expect.stringContaining('{"type":"object"}') });
  expect(seen[1].body.output_config).toBeUndefined();
});

it("sends a temperature only to the models that take one", async () => {
  warnings();
  const { seen } = await providerServer(() => claudeReply(text));
  for (const name of ["claude-haiku-4-5", "claude-opus-4-7", "claude-sonnet-5"])
    await claude(name)({ ...hello, temperature: 0 });
  expect(seen.map(({ body }) => body.temperature)).toEqual([0, undefined, undefined]);
});
