import { spawn } from "node:child_process";
import type { Socket } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { untilAborted, withDeadline } from "../../core/abort.js";
import { packageFolder } from "../../system/paths.js";

interface Answer {
  value?: number;
  reason?: string;
  error?: string;
}

export interface GraderProcess {
  /** One request at a time. Where no answer comes, the process is stopped and this rejects. */
  ask(request: object, seconds: number, signal?: AbortSignal): Promise<Answer>;
  alive(): boolean;
  stop(): void;
}

const SCRIPT = join(packageFolder, "worker", "grader", "serve.py");
const SECRET = /KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL/i;
const LAST_OUTPUT_CHARACTERS = 300;

/** Starts worker/grader/serve.py. It never keeps Node alive, and ends when Node does. */
export function startGraderProcess(python: string): GraderProcess {
  // A grader's errors are stored in the run, so it is not handed keys that they might quote.
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !SECRET.test(name)));
  // A fixed hash seed keeps the order of sets, and so the scores, the same from run to run.
  const child = spawn(python, [SCRIPT], { env: { ...env, PYTHONHASHSEED: "0", PYTHONUTF8: "1" } });
  let waiting: { resolve(line: string): void; reject(error: Error): void } | undefined;
  let ending: Error | undefined;
  let lastOutput = "";

  const end = (error: Error): void => {
    ending ??= error;
    waiting?.reject(ending);
  };
  const stop = (): void => {
    child.kill("SIGKILL");
    end(new Error("the Python grader was stopped"));
  };
  child.on("error", end);
  child.on("close", (code, killer) => {
    end(new Error(`the Python grader ended with ${killer ?? `status ${code}`} ${lastOutput}`.trim()));
  });
  // A broken pipe means that the process has ended, which `close` reports better.
  child.stdin.on("error", () => {});
  child.stderr.setEncoding("utf8").on("data", (text: string) => {
    lastOutput = (lastOutput + text).slice(-LAST_OUTPUT_CHARACTERS);
  });
  createInterface({ input: child.stdout }).on("line", (line) => waiting?.resolve(line));
  child.unref();
  for (const pipe of [child.stdin, child.stdout, child.stderr]) (pipe as unknown as Socket).unref();

  return {
    alive: () => ending === undefined,
    stop,
    async ask(request, seconds, signal) {
      if (ending) throw ending;
      const late = (): Error => new Error(`the Python grader gave no score within ${seconds} s`);
      try {
        child.stdin.write(`${JSON.stringify(request)}\n`);
        const line = new Promise<string>((resolve, reject) => {
          waiting = { resolve, reject };
        });
        return JSON.parse(await withDeadline(signal ? untilAborted(line, signal) : line, seconds, late));
      } catch (error) {
        stop();
        throw error;
      }
    },
  };
}
