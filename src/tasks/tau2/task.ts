import { z } from "zod";
import { simulatedUser } from "../../conversation/simulated-user.js";
import { defineTask } from "../../core/define-task.js";
import type { User } from "../../core/episode.js";
import { UsageError } from "../../core/errors.js";
import type { Task } from "../../core/task.js";
import { readJson } from "../../data/text.js";
import { type Environment, environmentOver } from "./environment.js";
import { exampleOf, isIdle, type Part, type Tau2Example, taskId, taskList } from "./examples.js";
import { explainFailure } from "./explain.js";
import { checked, type DomainFiles, domainFiles } from "./files.js";
import { checkOptions, type Tau2Options } from "./options.js";
import { tau2Scorer } from "./score.js";
import { scriptedCustomer, solve } from "./scripts.js";
import type { Outcome, World } from "./world.js";

const STOP_WHEN =
  "The agent has carried out or finally refused each of your requests, or has said that you are being transferred to a person.";

const splitList = z.record(z.string(), z.array(taskId));

/** tau2-bench's airline or retail domain. Nothing is downloaded until the task is run. */
export function tau2Task(given: Tau2Options): Task<Tau2Example, World, Outcome> {
  const options = checkOptions(given);
  const { domain, assertions } = options;
  const files = domainFiles(domain, options.data);
  const environment = environmentOver(files, options);
  return defineTask({
    ...environment,
    name: `tau2/${domain}`,
    data: splits(files, environment, options),
    user: customer(options),
    scorers: { correct: tau2Scorer(assertions, partsShown(options)) },
    rewards: { partial: { correct: 0.6, actions: 0.3, finished: 0.1 } },
    explain: ({ example, rollout }) => explainFailure(example, rollout, assertions),
    solve,
    // tau2 allows 200 messages of all kinds.
    maxTurns: options.maxTurns ?? 100,
    maxUserTurns: options.maxUserTurns ?? 100,
    maxSeconds: 1800,
  });
}

function partsShown({ domain, assertions }: Tau2Options): Part[] {
  if (domain === "retail") return ["db", assertions === false ? "communicated" : "assertions"];
  return assertions ? ["db", "communicated", "assertions"] : ["db", "communicated"];
}

function splits(files: DomainFiles, environment: Environment, options: Tau2Options): Task["data"] {
  const { domain, skipIdle, assertions } = options;
  const read = async (): Promise<Tau2Example[]> => {
    const path = await files.path("tasks.json");
    const tasks = checked(taskList, readJson(path), path, "a list of tau2 tasks");
    return Promise.all(tasks.map(async (task) => exampleOf(domain, task, await environment.setup(), path)));
  };
  let all: Promise<Tau2Example[]> | undefined;
  const rowsOf = (split: string) => async (): Promise<Tau2Example[]> => {
    all ??= read();
    const examples =
      split === "base" ? await all : await chosen(await all, split, await files.path("split_tasks.json"));
    const skips = skipIdle === "all" || (skipIdle && split === "train");
    return skips ? examples.filter((example) => !isIdle(example, assertions)) : examples;
  };
  return { train: rowsOf("train"), test: rowsOf("test"), base: rowsOf("base") };
}

function chosen(examples: Tau2Example[], split: string, path: string): Tau2Example[] {
  const ids = checked(splitList, readJson(path), path, "tau2's task ids by split")[split];
  if (!ids) throw new UsageError(`${path} has no split "${split}". Add it, or pass --split base for every task.`);
  return ids.map((id) => {
    const example = examples.find((candidate) => candidate.id === id);
    if (!example) throw new UsageError(`${path}: the split "${split}" names task ${id}, which tasks.json lacks.`);
    return example;
  });
}

function customer({ user, persona, reflect }: Tau2Options): User<Tau2Example> {
  const simulated = simulatedUser<Tau2Example, unknown>({
    goal: (example) => example.scenario,
    persona,
    reflect,
    stopWhen: STOP_WHEN,
    sampling: { temperature: 0 },
  });
  return (episode) => {
    if (user === "scripted" || (!user && episode.modelId.startsWith("script/"))) return scriptedCustomer(episode);
    if (episode.models.role("user")) return simulated(episode);
    throw new UsageError("tau2 needs a customer. Pass --user <model>, or --set user=scripted to do without a model.");
  };
}
