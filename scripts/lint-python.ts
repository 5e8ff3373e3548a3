// Runs ruff on all Python and mypy on the worker, each from its pinned environment.
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { workerEnvironment, workerFolder } from "../src/engines/local/environment.js";
import { ensurePython } from "../src/system/python.js";

const requirements = readFileSync(join(workerFolder, "requirements-dev.txt"), "utf8").trim().split(/\s+/);
const tools = await ensurePython({ name: "lint", requirements });
const commands = [
  ["ruff", "check", "--config=pyproject.toml", ".."],
  ["ruff", "format", "--check", "."],
  ["mypy", "--python-executable", await ensurePython(workerEnvironment())],
];
for (const command of commands) {
  const { status } = spawnSync(tools, ["-m", ...command], { cwd: workerFolder, stdio: "inherit" });
  if (status !== 0) process.exitCode = 1;
}
