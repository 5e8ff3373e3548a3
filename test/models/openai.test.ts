import { describe, expect, it, vi } from "vitest";
import { z } from "zod";
import { jsonSchemaOf } from "../../src/core/schema.js";
import {
  completion,
  findOrder,
  hello,
  KEY,
  open,
  providerServer,
  providers,
  rawServer,
  refusal,
  toolConversation,
  warnings,
} from "./support.js";

describe("Chat Completions", () => {
  it("sends tools and reads calls, reasoning, usage and cost", async () => {
    const call = { id: "c1", type: "function", function: { name: "find_order", arguments: '{"id": "3"}' } };
    const { seen } = await providerServer(() =>
      completion({ content: null, tool_calls: [call], reasoning_content: "Hm." }),
    );
    const model = providers({ prices: { qwen: { input: 2, cached_input: 0.5, output: 10 } } }).model("qwen");
    const chat = open(model);
    const reply = await chat({ messages: toolConversation, tools: [findOrder], maxTokens: 9 });

    expect(model.id).toBe("openai/qwen");
    expect(reply).toMatchObject({
      message: {
        content: "",
        reasoning: "Hm.",
        toolCalls: [{ id: "c1", name: "find_order", arguments: '{"id": "3"}' }],
      },
      usage: { inputTokens: 1000, outputTokens: 100 },
      cost: (600 * 2 + 400 * 0.5 + 100 * 10) / 1e6,
    });
    expect(seen[0]).toMatchObject({ url: "/v1/chat/completions", headers: { authorization: `Bearer ${KEY}` } });
    expect(seen[0].body).toMatchObject({ model: "qwen", max_tokens: 9, seed: 7, tools: [{ function: findOrder }] });
    expect(seen[0].body.messages.map(({ role }) => role)).toEqual(["system", "user", "assistant", "tool", "tool"]);
    expect(JSON.stringify(seen[0].body)).not.toContain("never sent");

    await chat({ messages: [...hello.messages, reply.message] });
    expect(seen[1].body.messages[1]).toMatchObject({ reasoning_content: "Hm.", tool_calls: [call] });
  });

  it("reads what lax servers write, with no key", async () => {
    const message = {
      content: [{ type: "text", text: "Hi" }],
      tool_calls: [{ function: { name: "f", arguments: { a: 1 } } }],
    };
    const { seen } = await providerServer(() => ({ body: { choices: [{ message }] } }));
    vi.stubEnv("OPENAI_API_KEY", "");
    const reply = await open(providers({ prices: { m: { input: 1, output: 0 } } }).model("m"))(hello);
    expect(reply.message).toMatchObject({
      content: "Hi",
      toolCalls: [{ id: expect.stringMatching(/^call_/), arguments: '{"a":1}' }],
    });
    expect(reply.cost).toBeUndefined();
    expect(seen[0].headers.authorization).toBeUndefined();
  });

  it.each([
    [z.object({ a: z.string(), b: z.array(z.object({ c: z.number().max(1).nullable() })) }), true],
    [z.object({ a: z.string().optional() }), false],
    [z.object({ a: z.record(z.string(), z.string()) }), false],
    [z.object({ a: z.unknown() }), false],
    [z.array(z.string()), false],
  ])("asks for strict output only where the schema allows it (%#)", async (shape, strict) => {
    const { seen } = await providerServer(() => completion());
    const schema = jsonSchemaOf(shape, "test");
    await open(providers().model("m"))({ ...hello, responseFormat: { name: "my answer", schema } });
    const sent = seen[0].body.response_format.json_schema;
    expect(sent).toMatchObject({ name: "my_answer", strict, schema });
    if (strict) expect(sent.schema.properties.b.items.additionalProperties).toBe(false);
    expect(schema.additionalProperties).toBeUndefined();
  });

  it("asks in words for a schema that the server refuses", async () => {
    const said = warnings();
    const { seen } = await providerServer(({ body }) =>
      body.response_format ? refusal(400, "This response_format type is unavailable now") : completion(),
    );
    const chat = open(providers().model("m"));
    const request = { ...hello, responseFormat: { name: "a", schema: findOrder.parameters } };
    await chat(request);
    await chat(request);
    expect(seen).toHaveLength(3);
    expect(seen[2].body.messages[0].content).toContain('"required":["id"]');
    expect(said).toHaveLength(1);
  });

  it("gives a reasoning model only what it takes", async () => {
    const said = warnings();
    const { seen } = await providerServer(() => completion());
    await open(providers().model("o4-mini"))({
      messages: toolConversation,
      temperature: 0,
      maxTokens: 9,
      reasoningEffort: "low",
    });
    const { messages, ...rest } = seen[0].body;
    expect(rest).toEqual({ model: "o4-mini", max_completion_tokens: 9, reasoning_effort: "low", seed: 7 });
    expect(messages[0].role).toBe("developer");
    expect(said.join()).toContain("does not take temperature");
  });

  it("learns from refusals what a model with any name takes, with many calls in flight", async () => {
    warnings();
    const { seen } = await providerServer(({ body }) => {
      if (body.max_tokens) {
        return refusal(
          400,
          "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
        );
      }
      return "temperature" in body
        ? refusal(400, "Unsupported value: 'temperature' does not support 0.")
        : completion();
    });
    const model = providers().model("prod");
    const ask = () => open(model)({ ...hello, temperature: 0, maxTokens: 9 });
    await Promise.all([ask(), ask(), ask()]);
    seen.length = 0;
    await ask();
    expect(seen.map(({ body }) => body.max_completion_tokens)).toEqual([9]);
  });

  it("goes through the proxy that the environment names", async () => {
    const proxy = await rawServer(() => completion());
    vi.stubEnv("HTTP_PROXY", proxy.origin);
    vi.stubEnv("OPENAI_BASE_URL", "http://models.invalid/v1");
    expect((await open(providers().model("m"))(hello)).message.content).toBe("Hi");
    expect(proxy.seen[0].url).toBe("http://models.invalid/v1/chat/completions");
  });
});

describe("Azure", () => {
  it.each([
    ["", "2024-10-21", "/openai/deployments/my%20gpt/chat/completions?api-version=2024-10-21"],
    ["/", "", "/openai/v1/chat/completions"],
    ["/openai/v1/", "2024-10-21", "/openai/v1/chat/completions"],
    [
      "/openai/deployments/x/chat/completions?api-version=2025-01-01",
      "",
      "/openai/deployments/my%20gpt/chat/completions?api-version=2025-01-01",
    ],
  ])("finds the route from a base of %j and a version of %j", async (path, version, expected) => {
    const { origin, seen } = await providerServer(() => completion());
    vi.stubEnv("AZURE_API_BASE", origin + path);
    vi.stubEnv("AZURE_API_VERSION", version);
    await open(providers({}, { defaultProvider: "azure" }).model("my gpt"))(hello);
    expect(seen[0]).toMatchObject({ url: expected, headers: { "api-key": KEY } });
  });

  it("names the key that is missing", async () => {
    const { seen } = await providerServer(() => completion());
    vi.stubEnv("AZURE_API_KEY", " ");
    await expect(open(providers().model("azure/x"))(hello)).rejects.toMatchObject({
      name: "UsageError",
      message: expect.stringContaining("Set AZURE_API_KEY"),
    });
    expect(seen).toEqual([]);
  });
});

describe("named models", () => {
  it("use their own address, key and defaults, and describe themselves without secrets", async () => {
    const { origin, seen } = await providerServer(() => completion());
    vi.stubEnv("MY_KEY", "my-own-key");
    const local = { model: "Qwen/Qwen3-8B", base_url: `${origin}/x?token=hidden`, temperature: 0.3, top_p: 0.9 };
    const all = providers({ models: { local, keyed: { ...local, api_key_env: "MY_KEY", extra_body: { top_k: 20 } } } });
    await open(all.model("local"))({ ...hello, temperature: 1 });
    await open(all.model("keyed"))(hello);

    expect(seen[0]).toMatchObject({
      url: "/x/chat/completions?token=hidden",
      body: { model: "Qwen/Qwen3-8B", temperature: 1, top_p: 0.9 },
    });
    expect(seen[0].headers.authorization).toBeUndefined();
    expect(seen[1]).toMatchObject({
      headers: { authorization: "Bearer my-own-key" },
      body: { temperature: 0.3, top_k: 20 },
    });
    expect(all.describe("local")).toEqual({
      model: "openai/Qwen/Qwen3-8B",
      baseUrl: `${origin}/x`,
      temperature: 0.3,
      topP: 0.9,
    });
    expect(["local", "constructor", "azure/x", "hf/x/y", "run/x", "a/b"].map(all.has)).toEqual([
      true,
      true,
      true,
      false,
      false,
      false,
    ]);
  });

  it.each([
    [{ model: "m", base_ulr: "x" }, 'Did you mean \\"base_url\\"'],
    [{ model: "m", top_p: null, max_tokens: "many" }, /^(?!.*top_p).*max_tokens/s],
    [{ model: "m", api_key: "sk-secret" }, "api_key_env"],
    [{ model: "m", api_key_env: "sk-secret" }, "not the key"],
  ])("refuse %j", (definition, advice) => {
    expect(() => providers({ models: { x: definition } })).toThrow(advice);
    expect(() => providers({ models: { x: definition } })).not.toThrow("sk-secret");
  });
});

it("embeds in batches, in order, at length 1", async () => {
  const { seen } = await providerServer(({ body }) => ({
    body: {
      data: body.input.map((text, index) => ({ index, embedding: [Number(text), 1] })).reverse(),
      usage: { prompt_tokens: 1e6 },
    },
  }));
  const all = providers({ prices: { e: { input: 1, output: 0 } } });
  const vectors = await all.embedder("e").embed(Array.from({ length: 150 }, (_, index) => String(index)));
  expect(vectors.map(([x, y]) => Math.round(x / y))).toEqual([...Array(150).keys()]);
  expect(Math.hypot(...vectors[149])).toBeCloseTo(1);
  expect(seen.map(({ url }) => url)).toEqual(Array(3).fill("/v1/embeddings"));
  expect(all.spent()).toBe(3);
});
