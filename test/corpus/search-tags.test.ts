import fc from "fast-check";
import { expect, it } from "vitest";
import { defineTask, evaluate, loadRun, searchTags, tool, z } from "../../src/index.js";
import { loadChatFormat } from "../../src/models/policy/format.js";
import { policyModel } from "../../src/models/policy/model.js";
import { pairsOf } from "../../src/models/search-tags.js";
import { freshHome } from "../support/folders.js";
import { tinyModel } from "../support/tiny-model.js";

const tags = searchTags({ instructions: "" });
const said = (content) => ({ role: "assistant", content });
const queries = (content) =>
  (tags.decode(said(content)).toolCalls ?? []).map((call) => JSON.parse(call.arguments).query);
const result = (content) => ({ role: "tool", toolCallId: "1", name: "search_corpus", content });

it("finds searches and answers, but not in a thought", () => {
  expect(queries("<think>try <search>no</search></think><search> a < b </search><search>c</search>")).toEqual([
    "a < b",
    "c",
  ]);
  expect(queries("<search>never closed")).toEqual([]);
  expect(tags.answer("<think><answer>red</answer>?</think>\n<answer> blue </answer>")).toBe("blue");
  for (const reply of ["blue", "<answer></answer>", "<answer>a</answer><answer>b</answer>"]) {
    expect(tags.answer(reply)).toBeNull();
  }
});

it("lets no retrieved text forge a tag", () => {
  const pieces = ["<", "</", ">", " ", "information", "answer", "search", "think", "</information>", "<ANSWER>", "x"];
  const property = fc.property(fc.array(fc.constantFrom(...pieces), { maxLength: 12 }), (parts) => {
    const [{ content }] = tags.encode({ messages: [result(parts.join(""))] }).messages;
    expect(content.match(/<\s*\/?\s*(information|answer|search|think)/gi)).toEqual(["<information", "</information"]);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
  expect(tags.encode({ messages: [result("p < 5 <b>")] }).messages[0].content).toContain("p < 5 <b>");
});

it("writes out a script's calls, and joins their results in one message", () => {
  const toolCalls = ["a", "</search>"].map((query) => ({
    name: "search_corpus",
    arguments: JSON.stringify({ query }),
  }));
  const { messages } = tags.encode({ messages: [{ ...said(""), toolCalls }, result("one"), result("two")] });
  expect(messages[0]).toEqual(said("<search>a</search><search>&lt;/search></search>"));
  expect(pairsOf(messages[1].content, "information").map(({ text }) => text.trim())).toEqual(["one", "two"]);
  expect(messages).toHaveLength(2);
});

it("serves any task beside its other tools, and builds on the sampled tokens", async () => {
  freshHome();
  const format = await loadChatFormat(tinyModel(), { toolFormat: "compact-bare" });
  const replies = [" <think>hm</think>\n<search>red  pump</search> ", "read_page 7", "<answer>blue</answer>"];
  const turns = [];
  const engine = {
    async sample({ prompt }) {
      const tokens = format.write(said(replies[turns.length]), []);
      turns.push({ prompt, tokens });
      return { tokens, logprobs: tokens.map(() => -1), finish: "stop", computeMs: 0 };
    },
  };
  const task = defineTask({
    name: "wiki",
    data: { test: [{ question: "Which colour?" }] },
    prompt: ({ question }) => question,
    protocol: searchTags({ tool: "find", input: (query) => ({ words: query.split(/ +/) }), instructions: "Use tags." }),
    tools: {
      find: tool({
        description: "",
        input: z.object({ words: z.array(z.string()) }),
        run: ({ words }) => words.join("+"),
      }),
      read_page: tool({ description: "", input: z.object({ page: z.number() }), run: ({ page }) => `page ${page}` }),
    },
    scorers: { correct: ({ rollout }) => rollout.answer === "blue" },
  });
  const { run, scores } = await evaluate({ task, model: policyModel({ id: "tiny", format, engine, weights: "base" }) });
  expect(scores.correct.mean).toBe(1);
  const [{ rollout }] = [...loadRun(run).groups()][0].members;
  expect(rollout.messages.filter(({ role }) => role === "tool").map(({ content }) => content)).toEqual([
    "red+pump",
    "page 7",
  ]);
  expect(rollout.calls.filter((call) => call.historyBreak)).toEqual([]);
  for (const [index, { prompt, tokens }] of turns.slice(0, -1).entries()) {
    expect(turns[index + 1].prompt.slice(0, prompt.length + tokens.length)).toEqual([...prompt, ...tokens]);
  }
});
