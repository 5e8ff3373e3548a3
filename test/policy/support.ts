import { readFileSync } from "node:fs";
import { join } from "node:path";
import { policyModel } from "../../src/models/policy/model.js";
import { tempFolder } from "../support/folders.js";
import { tinyModel } from "../support/tiny-model.js";

const text = { type: "string" };
const words = { type: "array", items: text };
const spec = (name, description, properties, required) => ({
  name,
  description,
  parameters: { type: "object", properties, required },
});

export const TOOLS = [
  spec(
    "search_emails",
    "Search the mail. Every keyword must match.",
    { keywords: words, from: { ...text, description: "The sender's address." }, limit: { type: "integer" } },
    ["keywords"],
  ),
  spec("read_email", "Read one <email> by its number.", { id: text }, ["id"]),
  spec("generate_response", "Give the answer.", { answer: text, sources: words }, ["answer", "sources"]),
];

export const system = (content) => ({ role: "system", content });
export const user = (content) => ({ role: "user", content });
export const says = (content) => ({ role: "assistant", content });
export const result = (content) => ({ role: "tool", toolCallId: "id", name: "search_emails", content });
export const calls = (...pairs) => ({
  ...says(""),
  toolCalls: pairs.map(([name, values], i) => ({ id: `id${i}`, name, arguments: JSON.stringify(values) })),
});

/** A folder with the tiny model's tokenizer, some more added tokens, and any other files. */
export function modelFolder({ tags = [], files = {} } = {}) {
  const read = (name) => JSON.parse(readFileSync(join(tinyModel(), name), "utf8"));
  const tokenizer = read("tokenizer.json");
  const size = Object.keys(tokenizer.model.vocab).length;
  tokenizer.added_tokens.push(...tags.map((content, i) => ({ id: size + i, content, special: false })));
  const all = { "tokenizer.json": tokenizer, "tokenizer_config.json": read("tokenizer_config.json"), ...files };
  const asText = (content) => (typeof content === "string" ? content : JSON.stringify(content));
  return tempFolder(Object.fromEntries(Object.entries(all).map(([name, content]) => [name, asText(content)])));
}

/** A chat whose engine gives these token lists in turn, cut at `maxTokens`. */
export function scriptedChat(format, replies, { seed = 1, signal = new AbortController().signal, maxContext } = {}) {
  const requests = [];
  const engine = {
    async sample(request) {
      const tokens = replies[requests.push(request) - 1].slice(0, request.maxTokens);
      const finish = request.stop.includes(tokens.at(-1)) ? "stop" : "length";
      return { tokens, logprobs: tokens.map(() => -0.5), finish, computeMs: 7 };
    },
  };
  const chat = policyModel({ id: "test", format, engine, weights: "base", maxContext }).open({ seed, signal });
  return { chat, requests };
}

export const sequenceOf = (reply) => [...reply.tokens.prompt, ...reply.tokens.sampled];
export const continues = (later, earlier) => `${later.tokens.prompt},`.startsWith(`${sequenceOf(earlier)},`);
