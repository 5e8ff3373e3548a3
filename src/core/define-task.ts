import { fileURLToPath } from "node:url";
import { anyTask, type Task } from "./task.js";
import { checkTask } from "./task-check.js";

/** Checks a task, and infers the types of its example and state. */
export function defineTask<Row = Record<string, unknown>, State = undefined, Snapshot = undefined>(
  definition: Task<Row, State, Snapshot>,
): Task<Row, State, Snapshot> {
  checkTask(anyTask(definition));
  return { ...definition, file: definition.file ?? callerFile() };
}

function callerFile(): string | undefined {
  const { prepareStackTrace } = Error;
  const holder: { stack?: NodeJS.CallSite[] } = {};
  try {
    Error.prepareStackTrace = (_error, sites) => sites;
    Error.captureStackTrace(holder, defineTask);
    const name = holder.stack?.[0]?.getFileName();
    return name?.startsWith("file:") ? fileURLToPath(name) : (name ?? undefined);
  } finally {
    Error.prepareStackTrace = prepareStackTrace;
  }
}
