import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { untilAborted, withDeadline } from "./abort.js";
import { type Clock, startClock } from "./clock.js";
import type { Ending, Episode, RolloutContext, ToolsContext } from "./episode.js";
import { EnvironmentError, isEnvironmentError, isProviderError, messageOf, stopsRun, UsageError } from "./errors.js";
import type { Example } from "./example.js";
import { limitedChat } from "./limited-chat.js";
import { metered } from "./meter.js";
import type { Message, Model, Models, Sampling } from "./model.js";
import type { Fault, ModelCall, Rollout, Trace } from "./rollout.js";
import { parseJsonWith } from "./schema.js";
import type { Task } from "./task.js";
import { type Tools, toolSpecs } from "./tool.js";
import { responseFormatOf, toolAgent } from "./tool-agent.js";

const HOOK_DEADLINE_SECONDS = 600;
const DEFAULT_MAX_SECONDS = 600;
const DEFAULT_MAX_USER_TURNS = 15;

// One shared reason, because making an error for every rollout costs more than the rest of a short one.
const ROLLOUT_OVER = new Error("The rollout has ended.");

export interface RolloutOptions {
  task: Task;
  example: Example;
  model: Model;
  models: Models;
  trial: number;
  seed: number;
  signal: AbortSignal;
  sampling?: Sampling;
  /** A training sample: it never comes from the cache, and keeps its traces. */
  training?: boolean;
}

type Outcome = Ending & { fault?: Fault };

/** What a rollout has gathered so far. */
interface Progress {
  /** Rejects work in flight once the rollout has an outcome. */
  signal: AbortSignal;
  outcome?: Outcome;
  /** An error that ends the run, and not this rollout alone. */
  fatal?: unknown;
  calls: ModelCall[];
  traces: Map<ModelCall, Trace>;
  cleanUps: (() => unknown)[];
  end(outcome: Outcome): void;
  fail(error: unknown, fault: Fault | "agent"): void;
}

/** Makes one attempt at one example. It rejects only where the whole run must stop. */
export async function runRollout(options: RolloutOptions): Promise<Rollout> {
  const { task, example, model, trial, seed } = options;
  options.signal.throwIfAborted();
  const progress = startProgress();
  const onAbort = (): void => progress.fail(options.signal.reason, "environment");
  options.signal.addEventListener("abort", onAbort);
  const id = randomUUID().slice(0, 18);

  let played: Played | undefined;
  let state: unknown;
  try {
    played = await play(id, options, progress);
    const { episode } = played;
    if (progress.outcome?.stop !== "error") state = asStored(await hook("snapshot", task.snapshot?.(episode.state)));
  } catch (error) {
    // The agent may have done well, but without its state no scorer can tell.
    if (played) progress.outcome = undefined;
    progress.fail(error, "environment");
  } finally {
    options.signal.removeEventListener("abort", onAbort);
    await cleanUp(progress);
  }
  if (progress.fatal) throw progress.fatal;
  options.signal.throwIfAborted();

  const messages = [...(played?.episode.messages ?? [])];
  const tools = new Map(played?.specs.map((spec) => [spec.name, spec]));
  for (const [call, { request, reply }] of progress.traces) {
    // An agent that exists already brings its own tools.
    for (const spec of request.tools ?? []) if (!tools.has(spec.name)) tools.set(spec.name, spec);
    const shown = reply.finish === "context" || messages.includes(reply.message);
    if (!shown) call.exchange = [...request.messages, reply.message];
  }
  return {
    id,
    exampleId: example.id,
    trial,
    seed,
    model: model.id,
    messages,
    tools: [...tools.values()],
    calls: [...progress.calls],
    ...(await conclude(task, messages, progress.outcome ?? { stop: "answered" })),
    state,
    durationMs: played?.durationMs ?? 0,
    traces: options.training ? [...progress.traces.values()] : undefined,
  };
}

function startProgress(): Progress {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  const progress: Progress = {
    signal: controller.signal,
    calls: [],
    traces: new Map(),
    cleanUps: [],
    end(outcome) {
      progress.outcome ??= outcome;
      controller.abort(ROLLOUT_OVER);
    },
    fail(error, suspect) {
      if (stopsRun(error)) progress.fatal ??= error;
      const problem = messageOf(error);
      if (suspect !== "agent") progress.end({ stop: "error", fault: suspect, problem });
      else if (isEnvironmentError(error)) progress.end({ stop: "error", fault: "environment", problem });
      else if (isProviderError(error)) progress.end({ stop: "error", fault: "provider", problem });
      else progress.end({ stop: "agent_error", problem });
    },
  };
  return progress;
}

interface Played {
  episode: Episode;
  specs: Rollout["tools"];
  durationMs: number;
}

async function play(rolloutId: string, options: RolloutOptions, progress: Progress): Promise<Played> {
  const { task, model, seed, sampling, training } = options;
  const { signal, end } = progress;
  const example = options.example.row;
  const context: RolloutContext = {
    rolloutId,
    seed,
    signal,
    models: metered(options.models, progress.calls),
    defer: (step) => progress.cleanUps.push(step),
  };
  const state = await hook("setup", task.setup?.(example, context), signal);
  context.defer(() => task.teardown?.(state));
  const tools = await hook("tools", gatherTools(task, { ...context, example, state }), signal);
  const specs = toolSpecs(tools);
  const messages = openingMessages(task, await hook("prompt", task.prompt?.(example, state), signal));

  const clock = startClock((task.maxSeconds ?? DEFAULT_MAX_SECONDS) * 1000, () => end({ stop: "time_limit" }));
  const chat = limitedChat({
    ...{ task, model, seed, signal, sampling, clock, end, fresh: training },
    fail: (error) => progress.fail(error, "provider"),
    record(call, trace) {
      progress.calls.push(call);
      progress.traces.set(call, trace);
    },
  });
  const episode: Episode = { ...context, example, state, messages, tools, modelId: model.id, chat, end };
  await untilAborted(converse(task, episode, clock, progress), signal).catch((error) => progress.fail(error, "agent"));
  return { episode, specs, durationMs: clock.stop() };
}

/** The user and the agent take turns until one of them, or a limit, ends the rollout. */
async function converse(task: Task, episode: Episode, clock: Clock, progress: Progress): Promise<void> {
  const { messages, signal, end } = episode;
  const outside = <T>(fault: Fault, work: () => T | Promise<T>): Promise<T> =>
    clock.during(async () => {
      try {
        return await work();
      } catch (error) {
        progress.fail(error, fault);
        throw error;
      }
    });

  const { agent = toolAgent(responseFormatOf(task)), user } = task;
  const reply = await outside("environment", () => agent(episode));
  const speak = user && (await outside("user", () => user(episode)));
  let userTurns = messages.at(-1)?.role === "user" ? 1 : 0;
  if (!speak || userTurns > 0) await reply();
  if (!speak) return end({ stop: "answered" });

  while (!signal.aborted) {
    // Asked even after the last turn allowed: a user who is content has ended the conversation in time.
    const said = await outside("user", () => hook("user", speak()));
    if (!said) return end({ stop: "user_ended" });
    if (userTurns++ >= (task.maxUserTurns ?? DEFAULT_MAX_USER_TURNS)) {
      return end({ stop: said.last ? "user_ended" : "max_user_turns" });
    }
    messages.push({ role: "user", content: said.content, reflection: said.reflection });
    await reply();
    if (said.last) return end({ stop: "user_ended" });
  }
}

async function gatherTools(task: Task, context: ToolsContext): Promise<Tools> {
  const tools = { ...(typeof task.tools === "function" ? await task.tools(context) : task.tools) };
  for (const source of task.toolSources ?? []) {
    for (const [name, found] of Object.entries(await source(context))) {
      if (Object.hasOwn(tools, name)) throw new UsageError(`Task "${task.name}" has two tools named "${name}".`);
      tools[name] = found;
    }
  }
  return tools;
}

function openingMessages(task: Task, prompt: string | Message[] | undefined): Message[] {
  if (prompt === undefined && task.user) return [];
  if (typeof prompt === "string") return [{ role: "user", content: prompt }];
  if (Array.isArray(prompt) && prompt.every((message) => message?.role && typeof message.content === "string")) {
    return [...prompt];
  }
  throw new UsageError(
    `Task "${task.name}": \`prompt\` must give text, or a list of { role, content } whose content is text. It gave ${JSON.stringify(prompt)?.slice(0, 200)}. Check the column names in the data.`,
  );
}

/** Settles the answer: a final tool's, else the agent's last reply in text. */
async function conclude(task: Task, messages: Message[], outcome: Outcome): Promise<Omit<Outcome, "answer"> & Answer> {
  if (outcome.answer !== undefined) return { ...outcome, answer: outcome.answer, output: asStored(outcome.output) };
  const last = messages.at(-1);
  if (last?.role !== "assistant" || last.toolCalls?.length || outcome.stop === "error") {
    return { ...outcome, answer: null };
  }
  const answer = task.protocol?.answer ? task.protocol.answer(last.content) : last.content.trim();
  if (!task.answer || answer === null) return { ...outcome, answer };
  const parsed = await parseJsonWith(task.answer, answer.replace(/^```(?:json)?\s|\s```$/g, ""));
  if (parsed.problem === undefined) return { ...outcome, answer, output: asStored(parsed.value) };
  return {
    ...outcome,
    answer,
    stop: outcome.stop === "answered" ? "bad_answer" : outcome.stop,
    problem: parsed.problem,
  };
}

type Answer = Pick<Rollout, "answer">;

async function cleanUp(progress: Progress): Promise<void> {
  for (const step of progress.cleanUps.reverse()) {
    try {
      await hook("teardown", step());
    } catch (error) {
      // The attempt itself is whole and keeps its scores.
      if (stopsRun(error)) progress.fatal ??= error;
      if (progress.outcome) progress.outcome.problem ??= `teardown failed: ${messageOf(error)}`;
    }
  }
}

/** Scorers must see what they would see after reading the rollout back from disk. */
const asStored = (value: unknown): unknown => (value === undefined ? undefined : JSON.parse(JSON.stringify(value)));

function hook<T>(name: string, work: T | Promise<T>, signal?: AbortSignal): Promise<T> {
  const late = (): Error => new EnvironmentError(`\`${name}\` did not finish within ${HOOK_DEADLINE_SECONDS} s.`);
  return withDeadline(
    signal && work instanceof Promise ? untilAborted(work, signal) : work,
    HOOK_DEADLINE_SECONDS,
    late,
  );
}
