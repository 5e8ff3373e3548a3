import { spawn } from "node:child_process";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { untilAborted, withDeadline } from "../core/abort.js";
import { FatalError } from "../core/errors.js";
import { packageFolder } from "./paths.js";
import { ensurePython, type PythonEnvironment } from "./python.js";

const REQUIREMENTS = { wandb: "wandb==0.32.0", weave: "weave==0.54.1" };
const REPLY_MINUTES = 30;
const EXIT_SECONDS = 20;

export type ClientName = keyof typeof REQUIREMENTS;

/** Each has an environment of its own, so that neither brings in the other, or torch. */
export const clientEnvironment = (name: ClientName): PythonEnvironment => ({
  name,
  requirements: [REQUIREMENTS[name]],
});

/** One of W&B's Python clients, in a process of its own. worker/tracking/ has its methods. */
export interface Client {
  /** One call at a time. */
  call<Result = unknown>(method: string, params?: object): Promise<Result>;
}

export async function withClient<Result>(
  name: ClientName,
  signal: AbortSignal,
  work: (client: Client) => Promise<Result>,
): Promise<Result> {
  const python = await ensurePython({ ...clientEnvironment(name), signal });
  const child = spawn(python, ["-B", join(packageFolder, "worker", "tracking", "serve.py"), name]);
  let log = "";
  child.stderr.setEncoding("utf8").on("data", (text: string) => {
    log = (log + text).slice(-4000);
  });
  child.stdin.on("error", () => {});
  const exited = new Promise((resolve) => child.on("exit", resolve).on("error", resolve));
  const replies = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const failure = (text: string): FatalError => {
    const key = process.env.WANDB_API_KEY?.trim();
    return new FatalError(`The ${name} client failed: ${key ? text.replaceAll(key, "[redacted]") : text}`);
  };

  const call: Client["call"] = async (method, params = {}) => {
    // Half of a surrogate pair, as in a reply that was cut off, can't be written as UTF-8.
    const whole = (_key: string, value: unknown) =>
      typeof value === "string" ? value.replace(/\p{Cs}/gu, "\uFFFD") : value;
    child.stdin.write(`${JSON.stringify({ method, params }, whole)}\n`);
    const late = () => failure(`it gave no answer in ${REPLY_MINUTES} minutes.`);
    const { done, value } = await withDeadline(untilAborted(replies.next(), signal), REPLY_MINUTES * 60, late);
    if (done) throw failure(`it ended.\n${log.trim().split("\n").slice(-5).join("\n")}`);
    const { error, result } = JSON.parse(value);
    if (error !== undefined) throw failure(error);
    return result;
  };
  try {
    return await work({ call });
  } finally {
    child.stdin.end();
    await withDeadline(exited, EXIT_SECONDS, () => failure("it did not end.")).catch(() => child.kill("SIGKILL"));
    child.stdout.destroy();
    child.stderr.destroy();
  }
}
