import { readFileSync } from "node:fs";
import { join } from "node:path";
import { packageFolder } from "../../system/paths.js";
import type { PythonEnvironment } from "../../system/python.js";

export const workerFolder = join(packageFolder, "worker");

const CHECK = `
import peft, torch, transformers
torch.nn.Linear(2, 2)(torch.ones(2)).sum().backward()
`;

const pins = (file: string): string[] => readFileSync(join(workerFolder, file), "utf8").trim().split(/\s+/);

/** The worker's pinned packages. 4-bit loading needs one more, which nobody else should have to download. */
export function workerEnvironment(options: { loadIn4bit?: boolean } = {}): PythonEnvironment {
  const extra = options.loadIn4bit ? pins("requirements-4bit.txt") : [];
  return { name: "engine", requirements: [...pins("requirements.txt"), ...extra], check: CHECK };
}
