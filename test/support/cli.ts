import { spawn } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

export const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

// A developer's own keys and settings must not reach a test.
const PRIVATE = /^(OPENAI_|AZURE_|ANTHROPIC_|SKYRL_|WANDB_|ROLLGYM_HOME$|PROJECT$|DEFAULT_EMAIL_DB_PATH$)/;
const cleanEnv = () => Object.fromEntries(Object.entries(process.env).filter(([name]) => !PRIVATE.test(name)));

export interface CliOptions {
  cwd: string;
  env?: Record<string, string>;
}

/** Starts the built CLI. `output` fills as it runs. */
export function startCli(args: string[], { cwd, env }: CliOptions) {
  const child = spawn(process.execPath, [CLI, ...args], { cwd, env: { ...cleanEnv(), ...env }, stdio: "pipe" });
  child.stdin.end();
  const output = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"] as const) {
    child[stream].setEncoding("utf8").on("data", (text) => {
      output[stream] += text;
    });
  }
  const done = new Promise<{ status: number | null; stdout: string; stderr: string }>((resolve) =>
    child.on("close", (status) => resolve({ status, ...output })),
  );
  return { child, output, done };
}

export const cli = (args: string[], options: CliOptions) => startCli(args, options).done;

/** Runs a command with --json, and fails with its stderr unless it succeeds. */
export async function cliJson(args: string[], options: CliOptions) {
  const { status, stdout, stderr } = await cli([...args, "--json"], options);
  if (status !== 0) throw new Error(`rollgym ${args.join(" ")} exited with ${status}:\n${stderr}`);
  return JSON.parse(stdout);
}

/** Polls until the condition holds. The test's own time limit ends the wait. */
export async function until(condition: () => unknown) {
  while (!(await condition())) await sleep(20);
}
