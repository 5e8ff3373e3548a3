import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, describe, expect, it } from "vitest";
import { EnvironmentError, evaluate, loadRun, tool, z } from "../../src/index.js";
import { freshHome } from "../support/folders.js";
import { once, replying, simpleTask } from "./support.js";

beforeAll(() => void freshHome());

const echo = tool({ description: "Echoes.", input: z.object({ text: z.string() }), run: ({ text }) => text });
const doing = (run, more = {}) => ({ act: tool({ description: "Acts.", input: z.object({}), run, ...more }) });
const results = (rollout) => rollout.messages.filter(({ role }) => role === "tool");

describe("tools", () => {
  it("runs parallel calls at the same time and keeps their order", async () => {
    let release: (value?: unknown) => void;
    const gate = new Promise((resolve) => {
      release = resolve;
    });
    // The first call can only finish once the second has run.
    const tools = {
      slow: tool({ description: "", input: z.object({}), run: () => gate.then(() => "first") }),
      fast: tool({
        description: "",
        input: z.object({}),
        run: () => Promise.resolve({ second: true }).finally(release),
      }),
    };
    const { rollout, scores } = await once(
      { tools },
      replying(
        [
          ["slow", "{}"],
          ["fast", ""],
        ],
        "42",
      ),
    );
    expect(results(rollout).map(({ content }) => content)).toEqual(["first", '{"second":true}']);
    expect(scores.correct.value).toBe(1);
  });

  it("answers the agent's mistakes with errors that it can read, and still scores it", async () => {
    const tools = { echo, ...doing(() => Promise.reject(new Error("no such order"))) };
    const calls: [string, string][] = [
      ["constructor", "{}"],
      ["echo", '{"text":'],
      ["echo", '{"text":5}'],
      ["act", "{}"],
    ];
    const { rollout, scores } = await once({ tools }, replying(calls, "41"));
    expect(results(rollout).map(({ error, content }) => [error, content])).toEqual([
      ["unknown_tool", 'Error: there is no tool "constructor". Tools: echo, act.'],
      ["bad_arguments", expect.stringContaining("not valid JSON")],
      ["bad_arguments", expect.stringContaining("text: Invalid input: expected string")],
      ["tool_error", "Error: no such order"],
    ]);
    expect(scores.correct.value).toBe(0);
  });

  it("ends at a final tool, whose input is the structured output", async () => {
    const tools = { finish: { ...echo, final: true } };
    const { rollout } = await once({ tools }, replying([["finish", '{"text":"42"}']]));
    expect(rollout).toMatchObject({ stop: "answered", answer: "42", output: { text: "42" } });
  });

  it("drill: a tool that never returns leaves the score missing, and is told to stop", async () => {
    let signal: AbortSignal;
    const hang = (_input, context) =>
      new Promise(() => {
        signal = context.signal;
      });
    const { rollout, scores } = await once({ tools: doing(hang, { timeoutSeconds: 0.05 }) }, replying([["act", "{}"]]));
    expect(rollout).toMatchObject({
      stop: "error",
      fault: "environment",
      problem: expect.stringContaining("within 0.05 s"),
    });
    expect(scores.correct.value).toBeNull();
    expect(signal.aborted).toBe(true);
  });

  it("drill: a tool that returns 100 MB is cut, and says so", async () => {
    const { rollout } = await once({ tools: doing(() => "x".repeat(100e6)) }, replying([["act", "{}"]], "42"));
    expect(results(rollout)[0].content).toBe(`${"x".repeat(100_000)}\n[99900000 more characters were cut]`);
  });
});

describe("limits", () => {
  const forever = replying([["echo", '{"text":"again"}']]);

  it.each([
    ["max_turns", { maxTurns: 3 }, forever, 3],
    ["max_tokens", { maxTokens: 25 }, forever, 3],
    ["max_tokens", {}, replying({ finish: "length" }), 1],
    ["context_limit", {}, replying([["echo", "{}"]], { finish: "context" }), 2],
    ["time_limit", { maxSeconds: 60 }, replying({ latencyMs: 61_000 }), 1],
    [
      "time_limit",
      { maxSeconds: 0.2, tools: { echo: { ...echo, run: () => new Promise(() => {}) } } },
      forever,
      undefined,
    ],
    ["bad_answer", { answer: z.object({ value: z.number() }) }, replying('{"value":"many"}'), 1],
  ])("stops with %s, and scores the rollout", async (stop, fields, model, calls) => {
    const { rollout, scores } = await once({ tools: { echo }, ...fields }, model);
    expect(rollout.stop).toBe(stop);
    if (calls) expect(rollout.calls).toHaveLength(calls);
    expect(scores.correct.value).toBe(0);
  });

  it("does not charge the agent for time in a queue", async () => {
    const queued = {
      id: "queued",
      open: (options) => (request) => sleep(1200).then(() => replying("42").open(options)(request)),
    };
    const { rollout } = await once({ maxSeconds: 1 }, queued);
    expect(rollout.stop).toBe("answered");
  });
});

describe("a failure is never a score", () => {
  const broken = () => {
    throw new EnvironmentError("the database is down");
  };

  it.each([
    ["provider", {}, replying(new Error("HTTP 500"))],
    ["environment", { tools: doing(broken) }, replying([["act", "{}"]])],
    ["environment", { setup: broken }, replying("42")],
    ["environment", { snapshot: broken }, replying("42")],
    ["user", { user: () => broken }, replying("42")],
  ])("when the %s fails", async (fault, fields, model) => {
    const { rollout, result } = await once(fields, model);
    expect(rollout).toMatchObject({ stop: "error", fault });
    expect(result.scores.correct).toEqual({ mean: null, low: null, high: null, missing: 1 });
    expect(result.scores.reward.missing).toBe(1);
  });

  it("keeps a scorer's throw or NaN out of the mean, and out of a reward that uses it", async () => {
    const task = simpleTask({
      data: { test: [1, 2, 3, 4].map((id) => ({ id, question: "?" })) },
      scorers: {
        correct: () => true,
        shaky: ({ example }) => (example.id === 1 ? broken() : example.id === 2 ? Number.NaN : 0.5),
      },
      reward: { correct: 1, shaky: 2 },
    });
    const { scores } = await evaluate({ task, model: replying("42") });
    expect(scores).toMatchObject({
      correct: { mean: 1, missing: 0 },
      shaky: { mean: 0.5, missing: 2 },
      reward: { mean: 2, missing: 2 },
    });
  });

  it("stops a run in which everything fails, with the cause", async () => {
    const task = simpleTask({ data: { test: Array.from({ length: 500 }, (_, id) => ({ id, question: "?" })) } });
    await expect(evaluate({ task, model: replying(new Error("HTTP 500")) })).rejects.toThrow(
      /in a row failed.*HTTP 500/,
    );
    expect(loadRun("latest").manifest.status).toBe("failed");
  });
});

it("gives each rollout its own state, stores the snapshot, and tears down afterwards", async () => {
  const closed = [];
  const task = simpleTask({
    setup: () => ({ count: 0 }),
    tools: ({ state }) => doing(() => ++state.count),
    snapshot: (state) => ({ count: state.count }),
    teardown: (state) => closed.push(state.count),
    scorers: { count: ({ rollout }) => rollout.state.count },
  });
  const { scores } = await evaluate({
    task,
    trials: 3,
    model: replying(
      [
        ["act", "{}"],
        ["act", "{}"],
      ],
      "done",
    ),
  });
  expect(scores.count.mean).toBe(2);
  expect(closed).toEqual([2, 2, 2]);
});

it("lets the agent answer a user's last message", async () => {
  const lines = [{ content: "hello" }, { content: "yes, go ahead", last: true }];
  const { rollout } = await once({ prompt: undefined, user: () => async () => lines.shift() }, replying("hi", "42"));
  expect(rollout.messages.map(({ content }) => content)).toEqual(["hello", "hi", "yes, go ahead", "42"]);
  expect(rollout).toMatchObject({ stop: "user_ended", answer: "42" });
});

it.each([
  [{ maxTurn: 3 }, 'unknown field "maxTurn". Did you mean "maxTurns"?'],
  [{ scorers: {} }, "it has no scorer"],
  [{ reward: { corect: 1 } }, 'Did you mean "correct"?'],
  [{ metric: "speed" }, 'the metric "speed" is not a score'],
  [{ maxTurns: 0 }, "must be above 0"],
  [{ tools: { "look up": echo } }, 'the tool name "look up"'],
])("refuses the task %j", (fields, message) => {
  expect(() => simpleTask(fields)).toThrow(message);
});
