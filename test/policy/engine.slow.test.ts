import { afterAll, expect, test } from "vitest";
import { localEngine } from "../../src/engines/local/engine.js";
import { loadChatFormat } from "../../src/models/policy/format.js";
import { policyModel } from "../../src/models/policy/model.js";
import { tinyModel } from "../support/tiny-model.js";
import { sequenceOf, TOOLS, user } from "./support.js";

const engine = localEngine(tinyModel(), { precision: "fp32" });
afterAll(() => engine.close());

test("a conversation's last sequence gives every reply the log-probabilities that it was sampled with", async () => {
  const format = await loadChatFormat(tinyModel());
  const model = policyModel({ id: "tiny", format, engine, weights: "base" });
  const chat = model.open({ seed: 1, signal: new AbortController().signal });
  const messages = [];
  const replies = [];
  // A random model writes broken UTF-8 and stray control tokens, which would not survive being tokenised again.
  for (const text of ["one", "two", "three"]) {
    messages.push(user(text));
    replies.push(await chat({ messages, tools: TOOLS, maxTokens: 24 }));
    messages.push(JSON.parse(JSON.stringify(replies.at(-1).message)));
  }

  const tokens = sequenceOf(replies.at(-1));
  const [scored] = await engine.logprobs("base", [{ tokens, weights: tokens.map((_, i) => Math.min(i, 1)) }]);
  for (const { prompt, logprobs, historyBreak } of replies.map((reply) => reply.tokens)) {
    expect(historyBreak).toBe(false);
    for (const [i, logprob] of logprobs.entries()) expect(scored[prompt.length + i]).toBeCloseTo(logprob, 2);
  }
});
