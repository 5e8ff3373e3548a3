import { existsSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { UsageError } from "../core/errors.js";
import { suggest } from "../core/suggest.js";
import { anyTask, type Task } from "../core/task.js";
import { checkTask } from "../core/task-check.js";
import { withRewardStrategy } from "../scorers/strategies.js";
import type { Settings } from "./settings.js";
import { loadTaskFile } from "./task-file.js";

type Options = Record<string, unknown>;

// Each checks its own options.
const BUILT_IN: Record<string, (options: Options) => Promise<Task>> = {
  email: async (options) => anyTask((await import("../tasks/email/task.js")).emailTask(options)),
};

/** The task that the settings name, with the reward and the limits that they choose. */
export async function resolveTask(settings: Settings, given?: Task): Promise<Task> {
  const { reward, maxTurns, maxUserTurns } = settings;
  const found = given ?? (await findTask(settings));
  const limited = { ...found, maxTurns: maxTurns ?? found.maxTurns, maxUserTurns: maxUserTurns ?? found.maxUserTurns };
  const task = withRewardStrategy(limited, reward);
  checkTask(task);
  return task;
}

async function findTask(settings: Settings): Promise<Task> {
  const { task: name, set: options = {} } = settings;
  if (name === undefined) {
    throw new UsageError("No task was named. Pass a task file, or make a project with `rollgym init <name>`.");
  }
  if (existsSync(name) && statSync(name).isFile()) return loadTaskFile(resolve(name), options);
  const builtIn = Object.hasOwn(BUILT_IN, name) ? BUILT_IN[name] : undefined;
  if (builtIn) return builtIn(options);
  throw new UsageError(`"${name}" is neither a task file nor a built-in task. ${suggest(name, Object.keys(BUILT_IN))}`);
}
