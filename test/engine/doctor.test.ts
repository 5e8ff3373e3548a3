import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cli, cliJson } from "../support/cli.js";
import { tempFolder } from "../support/folders.js";

test("doctor passes on a new machine, installs nothing and shows no key", async () => {
  const cwd = tempFolder();
  const env = { ROLLGYM_CACHE: join(cwd, "cache"), ROLLGYM_PYTHON: "", OPENAI_API_KEY: "sk-not-to-be-shown" };
  const report = await cliJson(["doctor"], { cwd, env });
  expect(report.ok).toBe(true);
  expect(report.checks).toContainEqual({
    name: "engine",
    status: "note",
    detail: expect.stringMatching(/rollgym setup/),
  });
  expect(report.checks).toContainEqual({
    name: "keys",
    status: "ok",
    detail: expect.stringMatching(/^OPENAI_API_KEY/),
  });
  expect(JSON.stringify(report)).not.toContain("sk-not");
  expect(existsSync(env.ROLLGYM_CACHE)).toBe(false);
});

test("doctor says how to get a missing Python, and names a folder that is in the way", async () => {
  const cwd = tempFolder({ ".rollgym": "a file" });
  const env = { ROLLGYM_CACHE: join(cwd, "cache"), ROLLGYM_PYTHON: "", PATH: cwd };
  const { status, stdout } = await cli(["doctor"], { cwd, env });
  expect(status).toBe(1);
  expect(stdout).toMatch(/problem +python +This needs Python 3\.11.*python\.org/);
  expect(stdout).toMatch(/problem +runs .*is a file/);
});

test("setup refuses a ROLLGYM_PYTHON that is no Python", async () => {
  const cwd = tempFolder();
  const { status, stderr } = await cli(["setup"], { cwd, env: { ROLLGYM_PYTHON: join(cwd, "absent") } });
  expect(status).toBe(2);
  expect(stderr).toMatch(/ROLLGYM_PYTHON.*does not run/);
});
