import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { encodeConversation } from "../../src/models/policy/conversation.js";
import { loadChatFormat } from "../../src/models/policy/format.js";
import { tinyModel } from "../support/tiny-model.js";
import { calls, continues, result, says, scriptedChat, sequenceOf, system, TOOLS, user } from "./support.js";

const format = await loadChatFormat(tinyModel());
const { vocab } = JSON.parse(readFileSync(join(tinyModel(), "tokenizer.json"), "utf8")).model;
const END = 2;

/** One token a character, which no tokenizer would choose: a history that was tokenised again shows at once. */
const spelled = (text) => [...[...text].map((c) => vocab[{ " ": "Ġ", "\n": "Ċ" }[c] ?? c]), END];
const chatSaying = (texts, options?) => scriptedChat(format, texts.map(spelled), options);
const question = [user("what is the answer")];

describe("one conversation", () => {
  test("a reply carries its tokens, usage and time, with the default sampling", async () => {
    const signal = new AbortController().signal;
    const { chat, requests } = chatSaying(["yes"], { signal });
    const reply = await chat({ messages: [{ ...user("hello"), reflection: "a private thought" }] });
    const { prompt } = requests[0];
    expect(format.show(prompt)).toBe("<|im_start|>user\nhello<|im_end|>\n<|im_start|>assistant\n");
    expect(requests[0]).toMatchObject({ weights: "base", stop: [END], temperature: 1, maxTokens: 512 });
    expect(requests[0].signal).toBe(signal);
    expect(reply).toEqual({
      message: says("yes"),
      finish: "stop",
      usage: { inputTokens: prompt.length, outputTokens: 4 },
      latencyMs: 7,
      tokens: { prompt, sampled: spelled("yes"), logprobs: [-0.5, -0.5, -0.5, -0.5], historyBreak: false },
    });
  });

  test("the results of parallel calls are appended to the sampled tokens as one user turn", async () => {
    const { chat } = chatSaying(["read_email 1\nread_email 2", "done"]);
    const first = await chat({ messages: question, tools: TOOLS });
    const second = await chat({ messages: [...question, first.message, result("one"), result("two")], tools: TOOLS });
    expect(continues(second, first)).toBe(true);
    expect(format.show(second.tokens.prompt.slice(sequenceOf(first).length))).toBe(
      "\n<|im_start|>user\none\n\ntwo<|im_end|>\n<|im_start|>assistant\n",
    );
  });

  test("a cut-off turn is closed by an end token in the next prompt", async () => {
    const { chat } = chatSaying(["a long reply", "ok"]);
    const first = await chat({ messages: question, maxTokens: 3 });
    expect(first).toMatchObject({ finish: "length", message: says("a l") });
    const second = await chat({ messages: [...question, first.message, user("go on")] });
    expect(second.tokens.prompt.slice(0, sequenceOf(first).length + 1)).toEqual([...sequenceOf(first), END]);
  });

  test("a reply is limited to the room left, and with none left the engine is not asked", async () => {
    const room = format.start(question, []).length + 2;
    const { chat, requests } = chatSaying(["a long reply"], { maxContext: room });
    const first = await chat({ messages: question });
    expect(first.tokens.sampled).toHaveLength(2);
    for (const text of ["more", "x".repeat(20_000_000)]) {
      const full = await chat({ messages: [...question, first.message, user(text)] });
      expect(full).toMatchObject({ finish: "context", message: says("") });
      expect(full.tokens).toBeUndefined();
    }
    expect(requests).toHaveLength(1);
  });

  test("seeds and call ids differ by call and by chat, and repeat with the chat's seed", async () => {
    const draw = async (seed) => {
      const { chat, requests } = chatSaying(Array(2).fill("read_email 1\nread_email 1"), { seed });
      const replies = await Promise.all([1, 2].map(() => chat({ messages: question, tools: TOOLS })));
      return [...requests.map((r) => r.seed), ...replies.flatMap((r) => r.message.toolCalls.map((call) => call.id))];
    };
    expect(await draw(1)).toEqual(await draw(1));
    expect(new Set([...(await draw(1)), ...(await draw(2))]).size).toBe(12);
  });

  test("an aborted chat does not sample", async () => {
    const { chat, requests } = chatSaying(["yes"], { signal: AbortSignal.abort(new Error("out of time")) });
    await expect(chat({ messages: question })).rejects.toThrow("out of time");
    expect(requests).toEqual([]);
  });

  test("an id outside the vocabulary stays in the tokens and leaves no text", async () => {
    const { chat } = scriptedChat(format, [[99_999, ...spelled("yes")]]);
    expect(await chat({ messages: question })).toMatchObject({ message: says("yes"), usage: { outputTokens: 5 } });
  });
});

describe("recognising its own replies", () => {
  const withCall = (change) => (message) => ({ ...message, toolCalls: [{ ...message.toolCalls[0], ...change }] });
  const SEARCH = "search_emails red | limit=3";

  async function echo(said, change, tools = TOOLS) {
    const { chat } = chatSaying([said, "done"]);
    const first = await chat({ messages: question, tools: TOOLS });
    const second = await chat({ messages: [...question, change(first.message), result("found")], tools });
    return { kept: continues(second, first), broke: second.tokens.historyBreak, text: format.show(sequenceOf(second)) };
  }

  test.each([
    [
      "new spacing, key order and id",
      SEARCH,
      withCall({ id: "x", arguments: '{ "limit": 3.0, "keywords": ["red"] }' }),
    ],
    ["a default filled in", SEARCH, withCall({ arguments: '{"keywords":["red"],"limit":3,"from":"anyone"}' })],
    ["null content", SEARCH, (message) => ({ ...message, content: null })],
    ["unparsed arguments replaced", "read_email 1 | 2", withCall({ arguments: "{}" })],
  ])("after %s", async (_name, said, change) => {
    expect(await echo(said, change)).toMatchObject({ kept: true, broke: false });
  });

  test("an edited call is a break, and the model sees the edit", async () => {
    const inPlace = (message) => Object.assign(message, withCall({ arguments: '{"keywords":["blue"]}' })(message));
    const outcome = await echo(SEARCH, inPlace);
    expect(outcome).toMatchObject({ kept: false, broke: true });
    expect(outcome.text).toContain("assistant\nsearch_emails blue<|im_end|>");
  });

  test("other tools are a break, since they are part of the prompt", async () => {
    expect(await echo(SEARCH, (message) => message, TOOLS.slice(0, 1))).toMatchObject({ kept: false, broke: true });
  });

  test("a shortened result is one break, and the new sequence then grows", async () => {
    const { chat } = chatSaying(["read_email 1", "read_email 2", "read_email 3", "done"]);
    const ask = (...messages) => chat({ messages: [...question, ...messages], tools: TOOLS });
    const a = await ask();
    const b = await ask(a.message, result("a very long mail"));
    const shortened = [a.message, result("cut"), b.message, result("two")];
    const c = await ask(...shortened);
    const d = await ask(...shortened, c.message, result("three"));
    expect([a, b, c, d].map((reply) => reply.tokens.historyBreak)).toEqual([false, false, true, false]);
    expect([continues(c, a), continues(c, b), continues(d, c)]).toEqual([true, false, true]);
    expect(format.show(d.tokens.prompt)).not.toContain("very long");
  });

  test("worked examples in the prompt are no break, however often they are sent", async () => {
    const { chat } = chatSaying(["one", "two"]);
    for (const last of ["first", "second"]) {
      const reply = await chat({ messages: [user("example"), says("its answer"), user(last)] });
      expect(reply.tokens.historyBreak).toBe(false);
    }
  });

  test("equal calls that were spelled differently are told apart by their ids", async () => {
    const { chat } = chatSaying(["read_email 1", 'read_email "1"', "done", "done"]);
    const ask = (...messages) => chat({ messages: [...question, ...messages], tools: TOOLS });
    for (const first of [await ask(), await ask()]) {
      expect(continues(await ask(first.message, result("mail")), first)).toBe(true);
    }
  });

  test("any mix of new, interleaved and branching conversations extends the right tokens", async () => {
    const steps = fc.array(fc.tuple(fc.nat(), fc.constantFrom("yes", "no")), { maxLength: 20, size: "max" });
    const property = fc.asyncProperty(steps, async (plan) => {
      const { chat } = chatSaying(plan.map(([choice]) => `say ${choice % 2}`));
      const points = [{ messages: [], reply: undefined }];
      for (const [choice, text] of plan) {
        const point = points[choice % points.length];
        const messages = [...point.messages, user(text)];
        const reply = await chat({ messages });
        expect(reply.tokens.historyBreak).toBe(false);
        expect(format.show(reply.tokens.prompt)).toBe(format.show(format.start(messages, [])));
        if (point.reply) expect(continues(reply, point.reply)).toBe(true);
        points.push({ messages: [...messages, reply.message], reply });
      }
    });
    await fc.assert(property, { seed: 1, numRuns: 25 });
  });
});

describe("toolChoice and responseFormat", () => {
  test.each([
    [{ name: "read_email" }, TOOLS],
    ["required", [TOOLS[1]]],
  ])("%j begins the call in the prompt", async (toolChoice, tools) => {
    const { chat } = chatSaying([" 4", "done"]);
    const first = await chat({ messages: question, tools, toolChoice });
    expect(format.show(first.tokens.prompt)).toMatch(/assistant\nread_email$/);
    expect(first.message.toolCalls).toMatchObject([{ name: "read_email", arguments: '{"id":"4"}' }]);
    expect(continues(await chat({ messages: [...question, first.message, result("x")], tools }), first)).toBe(true);
  });

  test("none reads the reply as text", async () => {
    const reply = await chatSaying(["read_email 1"]).chat({ messages: question, tools: TOOLS, toolChoice: "none" });
    expect(reply.message).toEqual(says("read_email 1"));
  });

  test("a schema is stated once, late, and the object is begun for the model", async () => {
    const responseFormat = { name: "verdict", schema: { type: "object", required: ["ok"] } };
    const { chat } = chatSaying(["yes", 'ok":true}', 'ok":false}']);
    const first = await chat({ messages: question });
    const asked = [...question, first.message, user("as JSON")];
    const second = await chat({ messages: asked, responseFormat });
    const third = await chat({ messages: [...asked, second.message, user("again")], responseFormat });
    expect([second.message.content, third.message.content]).toEqual(['{"ok":true}', '{"ok":false}']);
    expect([continues(second, first), continues(third, second)]).toEqual([true, true]);
    expect(format.show(third.tokens.prompt).split(JSON.stringify(responseFormat.schema))).toHaveLength(2);
  });
});

describe("encodeConversation", () => {
  const messages = [
    system("Be brief."),
    ...question,
    calls(["search_emails", { keywords: ["red"] }]),
    result("1 red"),
    says("It is red."),
    user("thanks"),
  ];
  const trained = ({ tokens, weights }) => format.show(tokens.filter((_, i) => weights[i] === 1));

  test("gives the policy's own sequence, with weight on replies and their end tokens", async () => {
    const { chat } = scriptedChat(
      format,
      [2, 4].map((i) => format.write(messages[i], TOOLS)),
    );
    await chat({ messages: messages.slice(0, 2), tools: TOOLS });
    const last = await chat({ messages: messages.slice(0, 4), tools: TOOLS });
    const data = encodeConversation(format, messages, TOOLS);
    expect(data.map(({ tokens }) => tokens)).toEqual([sequenceOf(last)]);
    expect(trained(data[0])).toBe("search_emails red<|im_end|>It is red.<|im_end|>");
  });

  test("states a response format as the policy does, and leaves its given start untrained", async () => {
    const responseFormat = { name: "answer", schema: { type: "object", required: ["ok"] } };
    const { chat } = scriptedChat(format, [format.write(says('ok":true}'), [])]);
    const reply = await chat({ messages: question, responseFormat });
    const [datum] = encodeConversation(format, [...question, reply.message], [], 1, responseFormat);
    expect(datum.tokens).toEqual(sequenceOf(reply));
    expect(trained(datum)).toBe('ok":true}<|im_end|>');
  });

  test("leaves the prompt's own replies untrained, and gives nothing where there is no reply", () => {
    expect(trained(encodeConversation(format, messages, TOOLS, 4)[0])).toBe("It is red.<|im_end|>");
    expect(encodeConversation(format, question, TOOLS)).toEqual([]);
  });
});
